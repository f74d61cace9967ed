/* The one table from the broker's reasons to remoting's codes, and the names of those in metrics.
 */
#include "node/remoting/replies.h"

/* A switch with no default, so that a new reason does not compile until it has a code. */
enum response_code code_of_reason(enum reason reason)
{
    switch (reason) {
    /* Producers try another node after these, and consumers try again later. */
    case REASON_NOT_MASTER:
    case REASON_STOPPING:
    case REASON_NOT_WRITABLE:
    case REASON_OVERLOADED:
    case REASON_OVER_QUOTA:
    case REASON_ARCHIVE_UNAVAILABLE:
    case REASON_IN_DOUBT:
        return RES_SERVICE_NOT_AVAILABLE;
    case REASON_TURNED_OFF:
    case REASON_LIMIT_REACHED:
    case REASON_OTHER_TRANSACTION:
    case REASON_NO_SUCH_RECORD:
    case REASON_STALE_OFFSET:
    case REASON_CLIENT_UNREACHABLE:
    case REASON_DAMAGED:
        return RES_SYSTEM_ERROR;
    case REASON_NOT_AUTHORIZED:
    case REASON_FORBIDDEN:
        return RES_NO_PERMISSION;
    case REASON_NO_SUCH_TOPIC:
        return RES_TOPIC_NOT_EXIST;

    /* Producers give up at once. */
    case REASON_BAD_ARGUMENT:
    case REASON_BAD_TOPIC_NAME:
    case REASON_BAD_GROUP_NAME:
    case REASON_BAD_INVISIBLE_TIME:
        return RES_INVALID_PARAMETER;
    case REASON_TOPIC_NAME_TOO_LONG:
    case REASON_GROUP_NAME_TOO_LONG:
    case REASON_BAD_MESSAGE:
    case REASON_WRONG_MESSAGE_TYPE:
    case REASON_MESSAGE_TOO_LARGE:
    case REASON_PROPERTIES_TOO_LARGE:
    case REASON_BAD_DELAY:
        return RES_MESSAGE_ILLEGAL;
    case REASON_NOT_RECALLABLE:
    case REASON_NO_SUCH_TRANSACTION:
        return RES_ILLEGAL_OPERATION;

    /* Producers report these as a send's status, and not as an error. */
    case REASON_FLUSH_TIMEOUT:
        return RES_FLUSH_DISK_TIMEOUT;
    case REASON_NO_SLAVE:
        return RES_SLAVE_NOT_AVAILABLE;
    case REASON_SLAVE_TIMEOUT:
        return RES_FLUSH_SLAVE_TIMEOUT;

    case REASON_BAD_FILTER:
        return RES_SUBSCRIPTION_PARSE_FAILED;
    case REASON_NO_SUCH_GROUP:
        return RES_SUBSCRIPTION_GROUP_NOT_EXIST;
    case REASON_NOT_SUBSCRIBED:
        return RES_SUBSCRIPTION_NOT_EXIST;
    case REASON_SUBSCRIPTION_BEHIND:
        return RES_SUBSCRIPTION_NOT_LATEST;
    /* A consumer then starts where its consumeFromWhere says, which may be the queue's end. */
    case REASON_NO_OFFSET:
        return RES_QUERY_NOT_FOUND;
    case REASON_STALE_HANDLE:
        return RES_NO_MESSAGE;
    case REASON_POP_EMPTY:
        return RES_POLLING_TIMEOUT;
    case REASON_POP_LIMIT:
        return RES_POLLING_FULL;
    }
    return RES_SYSTEM_ERROR;
}

struct code_name {
    int code;
    const char *name;
};

/* The busiest first. The last row of each stands for every other code. */
static const struct code_name request_names[] = {
    {REQ_SEND_MESSAGE_V2, "send_message_v2"},     {REQ_PULL_MESSAGE, "pull_message"},
    {REQ_SEND_MESSAGE, "send_message"},           {REQ_SEND_BATCH_MESSAGE, "send_batch_message"},
    {REQ_LITE_PULL_MESSAGE, "lite_pull_message"}, {-1, "other"},
};

static const struct code_name response_names[] = {
    {RES_SUCCESS, "success"},
    {RES_PULL_NOT_FOUND, "pull_not_found"},
    {RES_SYSTEM_ERROR, "system_error"},
    {RES_FLUSH_DISK_TIMEOUT, "flush_disk_timeout"},
    {RES_SLAVE_NOT_AVAILABLE, "slave_not_available"},
    {RES_FLUSH_SLAVE_TIMEOUT, "flush_slave_timeout"},
    {RES_MESSAGE_ILLEGAL, "message_illegal"},
    {RES_SERVICE_NOT_AVAILABLE, "service_not_available"},
    {RES_NO_PERMISSION, "no_permission"},
    {RES_TOPIC_NOT_EXIST, "topic_not_exist"},
    {RES_PULL_RETRY_IMMEDIATELY, "pull_retry_immediately"},
    {RES_PULL_OFFSET_MOVED, "pull_offset_moved"},
    {RES_SUBSCRIPTION_PARSE_FAILED, "subscription_parse_failed"},
    {RES_SUBSCRIPTION_NOT_EXIST, "subscription_not_exist"},
    {RES_SUBSCRIPTION_NOT_LATEST, "subscription_not_latest"},
    {RES_SUBSCRIPTION_GROUP_NOT_EXIST, "subscription_group_not_exist"},
    {RES_INVALID_PARAMETER, "invalid_parameter"},
    {-1, "other"},
};

static const char *name_of(const struct code_name *names, int code)
{
    while (names->code >= 0 && names->code != code)
        names++;
    return names->name;
}

struct latency_labels latency_labels_of(int request_code, int response_code, bool has_waited)
{
    return (struct latency_labels){name_of(request_names, request_code),
                                   name_of(response_names, response_code), has_waited};
}
