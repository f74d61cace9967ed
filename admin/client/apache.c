#include "admin/client/apache.h"

#include <inttypes.h>

#include "common/memory.h"

void survey_ask_apache(struct survey *survey, struct surveyed_node *node)
{
    struct error err;
    struct apache_broker broker;
    struct frame *settings =
        remote_call(survey->remote, node->address, REQ_GET_BROKER_CONFIG, NULL, NO_BYTES, &err);
    struct frame *runtime = settings
                                ? remote_call(survey->remote, node->address,
                                              REQ_GET_BROKER_RUNTIME_INFO, NULL, NO_BYTES, &err)
                                : NULL;
    if (runtime &&
        apache_broker_read(node->address, settings->body, runtime->body, &broker, &err)) {
        node->apache = NEW(struct apache_broker);
        *node->apache = broker;
        error_set(&node->problem, "it is Apache RocketMQ %s", broker.version);
        if (broker.unsupported)
            error_hint(&node->problem, "GantryMQ cannot replicate with %s", broker.unsupported);
    } else {
        error_hint(&node->problem, "%s", err.text);
    }
    node->problem.system_code = CAUSE_FOREIGN_BROKER;
    free(settings);
    free(runtime);
}

const struct surveyed_node *survey_apache_master(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->nodes[i].apache && survey->nodes[i].apache->is_master)
            return &survey->nodes[i];
    return NULL;
}

/* Ours are caught up from, and Apache's cannot be. */
static bool may_hold_more(const struct survey *survey, const char *address, uint64_t end)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct surveyed_node *node = &survey->nodes[i];
        if (strcmp(node->address, address) != 0)
            continue;
        if (node->apache)
            return node->apache->is_master || node->apache->hello.history.end > end;
        return !node->report || !*node->report->apache_master;
    }
    return true;
}

bool survey_holds_all_of_apache(struct survey *survey, struct error *why)
{
    const struct surveyed_node *longest = survey_longest(survey);
    const struct replica_report *report = longest->report;
    if (report->apache_copies == 0)
        return error_set(why, "%s has not caught up with the Apache RocketMQ master",
                         longest->address);
    if (report->apache_copies == 1)
        return error_set(why, "the Apache RocketMQ master acknowledges without waiting for a slave "
                              "(it needs brokerRole=SYNC_MASTER, and in 5.x inSyncReplicas=2)");
    struct buffer names = {0};
    uint32_t count = 0;
    for (size_t i = 0; i < report->replica_list_count; i++)
        if (may_hold_more(survey, report->replica_list[i].address, report->hello.history.end))
            buffer_printf(&names, "%s%s", count++ ? ", " : "", report->replica_list[i].address);
    error_set(why,
              "the Apache RocketMQ master's SEND_OK needs %" PRIu32
              " copies, and those may all be on %.*s",
              report->apache_copies, BYTES_ARG(buffer_bytes(&names)));
    buffer_free(&names);
    return count < report->apache_copies;
}
