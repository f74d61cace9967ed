/* The console's questions about transactions and a message's trace, and settling a transaction. */
#include "admin/client/transactions.h"

#include "admin/client/trace.h"
#include "admin/console/api.h"

#define LISTED_MAX 200

static bool list_transactions(struct console_job *job, struct buffer *out, struct error *err)
{
    struct open_transactions open = {0};
    group_list_drop_missing(&job->cluster, &job->gap);
    bool ok =
        inquire_transactions(remote_asker(job->remote), &job->cluster, LISTED_MAX, &open, err);
    json_open_object(out);
    json_put_int_field(out, "undecided", open.undecided);
    json_put_int_field(out, "givenUp", open.given_up);
    json_open_array_field(out, "oldest");
    for (size_t i = 0; i < open.oldest.count; i++)
        transaction_put_json(out, &open.oldest.messages[i], 0);
    json_close_array(out);
    json_close_object(out);
    message_list_free(&open.oldest);
    return ok;
}

const struct console_job_type transactions_console_job = {.run = list_transactions};

static bool read_settlement(struct console_job *job, enum settlement *settlement, struct error *err)
{
    static const char *const names[] = {
        [SETTLE_CHECK] = "check", [SETTLE_COMMIT] = "commit", [SETTLE_ROLL_BACK] = "roll-back"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        *settlement = (enum settlement)i;
        if (bytes_equal(bytes_of(console_job_text(job, "how")), bytes_of(names[i])))
            return true;
    }
    job->failure = STATUS_BAD_REQUEST;
    return error_set(err, "say how: check, commit or roll-back");
}

static bool settle(struct console_job *job, struct buffer *out, struct error *err)
{
    struct asker asker = remote_asker(job->remote);
    struct message_list open = {0};
    struct error gap = {0};
    enum settlement settlement;
    const char *id;
    group_list_drop_missing(&job->cluster, &gap);
    bool ok = console_job_need_text(job, "id", &id, err) &&
              read_settlement(job, &settlement, err) &&
              find_open_transactions(asker, &job->cluster, id, &open, err);
    if (ok && open.count == 0) {
        job->failure = STATUS_CONFLICT;
        ok = error_set(err, "%s", *gap.text ? gap.text : "this transaction is no longer open");
    }
    ok = ok && console_job_commit(job, err) &&
         settle_transaction(asker, &job->cluster, open.messages, settlement, err);
    json_open_object(out);
    json_close_object(out);
    message_list_free(&open);
    return ok;
}

const struct console_job_type settle_console_job = {{"id", "how"}, settle};

static bool trace(struct console_job *job, struct buffer *out, struct error *err)
{
    struct story story = {0};
    const char *id;
    group_list_drop_missing(&job->cluster, &job->gap);
    bool ok = console_job_need_text(job, "id", &id, err) &&
              trace_message(remote_asker(job->remote), &job->cluster, id, &story, err);
    if (ok)
        story_put_json(&story, out);
    story_free(&story);
    return ok;
}

const struct console_job_type trace_console_job = {{"id"}, trace};
