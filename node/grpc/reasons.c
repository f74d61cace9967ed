/* The broker's reasons, as the codes that the SDKs know. */
#include "node/grpc/handlers.h"

enum status_code status_of_reason(enum reason reason)
{
    switch (reason) {
    case REASON_BAD_ARGUMENT:
    case REASON_BAD_MESSAGE:
    case REASON_NOT_RECALLABLE:
    case REASON_NOT_SUBSCRIBED:
    case REASON_SUBSCRIPTION_BEHIND:
    case REASON_STALE_OFFSET:
        return CODE_BAD_REQUEST;
    case REASON_BAD_TOPIC_NAME:
    case REASON_TOPIC_NAME_TOO_LONG:
        return CODE_ILLEGAL_TOPIC;
    case REASON_BAD_GROUP_NAME:
    case REASON_GROUP_NAME_TOO_LONG:
        return CODE_ILLEGAL_GROUP;
    case REASON_WRONG_MESSAGE_TYPE:
        return CODE_WRONG_MESSAGE_TYPE;
    case REASON_MESSAGE_TOO_LARGE:
        return CODE_BODY_TOO_LARGE;
    case REASON_PROPERTIES_TOO_LARGE:
        return CODE_PROPERTIES_TOO_LARGE;
    case REASON_BAD_DELAY:
        return CODE_ILLEGAL_DELIVERY_TIME;
    case REASON_BAD_FILTER:
        return CODE_ILLEGAL_FILTER;
    case REASON_BAD_INVISIBLE_TIME:
        return CODE_ILLEGAL_INVISIBLE_TIME;
    case REASON_OTHER_TRANSACTION:
    case REASON_NO_SUCH_TRANSACTION:
        return CODE_INVALID_TRANSACTION_ID;
    case REASON_NOT_AUTHORIZED:
    case REASON_FORBIDDEN:
    case REASON_TURNED_OFF:
    case REASON_LIMIT_REACHED:
        return CODE_FORBIDDEN;
    case REASON_NO_SUCH_TOPIC:
        return CODE_TOPIC_NOT_FOUND;
    case REASON_NO_SUCH_GROUP:
        return CODE_GROUP_NOT_FOUND;
    case REASON_NO_SUCH_RECORD:
    case REASON_NO_OFFSET:
        return CODE_NOT_FOUND;
    /* Push consumers repeat an ack for ever after any other code. */
    case REASON_STALE_HANDLE:
        return CODE_INVALID_RECEIPT_HANDLE;
    case REASON_POP_EMPTY:
        return CODE_MESSAGE_NOT_FOUND;
    case REASON_OVERLOADED:
    case REASON_OVER_QUOTA:
    case REASON_POP_LIMIT:
        return CODE_TOO_MANY_REQUESTS;
    case REASON_NOT_MASTER:
    case REASON_STOPPING:
    case REASON_IN_DOUBT:
    case REASON_NO_SLAVE:
        return CODE_HA_NOT_AVAILABLE;
    case REASON_FLUSH_TIMEOUT:
        return CODE_MASTER_PERSISTENCE_TIMEOUT;
    case REASON_SLAVE_TIMEOUT:
        return CODE_SLAVE_PERSISTENCE_TIMEOUT;
    case REASON_CLIENT_UNREACHABLE:
    case REASON_DAMAGED:
    case REASON_ARCHIVE_UNAVAILABLE:
    case REASON_NOT_WRITABLE:
        break;
    }
    return CODE_INTERNAL_ERROR;
}
