/* node/broker/reason.h: why an operation did not succeed. Each protocol has one table from these to
 * its own codes. Add a reason wherever some client must tell two causes apart. */
#pragma once

#include "common/error.h"

enum reason {
    /* What was asked is wrong, and asking again will not help. */
    REASON_BAD_ARGUMENT,
    REASON_BAD_TOPIC_NAME,
    REASON_BAD_GROUP_NAME,
    REASON_TOPIC_NAME_TOO_LONG,
    REASON_GROUP_NAME_TOO_LONG,
    REASON_BAD_MESSAGE,
    REASON_WRONG_MESSAGE_TYPE,
    REASON_MESSAGE_TOO_LARGE,
    REASON_PROPERTIES_TOO_LARGE,
    REASON_BAD_DELAY,
    REASON_BAD_FILTER,
    REASON_BAD_INVISIBLE_TIME,
    REASON_NOT_RECALLABLE,
    REASON_OTHER_TRANSACTION, /* The half at that place is not the one that the caller means. */

    REASON_NOT_AUTHORIZED, /* The account lacks the right. */
    REASON_FORBIDDEN,      /* A setting of the node, topic or group forbids it to everyone. */
    REASON_TURNED_OFF,     /* The feature is. */
    REASON_LIMIT_REACHED,  /* One that stays reached until an operator acts. */

    REASON_NO_SUCH_TOPIC,
    REASON_NO_SUCH_GROUP,
    REASON_NO_SUCH_RECORD,
    REASON_NO_SUCH_TRANSACTION,
    REASON_NO_OFFSET,
    REASON_NOT_SUBSCRIBED,
    REASON_SUBSCRIPTION_BEHIND, /* The client's heartbeat with it has not arrived yet. */
    REASON_STALE_HANDLE,
    REASON_STALE_OFFSET,
    REASON_CLIENT_UNREACHABLE,
    REASON_DAMAGED,

    /* Nothing was done. Another node, or a later try, may succeed. */
    REASON_NOT_MASTER,
    REASON_STOPPING,
    REASON_NOT_WRITABLE, /* The disk is full, or has failed. */
    REASON_OVERLOADED,
    REASON_OVER_QUOTA,
    REASON_ARCHIVE_UNAVAILABLE,
    REASON_POP_EMPTY,
    REASON_POP_LIMIT, /* Of waiting pops, or of a group's messages in flight. */

    /* The change was appended, and may or may not be kept. */
    REASON_IN_DOUBT,
    /* These three are for sends only, whose places are known all the same. */
    REASON_FLUSH_TIMEOUT,
    REASON_NO_SLAVE,
    REASON_SLAVE_TIMEOUT,
};

struct refusal {
    enum reason reason;
    struct error why; /* For the client's user to read. */
};

/* Returns false, so that a failing function can end with it. */
bool refuse(struct refusal *refusal, enum reason reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The end of an operation that has no result. refusal is NULL for success. */
typedef void (*done_callback)(void *arg, const struct refusal *refusal);
