#include "node/remoting/admin/audit.h"

#include "common/memory.h"
#include "common/remoting/auditor.h"
#include "node/broker/state/audit_trail.h"

struct node_audit {
    const struct journal *journal;
    struct audit_trail *trail;
    struct auditor *auditor;
};

static bool append(void *arg, struct bytes text)
{
    struct refusal refusal;
    return audit_trail_add(((struct node_audit *)arg)->trail, text, &refusal) ||
           refusal.reason == REASON_BAD_ARGUMENT;
}

static const char *find_master(void *arg, size_t failures)
{
    (void)failures;
    const struct replica *replica = ((struct node_audit *)arg)->journal->replica;
    bool follows_ours = replica_role(replica) == ROLE_SLAVE && !replica_is_under_apache(replica);
    return follows_ours ? replica_master_address(replica) : NULL;
}

static void handle_append(void *module, struct request *request)
{
    struct node_audit *audit = module;
    struct refusal refusal;
    bool ok = audit_trail_add(audit->trail, request->frame.body, &refusal);
    journal_finish(audit->journal, ok, &refusal, reply_with_status, request_keep(request));
}

/* If the newest entries are in doubt, the others are still worth having. */
static void answer_list(void *arg, const struct refusal *doubt)
{
    (void)doubt;
    struct request *request = arg;
    const struct node_audit *audit = request->module;
    struct field_reader reader = {&request->frame};
    struct audit_query query = {.account = frame_field(&request->frame, "account"),
                                .text = frame_field(&request->frame, "text")};
    query.since_ms = optional_int(&reader, "since", INT64_MIN, INT64_MAX, 0);
    query.until_ms = optional_int(&reader, "until", INT64_MIN, INT64_MAX, INT64_MAX);
    query.count = (size_t)optional_int(&reader, "count", 0, INT32_MAX, INT32_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct buffer body = {0};
    audit_trail_write(audit->trail, &query, &body);
    reply_document(request, &body);
}

/* A master first applies what it has appended, so that a caller sees its own last change. */
static void handle_list(void *module, struct request *request)
{
    const struct node_audit *audit = module;
    struct refusal refusal;
    if (journal_admits(audit->journal, &refusal))
        journal_when_applied(audit->journal, answer_list, request_keep(request));
    else
        answer_list(request, NULL);
}

static const struct request_type requests[] = {
    {REQ_AUDIT_APPEND, "append to audit", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_append},
    {REQ_AUDIT_LIST, "list audit", NEEDS_ADMIN_READ, 0, handle_list},
    {0},
};

struct node_audit *node_audit_new(const struct admin *admin, struct server *server)
{
    struct node_audit *audit = NEW(struct node_audit);
    audit->journal = admin->journal;
    audit->trail = audit_trail_new(admin->journal);
    audit->auditor = auditor_new(admin->journal->loop, server, admin->address,
                                 (struct audit_keeper){append, find_master, audit});
    server_add_handlers(server, requests, audit);
    return audit;
}

void node_audit_free(struct node_audit *audit)
{
    auditor_free(audit->auditor);
    audit_trail_free(audit->trail);
    free(audit);
}
