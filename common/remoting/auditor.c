#include "common/remoting/auditor.h"

#include "common/auth/rules.h"
#include "common/auth/state.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/origin.h"
#include "common/remoting/peer.h"
#include "common/remoting/signature.h"

#define WAITING_CHANGES_MAX_BYTES ((size_t)4 << 20)
#define WAITING_REFUSALS_MAX_BYTES ((size_t)256 << 10)
#define SEND_TIMEOUT_MS 5000
#define RETRY_MS 500

struct waiting_entry {
    STAILQ_ENTRY(waiting_entry) link;
    size_t size;
    uint8_t text[];
};

struct auditor {
    struct loop *loop;
    struct server *server;
    struct audit_keeper keeper;
    STAILQ_HEAD(, waiting_entry) waiting;
    size_t waiting_bytes;
    struct client *master;
    size_t failures;
    bool is_sending;
    struct task task;
    struct timer *retry;
};

static void drop_first(struct auditor *auditor)
{
    struct waiting_entry *first = STAILQ_FIRST(&auditor->waiting);
    STAILQ_REMOVE_HEAD(&auditor->waiting, link);
    auditor->waiting_bytes -= first->size;
    free(first);
}

static void sent(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct auditor *auditor = arg;
    auditor->is_sending = false;
    if (response && (response->code == RES_SUCCESS || response->code == RES_INVALID_PARAMETER)) {
        drop_first(auditor);
        loop_defer(auditor->loop, &auditor->task);
    } else {
        auditor->failures++;
        timer_once(auditor->retry, RETRY_MS);
    }
}

static void deliver(void *arg)
{
    struct auditor *auditor = arg;
    const struct audit_keeper *keeper = &auditor->keeper;
    while (!auditor->is_sending && !STAILQ_EMPTY(&auditor->waiting)) {
        const struct waiting_entry *first = STAILQ_FIRST(&auditor->waiting);
        struct bytes text = {first->text, first->size};
        if (keeper->append && keeper->append(keeper->arg, text)) {
            drop_first(auditor);
            continue;
        }
        client_point_at(&auditor->master, auditor->loop,
                        keeper->master(keeper->arg, auditor->failures));
        if (!auditor->master) {
            timer_once(auditor->retry, RETRY_MS);
            return;
        }
        auditor->is_sending = true;
        client_call(auditor->master, REQ_AUDIT_APPEND, NULL, text, SEND_TIMEOUT_MS, sent, auditor);
    }
}

/* An outcome waits for the end of the pass, as a reply may come from where nothing can append. */
static void write_entry(void *arg, enum audit_class class, struct bytes text)
{
    struct auditor *auditor = arg;
    if (class == AUDIT_ANNOUNCED) {
        if (auditor->keeper.append)
            (void)auditor->keeper.append(auditor->keeper.arg, text);
        return;
    }
    if (auditor->waiting_bytes + text.size >
        (class == AUDIT_REFUSED ? WAITING_REFUSALS_MAX_BYTES : WAITING_CHANGES_MAX_BYTES)) {
        if (server_may_warn(auditor->server))
            log_warn("audit entries are being dropped, as no master has taken those before them");
        return;
    }
    struct waiting_entry *entry = allocate(sizeof *entry + text.size);
    entry->size = text.size;
    memcpy(entry->text, text.data, text.size);
    if (STAILQ_EMPTY(&auditor->waiting))
        loop_defer(auditor->loop, &auditor->task);
    STAILQ_INSERT_TAIL(&auditor->waiting, entry, link);
    auditor->waiting_bytes += text.size;
}

struct auditor *auditor_new(struct loop *loop, struct server *server, const char *name,
                            struct audit_keeper keeper)
{
    struct auditor *auditor = NEW(struct auditor);
    *auditor = (struct auditor){loop, server, keeper, .task = {deliver, auditor}};
    STAILQ_INIT(&auditor->waiting);
    auditor->retry = timer_new(loop, deliver, auditor);
    server->audit = audit_new(loop, name, write_entry, auditor);
    if (server->access)
        server->access->audit = server->audit;
    return auditor;
}

void auditor_free(struct auditor *auditor)
{
    if (!auditor)
        return;
    struct server *server = auditor->server;
    audit_free(server->audit);
    server->audit = NULL;
    if (server->access)
        server->access->audit = NULL;
    client_point_at(&auditor->master, auditor->loop, NULL);
    loop_cancel(auditor->loop, &auditor->task);
    timer_free(auditor->retry);
    while (!STAILQ_EMPTY(&auditor->waiting))
        drop_first(auditor);
    free(auditor);
}

/* A name that has not been authenticated may be a secret in the wrong place. A message's properties
 * are for those who may read its topic. */
static bool is_left_out(struct bytes key)
{
    static const char *const keys[] = {
        ACCESS_KEY_FIELD, SIGNATURE_FIELD,       "SecurityToken", FORWARDED_FOR,     FORWARD_ID,
        FORWARDER_FIELD,  FORWARDER_PROOF_FIELD, "ReqT",          BY_OPERATOR_FIELD, "properties"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (bytes_equal(key, bytes_of(keys[i])))
            return true;
    return false;
}

void request_begin_audit(struct request *request)
{
    const struct peer *peer = request->to.peer;
    const struct frame *frame = &request->frame;
    request->to.audit = audit_begin(peer->server->audit, request->type->name, &peer->host);
    for (size_t i = 0; i < frame->field_count; i++)
        if (!is_left_out(frame->fields[i].key))
            audit_add_argument(request->to.audit, frame->fields[i].key, frame->fields[i].value);
}

void request_identify(struct request *request)
{
    if (!request->to.audit)
        return;
    struct host from = request_origin(request);
    struct bytes name =
        request->is_authenticated ? frame_field(&request->frame, ACCESS_KEY_FIELD) : NO_BYTES;
    const struct account *account = access_account(request->to.peer->server->access, &from, name);
    audit_identify(request->to.audit, name, account->admin, &from);
}

void request_audit_if_marked(struct request *request)
{
    if (request->to.audit || !frame_field(&request->frame, BY_OPERATOR_FIELD).data)
        return;
    request_begin_audit(request);
    request_identify(request);
}
