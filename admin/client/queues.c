#include "admin/client/queues.h"

#include "admin/client/consumers.h"
#include "admin/client/masters.h"
#include "common/memory.h"

void queue_list_free(struct queue_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->queues[i].topic);
        free(list->queues[i].broker_name);
    }
    free(list->queues);
    *list = (struct queue_list){0};
}

static int compare_queues(const void *left, const void *right)
{
    const struct queue_state *a = left, *b = right;
    int order = strcmp(a->topic, b->topic);
    order = order ? order : strcmp(a->broker_name, b->broker_name);
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static void sort_queues(struct queue_list *list)
{
    if (list->count)
        qsort(list->queues, list->count, sizeof *list->queues, compare_queues);
}

/* For a member of an offsetTable, whose key names the queue. */
static struct queue_state *add_queue(struct queue_list *list, const struct json *member)
{
    list->queues = reallocate(list->queues, list->count + 1, sizeof *list->queues);
    list->queues[list->count] = (struct queue_state){
        .topic = bytes_duplicate(json_text_field(member->key, "topic")),
        .broker_name = bytes_duplicate(json_text_field(member->key, "brokerName")),
        .id = (int32_t)json_int_field(member->key, "queueId", 0),
        .first = MAX_OF(json_int_field(member, "minOffset", 0), 0),
    };
    return &list->queues[list->count++];
}

static void read_bounds(const struct json *member, struct queue_state *queue)
{
    queue->end = MAX_OF(json_int_field(member, "maxOffset", 0), queue->first);
    queue->last_stored_ms = json_int_field(member, "lastUpdateTimestamp", 0);
}

static void read_progress(const struct json *member, struct queue_state *queue)
{
    queue->end = MAX_OF(json_int_field(member, "brokerOffset", 0), queue->first);
    queue->committed = json_int_field(member, "consumerOffset", 0);
    /* Apache's broker gives only the offsets. */
    int64_t uncommitted = MAX_OF(queue->end - MAX_OF(queue->committed, queue->first), 0);
    queue->lag = json_int_field(member, "lag", uncommitted);
    queue->in_flight = json_int_field(member, "inFlight", 0);
    queue->is_broadcast = json_bool_field(member, "broadcast", false);
    queue->waiting_since_ms = json_int_field(member, "waitingSinceTimestamp", 0);
}

static bool gather(struct asker asker, const struct group_list *groups, int code,
                   const struct fields *fields, struct queue_list *out, struct error *err)
{
    for (size_t i = 0; i < groups->count; i++) {
        const struct json *body = ask_group_json(asker, &groups->groups[i], code, fields, err);
        if (!body)
            return false;
        JSON_FOREACH (member, json_field(body, "offsetTable"))
            (code == REQ_GET_CONSUME_STATS ? read_progress : read_bounds)(member,
                                                                          add_queue(out, member));
        json_free(body);
    }
    sort_queues(out);
    return true;
}

bool inquire_topic(struct asker asker, const struct group_list *route, const char *topic,
                   struct queue_list *out, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    return gather(asker, route, REQ_GET_TOPIC_STATS_INFO, &fields, out, err);
}

static bool gather_lag(struct asker asker, const struct group_list *cluster, const char *group,
                       const char *topic, struct queue_list *out, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", bytes_of(group));
    if (topic)
        fields_add(&fields, "topic", bytes_of(topic));
    return gather(asker, cluster, REQ_GET_CONSUME_STATS, &fields, out, err);
}

/* For a topic whose queues are those from first to end. */
static bool add_unvisited(struct asker asker, const struct group_list *cluster, const char *group,
                          const struct queue_state *first, const struct queue_state *end,
                          struct queue_list *out, struct error *err)
{
    for (size_t i = 0; i < cluster->count; i++) {
        struct group_list one = {&cluster->groups[i], 1};
        const struct queue_state *queue = first;
        while (queue < end && strcmp(queue->broker_name, one.groups->broker_name) != 0)
            queue++;
        if (queue == end && !gather_lag(asker, &one, group, first->topic, out, err))
            return false;
    }
    return true;
}

bool inquire_lag(struct asker asker, const struct group_list *cluster, const char *group,
                 const char *topic, struct queue_list *out, struct error *err)
{
    bool ok = gather_lag(asker, cluster, group, topic, out, err);
    /* A node names only the topics that it has seen the consumer group read. */
    struct queue_list more = {0};
    for (size_t first = 0, end = 0; ok && !topic && first < out->count; first = end) {
        while (end < out->count && strcmp(out->queues[end].topic, out->queues[first].topic) == 0)
            end++;
        ok = add_unvisited(asker, cluster, group, &out->queues[first], &out->queues[end], &more,
                           err);
    }
    if (more.count) {
        out->queues = reallocate(out->queues, out->count + more.count, sizeof *out->queues);
        memcpy(out->queues + out->count, more.queues, more.count * sizeof *more.queues);
        out->count += more.count;
        sort_queues(out);
    }
    free(more.queues);
    return ok;
}

int64_t queue_list_messages(const struct queue_list *list)
{
    int64_t total = 0;
    for (size_t i = 0; i < list->count; i++)
        total += list->queues[i].end - list->queues[i].first;
    return total;
}

int64_t queue_list_lag(const struct queue_list *list)
{
    int64_t total = 0;
    for (size_t i = 0; i < list->count; i++)
        total += list->queues[i].lag;
    return total;
}

int64_t queue_list_in_flight(const struct queue_list *list)
{
    int64_t total = 0;
    for (size_t i = 0; i < list->count; i++)
        total += list->queues[i].in_flight;
    return total;
}

int64_t queue_list_waiting_since_ms(const struct queue_list *list)
{
    int64_t oldest_ms = 0;
    for (size_t i = 0; i < list->count; i++) {
        int64_t since_ms = list->queues[i].waiting_since_ms;
        if (since_ms && (!oldest_ms || since_ms < oldest_ms))
            oldest_ms = since_ms;
    }
    return oldest_ms;
}

static void put_queues(const struct queue_list *list, struct buffer *out,
                       void (*put_members)(const struct queue_state *queue, struct buffer *out))
{
    json_open_array(out);
    for (size_t i = 0; i < list->count; i++) {
        const struct queue_state *queue = &list->queues[i];
        json_open_object(out);
        json_put_text_field(out, "topic", bytes_of(queue->topic));
        json_put_text_field(out, "broker", bytes_of(queue->broker_name));
        json_put_int_field(out, "queue", queue->id);
        json_put_int_field(out, "first", queue->first);
        json_put_int_field(out, "end", queue->end);
        put_members(queue, out);
        json_close_object(out);
    }
    json_close_array(out);
}

static void put_bounds(const struct queue_state *queue, struct buffer *out)
{
    json_put_int_field(out, "lastStoredMs", queue->last_stored_ms);
}

static void put_lag(const struct queue_state *queue, struct buffer *out)
{
    json_put_int_field(out, "committed", queue->committed);
    json_put_int_field(out, "lag", queue->lag);
    json_put_int_field(out, "inFlight", queue->in_flight);
    json_put_int_field(out, "waitingSinceMs", queue->waiting_since_ms);
}

int64_t queue_lag_added(const struct queue_state *queue)
{
    return MAX_OF(queue->end - MAX_OF(queue->target, queue->first), 0) - queue->lag;
}

static void put_reset(const struct queue_state *queue, struct buffer *out)
{
    json_put_int_field(out, "from", queue->committed);
    json_put_int_field(out, "to", queue->target);
    if (!queue->is_broadcast)
        json_put_int_field(out, "lagAdded", queue_lag_added(queue));
}

void queue_list_put_bounds(const struct queue_list *list, struct buffer *out)
{
    put_queues(list, out, put_bounds);
}

void queue_list_put_lag(const struct queue_list *list, struct buffer *out)
{
    put_queues(list, out, put_lag);
}

void queue_list_put_reset(const struct queue_list *list, struct buffer *out)
{
    put_queues(list, out, put_reset);
}

static bool is_chosen(const struct reset *reset, const char *broker_name)
{
    return !reset->broker_name || strcmp(reset->broker_name, broker_name) == 0;
}

/* Leaves in the list only the queues that the reset names. */
static void keep_chosen(const struct reset *reset, struct queue_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct queue_state queue = list->queues[i];
        if (reset->queue_id < 0 || queue.id == reset->queue_id) {
            list->queues[kept++] = queue;
        } else {
            free(queue.topic);
            free(queue.broker_name);
        }
    }
    list->count = kept;
}

static bool find_target(struct asker asker, const struct listed_group *group,
                        const struct reset *reset, struct queue_state *queue, struct error *err)
{
    if (reset->offset >= 0 && (reset->offset < queue->first || reset->offset > queue->end))
        return error_set(err, "queue %d of %s reaches from offset %lld to %lld", queue->id,
                         group->broker_name, (long long)queue->first, (long long)queue->end);
    queue->target = reset->offset >= 0 ? reset->offset : queue->end;
    if (reset->offset >= 0 || reset->time_ms < 0)
        return true;
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(reset->topic));
    fields_add_int(&fields, "queueId", queue->id);
    fields_add_int(&fields, "timestamp", reset->time_ms);
    return ask_group_offset(asker, group, REQ_SEARCH_OFFSET_BY_TIMESTAMP, &fields, &queue->target,
                            err);
}

/* Takes the offsets that the master chose. */
static bool reset_in_group(struct asker asker, const struct listed_group *group,
                           const struct reset *reset, struct queue_list *list, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "group", bytes_of(reset->group));
    /* Asking for its settings creates the consumer group where no consumer has been yet. */
    free(ask_group(asker, group, REQ_GET_SUBSCRIPTIONGROUP_CONFIG, &fields, err));
    fields_add(&fields, "topic", bytes_of(reset->topic));
    fields_add_int(&fields, "timestamp", reset->time_ms);
    fields_add(&fields, "isForce", BYTES("true"));
    fields_add_int(&fields, "queueId", MAX_OF(reset->queue_id, -1));
    if (reset->offset >= 0)
        fields_add_int(&fields, "offset", reset->offset);
    const struct json *body = json_of_answer(
        group->broker_name,
        ask(asker, listed_master(group), REQ_INVOKE_BROKER_TO_RESET_OFFSET, &fields, NO_BYTES, err),
        err);
    if (!body)
        return false;
    JSON_FOREACH (member, json_field(body, "offsetTable")) {
        struct queue_state key = {(char *)reset->topic, group->broker_name,
                                  (int32_t)json_int_field(member->key, "queueId", 0)};
        struct queue_state *queue =
            bsearch(&key, list->queues, list->count, sizeof key, compare_queues);
        if (queue)
            queue->target = json_int(member, queue->target);
    }
    json_free(body);
    return true;
}

static bool plan_reset(struct asker asker, const struct group_list *route,
                       const struct reset *reset, struct queue_list *out, struct error *err)
{
    for (size_t i = 0; i < route->count; i++) {
        struct group_list one = {&route->groups[i], 1};
        if (is_chosen(reset, one.groups->broker_name) &&
            !inquire_lag(asker, &one, reset->group, reset->topic, out, err))
            return false;
    }
    keep_chosen(reset, out);
    if (out->count == 0)
        return error_set(err, "%s has no such queue; 'gantry topic show %s' lists its queues",
                         reset->topic, reset->topic);
    if (reset->offset >= 0 && out->count > 1)
        return error_set(err, "an offset fits one queue only; name the queue and its broker");
    for (size_t i = 0; i < out->count; i++) {
        const struct listed_group *group = group_list_find(route, out->queues[i].broker_name);
        if (!group)
            return error_set(err, "a node calls itself %s, unlike the route",
                             out->queues[i].broker_name);
        if (!find_target(asker, group, reset, &out->queues[i], err))
            return false;
    }
    return true;
}

bool reset_offsets(struct asker asker, const struct group_list *route, const struct reset *reset,
                   struct queue_list *out, struct error *err)
{
    INVARIANT(reset->topic);
    struct group_list asked = *route;
    /* A reset in one replica group does not need the others. */
    const struct listed_group *only =
        reset->broker_name ? group_list_find(route, reset->broker_name) : NULL;
    if (only)
        asked = (struct group_list){&route->groups[only - route->groups], 1};
    if (!check_masters(asker, route, reset->broker_name, err) ||
        !check_consumer_group(asker, &asked, reset->group, err) ||
        !plan_reset(asker, route, reset, out, err))
        return false;
    for (size_t i = 0; !reset->dry_run && i < out->count; i++) {
        const char *name = out->queues[i].broker_name;
        bool first_of_group = i == 0 || strcmp(name, out->queues[i - 1].broker_name) != 0;
        if (first_of_group && !reset_in_group(asker, group_list_find(route, name), reset, out, err))
            return i == 0 ? false : error_context(err, "only the groups before %s are reset", name);
    }
    return true;
}
