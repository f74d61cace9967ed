#include "cli/quarantine/resend.h"

#include <inttypes.h>

#include "admin/client/search.h"
#include "admin/client/transactions.h"
#include "cli/quarantine/routes.h"
#include "cli/shared/text_table.h"
#include "common/memory.h"
#include "common/recall_handle.h"
#include "store/properties.h"

#define NEW_TOPIC_QUEUES 4
/* A consumer's retries keep the id, so one id can name several messages. */
#define COPIES_COMPARED 32

struct resending {
    struct session *session;
    const struct resend_wish *wish;
    struct table routes; /* From a topic to its struct resend_route. */
    int64_t sent;
    int64_t present;
    int64_t recalled;
    int64_t recalls_left;
    struct table deleted; /* The topics whose messages stay. */
    int64_t messages_left;
};

/* The deleted topic that this message would have gone with, or NO_BYTES. A retry also belongs to
 * the topic where it failed. */
static struct bytes deleted_topic_of(const struct resend_route *route,
                                     const struct stranded *stranded)
{
    const struct record *message = stranded->record;
    if (cut_topic_was_deleted(stranded->topics, message->topic, message->offset) ||
        (!route->exists && !cut_topic_is_new(stranded->topics, message->topic)))
        return message->topic;
    struct bytes origin = properties_get(message->properties, BYTES("RETRY_TOPIC"));
    return bytes_start_with(bytes_of(route->topic), BYTES(RETRY_PREFIX)) &&
                   cut_topic_was_deleted(stranded->topics, origin, message->offset)
               ? origin
               : NO_BYTES;
}

/* A sender whose send failed has usually sent it again, under the same id. */
static bool is_stored(struct resending *job, const struct resend_route *route,
                      const struct record *message, bool *stored, struct error *err)
{
    struct bytes id = properties_get(message->properties, BYTES("UNIQ_KEY"));
    *stored = false;
    if (!route->exists || id.size == 0)
        return true;
    char *text = text_format("%.*s", BYTES_ARG(id));
    struct search search = {route->topic, text, .until_ms = INT64_MAX, .limit = COPIES_COMPARED};
    struct message_list found = {0};
    bool ok = search_messages(job->session->asker, &route->groups, &search, &found, err);
    for (size_t i = 0; i < found.count; i++) {
        const struct record *copy = &found.messages[i].record;
        *stored |= bytes_equal(copy->topic, message->topic) &&
                   copy->reconsume_times == message->reconsume_times &&
                   bytes_equal(copy->body, message->body);
    }
    message_list_free(&found);
    free(text);
    return ok;
}

static bool is_committed(const struct record *message)
{
    return (message->sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_COMMIT;
}

/* The cluster may hold the half: from before the cut, or from its sender's retry. A second copy
 * would be delivered beside it, so a commit that was cut goes to that half. */
static bool join_open_half(struct resending *job, const struct resend_route *route,
                           const struct record *message, bool *is_open, struct error *err)
{
    struct bytes id = properties_get(message->properties, BYTES("UNIQ_KEY"));
    *is_open = false;
    if (!route->exists || id.size == 0 || !(message->sys_flag & SYS_TRANSACTION_MASK))
        return true;
    char *text = bytes_duplicate(id);
    struct asker asker = job->session->asker;
    struct message_list open = {0};
    bool ok = find_open_transactions(asker, &route->groups, text, &open, err);
    for (size_t i = 0; ok && !*is_open && i < open.count; i++) {
        const struct found_message *half = &open.messages[i];
        *is_open = bytes_equal(transaction_facts(&half->record).topic, message->topic) &&
                   bytes_equal(half->record.body, message->body);
        if (*is_open && is_committed(message))
            ok = settle_transaction(asker, &route->groups, half, SETTLE_COMMIT, err);
    }
    message_list_free(&open);
    free(text);
    return ok;
}

static bool send_again(struct resending *job, const struct resend_route *route,
                       const struct record *message, struct error *err)
{
    const struct listed_group *group = resend_route_choose(route, message);
    if (!group)
        return error_set(err, "%s is read-only", route->topic);
    int queues =
        route->exists ? group->write_queues : MIN_OF(group->write_queues, NEW_TOPIC_QUEUES);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES("gantry"));
    fields_add(&fields, "topic", message->topic);
    fields_add(&fields, "defaultTopic", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "defaultTopicQueueNums", NEW_TOPIC_QUEUES);
    fields_add_int(&fields, "queueId", MAX_OF(message->queue_id, 0) % queues);
    fields_add_int(&fields, "sysFlag", message->sys_flag & ~SYS_TRANSACTION_COMMIT);
    fields_add_int(&fields, "bornTimestamp", message->born_ms);
    fields_add_int(&fields, "flag", message->flag);
    fields_add_int(&fields, "reconsumeTimes", message->reconsume_times);
    fields_add(&fields, "properties", message->properties);
    /* If it has been recalled since, a refusal would hold up all that follow. */
    if (properties_get(message->properties, BYTES("TIMER_DELIVER_MS")).data)
        fields_add(&fields, RESENT_FIELD, BYTES("true"));
    return tell_master(job->session->asker, group, REQ_SEND_MESSAGE, &fields, message->body, err);
}

/* A recall that can never work again is told of, and is no failure: a later run could not help. */
static bool recall_in(struct resending *job, const struct listed_group *group,
                      struct recall_handle handle, bool *is_recalled, struct error *err)
{
    struct asker asker = job->session->asker;
    const char *master = listed_master(group);
    if (!master)
        return error_set(err, "%s has no master", group->broker_name);
    struct buffer text = {0};
    handle.broker_name = bytes_of(group->broker_name);
    recall_handle_write(&handle, &text);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES("gantry"));
    fields_add(&fields, "topic", handle.topic);
    fields_add(&fields, "recallHandle", buffer_bytes(&text));
    struct frame *response =
        asker.call(asker.arg, master, REQ_RECALL_MESSAGE, &fields, NO_BYTES, err);
    bool ok = response && (response->code == RES_SUCCESS || remote_refusal(master, response, err));
    *is_recalled |= ok;
    if (response && response->code == RES_ILLEGAL_OPERATION) {
        print_problem("The recall of %.*s in %.*s was cut, and cannot be repeated: %s",
                      BYTES_ARG(handle.unique_key), BYTES_ARG(handle.topic), err->text);
        ok = true;
    }
    free(response);
    buffer_free(&text);
    return ok;
}

/* Its timer may have survived the cut. A recall does no harm in a group that lacks the timer, so
 * all get it if its own is not known. */
static bool repeat_recall(void *arg, struct stranded *stranded, struct error *err)
{
    struct resending *job = arg;
    const struct record *recall = stranded->record;
    struct recall_handle handle = {.topic = properties_get(recall->properties, BYTES("REAL_TOPIC")),
                                   .due_ms = recalled_time(recall),
                                   .unique_key =
                                       properties_get(recall->properties, BYTES("UNIQ_KEY"))};
    const struct resend_route *route =
        resend_route_find(job->session, &job->routes, handle.topic, err);
    if (!route)
        return false;
    bool knows_own = false;
    for (size_t i = 0; i < route->groups.count; i++)
        knows_own |= group_has_stored(&route->groups.groups[i], recall);
    bool is_recalled = false;
    for (size_t i = 0; route->exists && i < route->groups.count; i++) {
        const struct listed_group *group = &route->groups.groups[i];
        struct error why;
        if ((knows_own && !group_has_stored(group, recall)) ||
            recall_in(job, group, handle, &is_recalled, &why))
            continue;
        print_problem("The recall of %.*s in %s stays: %s", BYTES_ARG(handle.unique_key),
                      route->topic, why.text);
        stranded->stays = true;
    }
    job->recalls_left += stranded->stays;
    job->recalled += is_recalled && !stranded->stays;
    return true;
}

static bool resend_one(void *arg, struct stranded *stranded, struct error *err)
{
    struct resending *job = arg;
    const struct record *message = stranded->record;
    struct resend_route *route = resend_route_find(job->session, &job->routes, message->topic, err);
    struct bytes deleted = route ? deleted_topic_of(route, stranded) : NO_BYTES;
    const char *fate = deleted.size > 0 ? "deleted" : "purged";
    if (route && deleted.size == 0 && stranded->was_purged)
        deleted = message->topic;
    if (deleted.size > 0 && !job->wish->with_deleted) {
        if (!table_put(&job->deleted, deleted, job))
            print_problem("%.*s was %s after its messages were stored, so they stay listed.",
                          BYTES_ARG(deleted), fate);
        job->messages_left++;
        stranded->stays = true;
        return true;
    }
    bool stored = false, is_open = false;
    bool ok = route && resend_route_need_topic(job->session, route, stranded, err) &&
              is_stored(job, route, message, &stored, err);
    ok = ok && (stored || join_open_half(job, route, message, &is_open, err));
    ok = ok && (stored || is_open || send_again(job, route, message, err));
    if (!ok)
        return error_context(err, "stopped at the message from log offset %" PRIu64,
                             message->offset);
    stored |= is_open && !is_committed(message);
    job->present += stored;
    job->sent += !stored;
    return true;
}

bool quarantine_resend(struct session *session, const struct resend_wish *wish, struct error *err)
{
    struct resending job = {session, wish};
    struct stranded_walk walk = {wish->root,
                                 wish->commitlog,
                                 .marks_resent = true,
                                 .visit = resend_one,
                                 .visit_recall = repeat_recall,
                                 .arg = &job};
    bool ok = stranded_walk(&walk, err);
    table_clear(&job.routes, resend_route_free);
    table_clear(&job.deleted, NULL);
    if (ok || job.sent)
        printf("Resent %" PRId64 " message%s\n", job.sent, plural(job.sent));
    if (job.present)
        printf("Left out %" PRId64 " that the cluster already has\n", job.present);
    if (job.recalled)
        printf("Repeated %" PRId64 " recall%s\n", job.recalled, plural(job.recalled));
    if (ok && job.recalls_left)
        return error_set(err, "left %" PRId64 " recall%s; run this again before the timers are due",
                         job.recalls_left, plural(job.recalls_left));
    if (ok && job.messages_left)
        return error_set(err,
                         "left %" PRId64 " deleted or purged message%s; to send them anyway, "
                         "which creates a missing topic again, add --deleted",
                         job.messages_left, plural(job.messages_left));
    return ok;
}
