#include "cli/restore/resume.h"

#include "admin/client/search.h"
#include "common/memory.h"
#include "store/properties.h"

struct resume_check {
    struct asker asker;
    struct group_list route;
    const char *topic;
    const struct queue_list *held;
    int64_t *passed; /* The source's messages so far, by the queue's place in held. */
    size_t matching;
};

static int compare_id(const void *id, const void *queue)
{
    int32_t wanted = *(const int32_t *)id, found = ((const struct queue_state *)queue)->id;
    return (wanted > found) - (wanted < found);
}

static const struct queue_state *find_queue(const struct queue_list *held, int32_t id)
{
    return held->count ? bsearch(&id, held->queues, held->count, sizeof *held->queues, compare_id)
                       : NULL;
}

int64_t held_in_queue(const struct queue_list *held, int32_t queue_id)
{
    const struct queue_state *queue = find_queue(held, queue_id);
    return queue ? queue->end : 0;
}

/* The topic is closed to pulls, but not to a search. */
static bool compare_last(void *arg, const struct record *message, struct error *err)
{
    struct resume_check *check = arg;
    const struct queue_state *queue = find_queue(check->held, message->queue_id);
    if (!queue || ++check->passed[queue - check->held->queues] != queue->end)
        return true;
    struct bytes id = properties_get(message->properties, BYTES("UNIQ_KEY"));
    if (id.size == 0)
        return true;
    char *key = bytes_duplicate(id);
    struct search search = {check->topic, .key = key, .until_ms = INT64_MAX,
                            .limit = SEARCH_MAX_MESSAGES};
    struct message_list found = {0};
    bool ok = search_messages(check->asker, &check->route, &search, &found, err);
    for (size_t i = 0; i < found.count; i++) {
        const struct record *copy = &found.messages[i].record;
        check->matching += copy->queue_id == queue->id &&
                           (int64_t)copy->queue_offset == queue->end - 1 &&
                           bytes_equal(copy->body, message->body);
    }
    message_list_free(&found);
    free(key);
    return ok;
}

bool check_resumable(struct asker asker, const struct listed_group *group, const char *topic,
                     const struct queue_list *held, const struct topic_past *past,
                     bool *is_resumable, struct error *err)
{
    struct resume_check check = {asker, {(struct listed_group *)group, 1}, topic, held};
    check.passed = allocate_zeroed(held->count, sizeof *check.passed);
    bool ok = topic_past_each(past, compare_last, &check, err);
    size_t used = 0;
    for (size_t i = 0; i < held->count; i++)
        used += held->queues[i].end > 0;
    *is_resumable = check.matching == used;
    free(check.passed);
    return ok;
}
