#include "admin/client/keeping.h"

#include "admin/client/masters.h"
#include "common/memory.h"

#define QUEUE_IDS (UINT16_MAX + 1)

bool inquire_topic_usage(struct asker asker, const struct listed_group *group, const char *topic,
                         struct topic_usage *usage, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    const struct json *answer = ask_group_json(asker, group, REQ_TOPIC_SIZE, &fields, err);
    if (!answer)
        return false;
    *usage = (struct topic_usage){
        json_int_field(answer, "localBytes", 0), json_int_field(answer, "archivedBytes", 0),
        json_int_field(answer, "oldestTimestamp", 0), json_int_field(answer, "keepMs", 0),
        json_int_field(answer, "keepBytes", 0)};
    json_free(answer);
    return true;
}

void topic_usage_put(const struct topic_usage *usage, struct buffer *out)
{
    json_put_int_field(out, "localBytes", usage->local_bytes);
    json_put_int_field(out, "archivedBytes", usage->archived_bytes);
    json_put_int_field(out, "oldestStored", usage->oldest_ms);
    json_put_int_field(out, "keepMs", usage->keep_ms == INT64_MAX ? -1 : usage->keep_ms);
    json_put_int_field(out, "keepBytes", usage->keep_bytes);
}

static void add_wish(const struct purge_wish *wish, struct fields *fields)
{
    fields_add(fields, "topic", bytes_of(wish->topic));
    if (wish->attributes) {
        fields_add(fields, "attributes", bytes_of(wish->attributes));
    } else if (wish->before_ms) {
        fields_add_int(fields, "beforeTimestamp", wish->before_ms);
    } else {
        fields_add_int(fields, "queueId", wish->queue_id);
        fields_add_int(fields, "beforeOffset", wish->before_offset);
    }
}

bool plan_purge(struct asker asker, const struct group_list *route, const struct purge_wish *wish,
                struct purge_plan *plan, struct error *err)
{
    *plan = (struct purge_plan){allocate_zeroed(route->count + 1, sizeof(const struct json *)),
                                route->count};
    if (!check_masters(asker, route, wish->broker_name, err))
        return false;
    struct fields fields = {0};
    add_wish(wish, &fields);
    for (size_t i = 0; i < route->count; i++) {
        const struct listed_group *group = &route->groups[i];
        if (wish->broker_name && strcmp(wish->broker_name, group->broker_name) != 0)
            continue;
        struct frame *answer = ask_group(asker, group, REQ_PLAN_PURGE, &fields, err);
        /* Apache's broker deletes nothing for an attribute. */
        if (answer && answer->code == RES_REQUEST_CODE_NOT_SUPPORTED && wish->attributes) {
            free(answer);
            continue;
        }
        plan->groups[i] = json_of_answer(group->broker_name, answer, err);
        if (!plan->groups[i])
            return false;
        JSON_FOREACH (floor, json_field(plan->groups[i], "floors"))
            plan->messages +=
                json_int_field(floor, "floor", 0) - json_int_field(floor, "minOffset", 0);
    }
    return true;
}

void purge_plan_free(struct purge_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->groups[i])
            json_free(plan->groups[i]);
    free(plan->groups);
}

int64_t purge_plan_unread(const struct purge_plan *plan, const struct group_list *route,
                          const struct queue_list *lag)
{
    int64_t unread = 0;
    int64_t *floors = allocate(QUEUE_IDS * sizeof *floors);
    for (size_t i = 0; i < plan->count; i++) {
        memset(floors, 0, QUEUE_IDS * sizeof *floors);
        JSON_FOREACH (floor, json_field(plan->groups[i], "floors"))
            floors[(uint16_t)json_int_field(floor, "queueId", 0)] =
                json_int_field(floor, "floor", 0);
        for (size_t q = 0; q < lag->count; q++) {
            const struct queue_state *queue = &lag->queues[q];
            if (strcmp(queue->broker_name, route->groups[i].broker_name) == 0)
                unread += MAX_OF(floors[(uint16_t)queue->id] - (queue->end - queue->lag), 0);
        }
    }
    free(floors);
    return unread;
}

bool purge(struct asker asker, const struct group_list *route, const char *topic,
           const struct purge_plan *plan, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    bool ok = true;
    for (size_t i = 0; i < plan->count; i++) {
        /* A group with nothing left is asked too, as an earlier try may not have finished. */
        if (!plan->groups[i])
            continue;
        struct buffer body = {0};
        json_put_value(&body, plan->groups[i]);
        struct error why;
        if (!tell_master(asker, &route->groups[i], REQ_PURGE_TOPIC, &fields, buffer_bytes(&body),
                         &why)) {
            *err = why;
            ok = plan->count > 1 && error_hint(err, "other groups may be purged; run this again");
        }
        buffer_free(&body);
    }
    return ok;
}
