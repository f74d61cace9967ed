/* Finds the masters to load, and where their queues stand. */

#include "cli/bench/bench.h"
#include "cli/shared/text_table.h"
#include "common/memory.h"

#define READ_AND_WRITE 6

struct target *targets_add(struct bench *bench, const char *address, const char *broker_name,
                           size_t queue_count)
{
    struct target *target = &bench->targets[bench->target_count++];
    *target = (struct target){.address = text_duplicate(address),
                              .broker_name = text_duplicate(broker_name),
                              .queues = allocate_zeroed(queue_count, sizeof *target->queues),
                              .queue_count = queue_count};
    for (size_t i = 0; i < queue_count; i++)
        target->queues[i] = (struct bench_queue){.target = target, .id = (int)i};
    return target;
}

void targets_free(struct bench *bench)
{
    for (struct target *t = bench->targets; bench->target_count > 0; t++, bench->target_count--) {
        for (size_t i = 0; i < t->queue_count; i++)
            buffer_free(&t->queues[i].sent_messages.entries);
        free(t->queues);
        free(t->address);
        free(t->grpc_address);
        free(t->broker_name);
    }
    free(bench->targets);
}

static bool create_topic(struct bench *bench, struct listed_group *group, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(bench->options.topic));
    fields_add(&fields, "defaultTopic", BYTES("TBW102"));
    fields_add_int(&fields, "readQueueNums", bench->options.queues);
    fields_add_int(&fields, "writeQueueNums", bench->options.queues);
    fields_add_int(&fields, "perm", READ_AND_WRITE);
    fields_add(&fields, "topicFilterType", BYTES("SINGLE_TAG"));
    fields_add(&fields, "order", BYTES("false"));
    struct frame *response = remote_call(bench->remote, listed_master(group),
                                         REQ_UPDATE_AND_CREATE_TOPIC, &fields, NO_BYTES, err);
    bool created = response != NULL;
    free(response);
    group->read_queues = group->write_queues = (int)bench->options.queues;
    return created || error_context(err, "cannot create topic '%s'", bench->options.topic);
}

static bool ask_offset(struct bench *bench, const struct bench_queue *queue, int code,
                       uint64_t *offset, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(bench->options.topic));
    fields_add_int(&fields, "queueId", queue->id);
    struct frame *response =
        remote_call(bench->remote, queue->target->address, code, &fields, NO_BYTES, err);
    if (!response)
        return false;
    int64_t answer = frame_int(response, "offset", 0);
    *offset = (uint64_t)MAX_OF(answer, 0);
    free(response);
    return true;
}

/* A new group would start at the end of a long queue, so it is given the start. */
static bool count_backlog(struct bench *bench, const struct listed_group *group,
                          const struct bench_queue *queue, struct error *err)
{
    struct asker asker = remote_asker(bench->remote);
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", BYTES(BENCH_GRPC_GROUP));
    fields_add(&fields, "topic", bytes_of(bench->options.topic));
    fields_add_int(&fields, "queueId", queue->id);
    fields_add(&fields, "setZeroIfNotFound", BYTES("false"));
    int64_t committed;
    if (!ask_group_offset(asker, group, REQ_QUERY_CONSUMER_OFFSET, &fields, &committed, err))
        return false;
    uint64_t start = MAX_OF(queue->min_offset, (uint64_t)MAX_OF(committed, 0));
    uint64_t end = queue->sent_messages.first_offset;
    queue->target->backlog += end - MIN_OF(start, end);
    fields_add_int(&fields, "commitOffset", (int64_t)start);
    return committed >= 0 ||
           tell_master(asker, group, REQ_UPDATE_CONSUMER_OFFSET, &fields, NO_BYTES, err);
}

static bool prepare_receiving(struct bench *bench, const struct listed_group *group,
                              const struct target *target, struct error *err)
{
    bool ok =
        tell_master(remote_asker(bench->remote), group, REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP,
                    NULL, BYTES("{\"groupName\":\"" BENCH_GRPC_GROUP "\"}"), err);
    for (size_t i = 0; ok && i < target->queue_count; i++)
        ok = count_backlog(bench, group, &target->queues[i], err);
    return ok || error_context(err, "cannot prepare group " BENCH_GRPC_GROUP);
}

static bool add_group(struct bench *bench, const struct listed_group *group, struct error *err)
{
    size_t count = (size_t)MIN_OF(group->read_queues, group->write_queues);
    if (count == 0)
        return true;
    const char *address = remote_address_to_dial(bench->remote, listed_master(group));
    struct target *target = targets_add(bench, address, group->broker_name, count);
    for (struct bench_queue *queue = target->queues; queue < target->queues + count; queue++)
        if (!ask_offset(bench, queue, REQ_GET_MIN_OFFSET, &queue->min_offset, err) ||
            !ask_offset(bench, queue, REQ_GET_MAX_OFFSET, &queue->sent_messages.first_offset, err))
            return false;
    return !bench->options.grpc || !bench->options.pull ||
           prepare_receiving(bench, group, target, err);
}

bool targets_find(struct bench *bench, struct error *err)
{
    struct group_list list;
    bool missing = !remote_route(bench->remote, bench->options.topic, &list, err);
    if (missing && (err->system_code != CAUSE_NO_ROUTE || bench->options.pull ||
                    !remote_cluster(bench->remote, &list, err)))
        return false;
    struct error gap;
    if (!group_list_drop_missing(&list, &gap))
        print_problem("warning: %s", gap.text);
    bench->targets = allocate_zeroed(list.count + 1, sizeof *bench->targets);
    bool ok = true;
    for (size_t i = 0; ok && i < list.count; i++) {
        struct listed_group *group = &list.groups[i];
        if (listed_master(group))
            ok = (!missing || create_topic(bench, group, err)) && add_group(bench, group, err);
    }
    group_list_free(&list);
    if (ok && bench->target_count == 0)
        return error_set(err, "no master serves topic '%s'; see 'gantry status'",
                         bench->options.topic);
    return ok;
}
