#include "common/remoting/gate.h"
#include "common/auth/state.h"
#include "common/net/tls/tls.h"
#include "common/remoting/auditor.h"
#include "common/remoting/origin.h"
#include "common/remoting/peer.h"
#include "common/remoting/signature.h"

static const struct account *account_in(const struct access *access, const struct frame *frame,
                                        const char *field)
{
    return access_find(access, frame_field(frame, field));
}

/* Only a node may say that a request comes from another address. */
static bool check_forwarder(struct access *access, const struct request *request, struct error *why)
{
    const struct frame *frame = &request->frame;
    struct peer *peer = request->to.peer;
    if (address_list_has(&access->rules.trusted, peer_host(peer)))
        return true;
    const struct account *node = account_in(access, frame, FORWARDER_FIELD);
    struct secret_check check = {node, peer_host(peer), peer_login(peer)};
    if (node && node->admin && access_may_check(access, check)) {
        struct seal proof = frame_forwarding_proof(node->signer, frame);
        bool right = secrets_equal(seal_bytes(&proof), frame_field(frame, FORWARDER_PROOF_FIELD));
        if (access_note_result(access, check, right))
            return true;
    }
    return error_set(why, "the node that forwarded it has no admin's accessKey and secretKey");
}

static bool is_from(struct access *access, struct secret_check check, const struct frame *frame)
{
    if (address_list_has(&check.account->trusted, check.from))
        return !frame_is_ambiguous(frame);
    return access_may_check(access, check) &&
           access_note_result(access, check, frame_is_signed_by(check.account->signer, frame));
}

/* One answer for a wrong name, a wrong secret and a throttled one, so that none tells which
 * accounts exist. It quotes neither name nor secret: they get swapped. */
static const struct account *authenticate(struct access *access, const struct request *request,
                                          struct error *why)
{
    const struct frame *frame = &request->frame;
    struct host from = *peer_host(request->to.peer);
    struct peer_login *login = peer_login(request->to.peer);
    if (request_was_forwarded(request)) {
        if (!check_forwarder(access, request, why))
            return NULL;
        from = request_origin(request);
        login = NULL;
    }
    if (address_list_has(&access->rules.trusted, &from))
        return access_account(access, &from, NO_BYTES);
    const struct account *account = account_in(access, frame, ACCESS_KEY_FIELD);
    if (account && is_from(access, (struct secret_check){account, &from, login}, frame))
        return account;
    if (frame_is_ambiguous(frame))
        error_set(why, "the request gives one field two values");
    else if (frame_field(frame, ACCESS_KEY_FIELD).size > 0)
        error_set(why, WRONG_SECRET_REFUSAL);
    else
        error_set(why, UNSIGNED_REFUSAL);
    return NULL;
}

static bool needs_on_cluster(const struct access *access, const struct account *account,
                             const struct request *request, enum right right, struct error *why)
{
    /* What acts as part of the cluster is never handed on by a policy. */
    if (account->admin || request->type->flags & REQUEST_MEMBERS_ONLY)
        return account_need_admin(account, why);
    struct host from = request_origin(request);
    return access_allows_on_cluster(access, account, &from, right, why);
}

static bool authorize(const struct access *access, const struct account *account,
                      const struct request *request, struct error *why)
{
    switch (request->type->needs) {
    case NEEDS_ACCOUNT:
        return true;
    case NEEDS_PUB:
    case NEEDS_SUB:
        return access->handlers_authorize || account_need_admin(account, why);
    case NEEDS_RIGHT:
        return account->policy || account_need_admin(account, why);
    case NEEDS_ADMIN:
        return needs_on_cluster(access, account, request, RIGHT_UPDATE, why);
    case NEEDS_ADMIN_READ:
        return (request->type->flags & REQUEST_LISTS_GROUPS &&
                frame_field(&request->frame, OWN_GROUPS_FIELD).data) ||
               needs_on_cluster(access, account, request, RIGHT_GET, why);
    case NEEDS_MEMBER:
        return account_need_admin(account, why);
    default:
        return error_set(why, "no rule allows this request");
    }
}

static bool needs_no_account(const struct access *access, const struct request *request)
{
    switch (request->type->code) {
    case REQ_GET_ROUTEINFO_BY_TOPIC:
    case REQ_GET_BROKER_CLUSTER_INFO:
        return access_is_on(access) && access->settings->anonymous_routes;
    /* What Apache's slaves poll. */
    case REQ_GET_ALL_TOPIC_CONFIG:
    case REQ_GET_ALL_CONSUMER_OFFSET:
    case REQ_GET_ALL_DELAY_OFFSET:
    case REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG:
    case REQ_GET_ALL_MESSAGE_REQUEST_MODE:
    case REQ_GET_TIMER_CHECK_POINT:
        return address_list_has(&access->apache_slaves, peer_host(request->to.peer));
    default:
        return false;
    }
}

static bool turn_away(struct access *access, struct request *request, const struct error *why)
{
    access_note_refusal(access, request->type->name, peer_host(request->to.peer), why->text);
    reply_error(request, RES_NO_PERMISSION, "no permission: %s", why->text);
    return false;
}

static bool account_gate(void *arg, struct request *request)
{
    struct access *access = arg;
    if (needs_no_account(access, request))
        return true;
    struct error why;
    const struct account *account = authenticate(access, request, &why);
    request->is_authenticated = account && account->signer;
    if (account && request->to.audit)
        request_identify(request);
    return (account && authorize(access, account, request, &why)) ||
           turn_away(access, request, &why);
}

/* Both the node that forwards a request and the client that it names must be known here. */
static bool machine_gate(void *arg, struct request *request)
{
    struct access *access = arg;
    struct peer_login *login = peer_login(request->to.peer);
    struct error why;
    if (!login->is_trusted && !access_trusts(access, peer_host(request->to.peer), &why))
        return needs_no_account(access, request) || turn_away(access, request, &why);
    login->is_trusted = true;
    if (!request_was_forwarded(request))
        return true;
    struct host client = request_origin(request);
    return access_trusts(access, &client, &why) || turn_away(access, request, &why);
}

/* Without accounts, whoever has come this far is believed. */
static bool identifying_gate(void *arg, struct request *request)
{
    (void)arg;
    if (request->to.audit)
        request_identify(request);
    return true;
}

bool reply_unless_allowed(struct request *request, struct resource resource, unsigned rights)
{
    struct access *access = request->to.peer->server->access;
    struct host from = request_origin(request);
    struct bytes name =
        request->is_authenticated ? frame_field(&request->frame, ACCESS_KEY_FIELD) : NO_BYTES;
    struct error why;
    return !account_may(access_account(access, &from, name), &from, resource, rights, &why) &&
           !turn_away(access, request, &why);
}

static void close_revoked(void *arg)
{
    struct server *server = arg;
    for (struct peer *peer = TAILQ_FIRST(&server->peers), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, link);
        if (access_has_revoked(server->access, &peer->login))
            peer_close_for(peer, "its account is deleted or disabled, or has a new secret");
    }
}

void access_guard(struct access *access, struct server *server, bool handlers_authorize)
{
    access->handlers_authorize = handlers_authorize;
    server->access = access;
    if (access_is_on(access)) {
        server_add_gate(server, account_gate, access);
        access_on_revoke(access, PORT_REMOTING, close_revoked, server);
        return;
    }
    if (!tls_requires_certificates())
        server_add_gate(server, machine_gate, access);
    server_add_gate(server, identifying_gate, NULL);
}
