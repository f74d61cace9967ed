/* The console's questions. */
#include "common/memory.h"
#include "nameserver/console/api.h"
#include "nameserver/inquiry/overview.h"
#include "nameserver/inquiry/queues.h"
#include "nameserver/inquiry/search.h"

/* The live views go on without a node that is slower than this. */
#define LIVE_PATIENCE_MS 1000
#define MESSAGES_SHOWN 50
#define BODY_SHOWN_BYTES 65536

static bool describe_groups(struct errand *errand, struct buffer *out, struct error *err)
{
    (void)err;
    remote_set_patience(errand->remote, LIVE_PATIENCE_MS);
    json_open_array(out);
    for (size_t i = 0; i < errand->cluster.count; i++) {
        struct survey *survey = survey_listed_group(errand->remote, &errand->cluster.groups[i]);
        struct overview overview = overview_of(survey);
        overview_put_json(&overview, out);
        survey_release(survey);
    }
    json_close_array(out);
    return true;
}

const struct errand_type groups_errand = {.run = describe_groups};

struct summary_call {
    const char *address;
    struct buffer *out;
    size_t *open;
};

/* Apache's brokers have no summary, and the page already shows which nodes are down. */
static void add_summary(void *arg, const struct frame *response, const struct error *err)
{
    struct summary_call *call = arg;
    if (!err && response->code == RES_SUCCESS && response->body.size) {
        json_put_key(call->out, bytes_of(call->address));
        json_put_raw(call->out, response->body);
    }
    --*call->open;
    free(call);
}

static bool gather_traffic(struct errand *errand, struct buffer *out, struct error *err)
{
    (void)err;
    size_t open = 0;
    json_open_object(out);
    for (size_t i = 0; i < errand->cluster.count; i++) {
        const struct listed_group *group = &errand->cluster.groups[i];
        for (size_t n = 0; n < group->node_count; n++, open++) {
            struct summary_call *call = NEW(struct summary_call);
            *call = (struct summary_call){group->nodes[n].address, out, &open};
            client_call(remote_client(errand->remote, call->address), REQ_TRAFFIC_SUMMARY, NULL,
                        NO_BYTES, 2 * LIVE_PATIENCE_MS, add_summary, call);
        }
    }
    while (open > 0)
        loop_wait(remote_loop(errand->remote));
    json_close_object(out);
    return true;
}

const struct errand_type traffic_errand = {.run = gather_traffic};

static bool list_queues(struct errand *errand, struct buffer *out, struct error *err)
{
    const char *topic;
    struct queue_list queues = {0};
    bool ok = errand_need_topic(errand, &topic, err) &&
              inquire_topic(remote_asker(errand->remote), &errand->route, topic, &queues, err);
    queue_list_put_bounds(&queues, out);
    queue_list_free(&queues);
    return ok;
}

const struct errand_type queues_errand = {{"topic"}, list_queues};

static bool list_progress(struct errand *errand, struct buffer *out, struct error *err)
{
    const char *group;
    struct queue_list queues = {0};
    bool ok =
        errand_need_text(errand, "group", &group, err) &&
        inquire_lag(remote_asker(errand->remote), &errand->cluster, group, NULL, &queues, err);
    queue_list_put_lag(&queues, out);
    queue_list_free(&queues);
    return ok;
}

const struct errand_type progress_errand = {{"group"}, list_progress};

static bool read_newest(struct errand *errand, const char *topic, struct message_list *found,
                        struct error *err)
{
    struct asker asker = remote_asker(errand->remote);
    struct queue_list queues = {0};
    bool ok = inquire_topic(asker, &errand->route, topic, &queues, err);
    for (size_t i = 0; ok && i < queues.count; i++) {
        const struct queue_state *queue = &queues.queues[i];
        bool all_older = found->count == MESSAGES_SHOWN && queue->last_stored_ms > 0 &&
                         queue->last_stored_ms < found->messages[0].record.store_ms;
        struct queue_cursor cursor = {group_list_find(&errand->route, queue->broker_name), topic,
                                      queue->id, MAX_OF(queue->first, queue->end - MESSAGES_SHOWN)};
        while (ok && !all_older && cursor.group && !cursor.at_end && cursor.next < queue->end) {
            ok = read_from_queue(asker, &cursor, (size_t)(queue->end - cursor.next), found, err);
            message_list_keep(found, MESSAGES_SHOWN, true);
        }
    }
    queue_list_free(&queues);
    return ok;
}

static bool find_messages(struct errand *errand, struct buffer *out, struct error *err)
{
    struct search search = {.id = errand_text(errand, "id"),
                            .key = errand_text(errand, "key"),
                            .until_ms = INT64_MAX,
                            .limit = MESSAGES_SHOWN};
    bool needs_topic = !search.id || errand_text(errand, "topic");
    if (!errand_read_number(errand, "since", 0, INT64_MAX, &search.since_ms, err) ||
        (needs_topic && !errand_need_topic(errand, &search.topic, err)))
        return false;
    struct message_list found = {0};
    bool ok = search.id || search.key || errand_text(errand, "since")
                  ? search_messages(remote_asker(errand->remote),
                                    search.topic ? &errand->route : &errand->cluster, &search,
                                    &found, err)
                  : read_newest(errand, search.topic, &found, err);
    message_list_put_json(&found, BODY_SHOWN_BYTES, out);
    message_list_free(&found);
    return ok;
}

const struct errand_type messages_errand = {{"topic", "id", "key", "since"}, find_messages};
