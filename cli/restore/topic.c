/* The topic is closed to producers and consumers until its messages and their offsets are back. Its
 * attributes come last too, as a limit would drop messages on the way. */
#include "cli/restore/topic.h"

#include <inttypes.h>
#include <stdlib.h>

#include "admin/client/inventory/inventory.h"
#include "admin/client/masters.h"
#include "admin/client/queues.h"
#include "admin/client/topics.h"
#include "cli/restore/definition.h"
#include "cli/restore/refill.h"
#include "cli/restore/resume.h"
#include "cli/restore/retried.h"
#include "cli/shared/question.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "node/broker/state/names.h"
#include "node/broker/state/position.h"

struct restoring {
    struct session *session;
    const struct topic_restore *wish;
    const char *name;
    const struct listed_group *group;
    struct queue_list held; /* Of a topic of that name in the group. */
    int64_t held_messages;
    bool is_closed;
    struct topic_past past;
    struct topic_definitions definitions;
    const struct topic_definition *definition;
    struct table retried; /* As find_retried fills it. */
};

static bool choose_group(struct restoring *job, struct error *err)
{
    const struct group_list *cluster = &job->session->cluster;
    const char *name = job->wish->broker_name;
    if (!session_need_cluster(job->session, err))
        return false;
    if (name)
        job->group = group_list_find(cluster, name);
    else if (cluster->count == 1)
        job->group = cluster->groups;
    if (!job->group) {
        if (name)
            error_set(err, "there is no group '%s'; 'gantry status' shows those that exist", name);
        else
            error_set(err, "a source holds one replica group's part of a topic; name the group "
                           "that is to get it with --broker");
        return false;
    }
    return check_masters(job->session->asker, cluster, job->group->broker_name, err);
}

static bool check_group_open(const struct restoring *job, struct error *err)
{
    struct group_traits is;
    struct error may_lack_the_right;
    return !inquire_group_traits(job->session->asker, job->group, &is, &may_lack_the_right) ||
           is.intake == INTAKE_OPEN ||
           error_set(err, "%s is drained or read-only; name another group with --broker",
                     job->group->broker_name);
}

static bool refuse_used(const struct restoring *job, struct error *err)
{
    const char *group = job->group->broker_name;
    error_set(err, "%s has had messages in %s; restore it under another name with --as", job->name,
              group);
    return job->is_closed &&
           error_hint(err,
                      "it is closed there, until: gantry topic create %s --broker %s --allow both",
                      job->name, group);
}

static bool inquire_held(const struct restoring *job, struct queue_list *held, int64_t *messages,
                         struct error *err)
{
    struct group_list group = {(struct listed_group *)job->group, 1};
    bool ok = inquire_topic(job->session->asker, &group, job->name, held, err);
    for (size_t i = 0; i < held->count; i++)
        *messages += held->queues[i].end;
    return ok;
}

/* Only a closed topic can be what an interrupted restore has left. */
static bool look_at_target(struct restoring *job, struct error *err)
{
    struct session *session = job->session;
    if (!session_need_route(session, job->name, err))
        return err->system_code == CAUSE_NO_ROUTE;
    const struct listed_group *old = group_list_find(&session->route, job->group->broker_name);
    if (!old)
        return true;
    job->is_closed = !old->readable && !old->writable;
    return inquire_held(job, &job->held, &job->held_messages, err) &&
           (job->held_messages == 0 || job->is_closed || refuse_used(job, err));
}

static bool was_closed(const struct topic_definition *definition)
{
    struct error may_be_unknown;
    const struct json *config = json_parse(buffer_bytes(&definition->config), &may_be_unknown);
    if (!config)
        return false;
    bool is_closed = json_int_field(config, "perm", -1) == 0;
    json_free(config);
    return is_closed;
}

/* Up to the log offset end. */
static bool read_source(struct restoring *job, uint64_t end, struct error *err)
{
    struct topic_definitions *definitions = &job->definitions;
    struct topic_past *past = &job->past;
    past->end = end;
    topic_definitions_follow(definitions, past);
    bool ok = topic_past_find(past, err);
    job->definition = past->is_deleted ? &definitions->when_deleted : &definitions->current;
    return ok;
}

/* By its place in the log, as messages of both topics may share the deletion's millisecond. */
static bool read_deleted_topic(struct restoring *job, struct error *err)
{
    struct topic_past *past = &job->past;
    uint64_t end = job->definitions.deletion_end;
    topic_past_free(past);
    topic_definitions_free(&job->definitions);
    *past = (struct topic_past){past->history, past->topic, .until_ms = past->deleted_ms};
    return read_source(job, end, err);
}

/* A node's own folder has what an interrupted restore sent, too, and that is not the source. */
static bool find_past(struct restoring *job, struct error *err)
{
    struct topic_past *past = &job->past;
    uint64_t end;
    if (!store_history_find_end(past->history, past->topic, past->until_ms, &end, err) ||
        !read_source(job, end, err))
        return false;
    if (past->is_deleted)
        return true;
    if (past->deleted_ms && past->deleted_ms == past->until_ms)
        return read_deleted_topic(job, err);
    if (job->held_messages == 0 || job->wish->new_name || !was_closed(job->definition))
        return true;
    return past->deleted_ms ? read_deleted_topic(job, err) : refuse_used(job, err);
}

static bool check_held(const struct restoring *job, struct error *err)
{
    bool is_resumable = false;
    return job->held_messages == 0 ||
           (check_resumable(job->session->asker, job->group, job->name, &job->held, &job->past,
                            &is_resumable, err) &&
            (is_resumable || refuse_used(job, err)));
}

static bool find_retries(struct restoring *job, struct error *err)
{
    uint64_t end = job->past.is_deleted ? job->definitions.deletion_end : job->past.end;
    return job->wish->new_name ||
           find_retried(&job->past, job->definition, end, &job->retried, err);
}

static bool tell_what_was_found(const struct restoring *job, struct error *err)
{
    const struct topic_past *past = &job->past;
    const char *topic = job->wish->topic;
    if (past->is_deleted)
        print_problem("%s was deleted at %s, and comes back as it was then.", topic,
                      format_time(past->deleted_ms).text);
    else if (past->deleted_ms)
        print_problem("An earlier %s was deleted at %s. For that one, add --until %" PRId64 ".",
                      topic, format_time(past->deleted_ms).text, past->deleted_ms);
    if (past->is_deleted && was_closed(job->definition))
        print_problem("It was closed, as after an interrupted restore. If so, give "
                      "--until a time before that restore.");
    if (past->messages == 0) {
        job->session->failure = EXIT_NOT_FOUND;
        return error_set(err, "the source has no message of %s%s", topic,
                         past->until_ms == INT64_MAX
                             ? "; after a purge, give --until a time before it"
                             : " from before that time");
    }
    if (past->missing > 0)
        print_problem("The source lacks %" PRIu64
                      " message%s that left its log unarchived, or that "
                      "a repair gave up. An older backup may have them.",
                      past->missing, plural((int64_t)past->missing));
    if (job->retried.count > 0)
        print_problem("Retries were pending. Their groups go back to the first message that "
                      "failed, and get those after it again.");
    if (job->held_messages > 0)
        print_problem("An interrupted restore has sent the first %" PRId64 ".", job->held_messages);
    int64_t left = (int64_t)past->messages - job->held_messages;
    print_problem("This sends %" PRId64 " message%s to %s in %s.", left, plural(left), job->name,
                  job->group->broker_name);
    return job->wish->yes || ask_to_go_on(err);
}

static bool put_definition(const struct restoring *job, const struct json *config, bool is_final,
                           struct error *err)
{
    int64_t queues = MAX_OF((int64_t)job->held.count, json_int_field(config, "readQueueNums", 1));
    TABLE_FOREACH (at, &job->past.queues)
        queues = MAX_OF(queues, ((const struct past_queue *)at.value)->id + 1);
    struct buffer body = {0};
    json_open_object(&body);
    json_open_array_field(&body, "topicConfigList");
    json_open_object(&body);
    json_put_text_field(&body, "topicName", bytes_of(job->name));
    json_put_int_field(&body, "readQueueNums", queues);
    json_put_int_field(&body, "writeQueueNums",
                       is_final ? json_int_field(config, "writeQueueNums", queues) : queues);
    json_put_int_field(&body, "perm",
                       is_final ? json_int_field(config, "perm", ROUTE_READABLE | ROUTE_WRITABLE)
                                : 0);
    static const char *const copied[] = {"order", "topicFilterType", "topicSysFlag", "attributes"};
    for (size_t i = 0; is_final && i < COUNT_OF(copied); i++) {
        if (!json_field(config, copied[i]))
            continue;
        json_put_key(&body, bytes_of(copied[i]));
        json_put_value(&body, json_field(config, copied[i]));
    }
    json_close_object(&body);
    json_close_array(&body);
    json_close_object(&body);
    bool ok = tell_master(job->session->asker, job->group, REQ_UPDATE_AND_CREATE_TOPIC_LIST, NULL,
                          buffer_bytes(&body), err);
    buffer_free(&body);
    return ok;
}

/* Queues count from 0 again, so each offset moves down with its message. */
static void restore_offsets(const struct restoring *job)
{
    TABLE_FOREACH (at, &job->definition->offsets) {
        struct position position = position_of_key(at.key);
        const struct past_queue *queue = topic_past_queue(&job->past, position.queue_id);
        int64_t offset = 0;
        if (!bytes_equal(position.topic, job->past.topic) || !queue ||
            !bytes_to_int(bytes_of(at.value), &offset))
            continue;
        const uint64_t *retried = table_get(&job->retried, at.key);
        if (retried)
            offset = MIN_OF(offset, (int64_t)*retried);
        struct fields fields = {0};
        struct error why;
        fields_add(&fields, "consumerGroup", position.group);
        fields_add(&fields, "topic", position.topic);
        fields_add_int(&fields, "queueId", position.queue_id);
        fields_add_int(&fields, "commitOffset",
                       (int64_t)past_queue_count_before(queue, (uint64_t)MAX_OF(offset, 0)));
        if (!tell_master(job->session->asker, job->group, REQ_UPDATE_CONSUMER_OFFSET, &fields,
                         NO_BYTES, &why))
            error_set(&job->session->gap, "the messages are back, but not the offsets of %.*s: %s",
                      BYTES_ARG(position.group), why.text);
    }
}

static bool check_unchanged(const struct restoring *job, struct error *err)
{
    struct queue_list held = {0};
    int64_t messages = 0;
    bool ok = inquire_held(job, &held, &messages, err);
    queue_list_free(&held);
    return ok && (messages == job->held_messages || refuse_used(job, err));
}

/* A producer may have begun while the source was read, or the question stood. Its messages must not
 * stay behind in a closed topic. */
static bool close_target(const struct restoring *job, const struct json *config, struct error *err)
{
    const struct json *live = inquire_topic_config(job->session->asker, job->group, job->name);
    bool ok = (!live || check_unchanged(job, err)) && put_definition(job, config, false, err);
    struct error second;
    if (ok && !check_unchanged(job, err)) {
        ok = false;
        if (!put_definition(job, live, true, &second))
            error_hint(err, "%s is left closed: %s", job->name, second.text);
    }
    json_free(live);
    return ok;
}

static bool bring_back(const struct restoring *job, struct error *err)
{
    struct error may_be_unknown;
    const struct json *config = json_parse(buffer_bytes(&job->definition->config), &may_be_unknown);
    bool ok = close_target(job, config, err) &&
              (refill_topic(job->session->remote, listed_master(job->group), job->name, &job->past,
                            &job->held, err) ||
               error_hint(err, "%s is closed until you run this again", job->name));
    if (ok && !job->wish->new_name)
        restore_offsets(job);
    ok = ok && put_definition(job, config, true, err);
    if (config)
        json_free(config);
    return ok;
}

bool restore_topic(struct session *session, const struct store_history *history,
                   const struct topic_restore *wish, struct error *err)
{
    struct restoring job = {session, wish, wish->new_name ? wish->new_name : wish->topic,
                            .past = {history, bytes_of(wish->topic), .until_ms = wish->until_ms}};
    if (topic_is_closed(job.past.topic))
        return error_set(err, "%s is the broker's own", wish->topic);
    bool ok = choose_group(&job, err) && check_group_open(&job, err) && look_at_target(&job, err) &&
              find_past(&job, err) && check_held(&job, err) && find_retries(&job, err) &&
              tell_what_was_found(&job, err) && bring_back(&job, err);
    if (ok)
        printf("Restored %" PRIu64 " message%s to %s\n", job.past.messages,
               plural((int64_t)job.past.messages), job.name);
    topic_past_free(&job.past);
    topic_definitions_free(&job.definitions);
    queue_list_free(&job.held);
    table_clear(&job.retried, free);
    return ok;
}
