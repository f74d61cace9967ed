/* node/grpc/property_names.h: the properties that stand for fields of a gRPC message, or that are
 * the broker's own. A sender cannot set them as its own, and a consumer is not shown them as such.
 */
#pragma once

#include "common/bytes.h"

enum system_property {
    PROPERTY_OF_USER,
    PROPERTY_HIDDEN,
    PROPERTY_MESSAGE_ID,
    PROPERTY_TAG,
    PROPERTY_KEYS,
    PROPERTY_BORN_HOST,
    PROPERTY_MESSAGE_GROUP,
    PROPERTY_TRACE_CONTEXT,
    PROPERTY_DELIVER_MS,
    PROPERTY_DELAY_LEVEL,
    PROPERTY_TRANSACTION,
    PROPERTY_IMMUNITY_SECONDS,
    PROPERTY_PRIORITY,
    PROPERTY_ORIGIN_TOPIC,
    SYSTEM_PROPERTY_COUNT
};

enum system_property system_property_named(struct bytes name);
/* For those after PROPERTY_HIDDEN. */
struct bytes system_property_name(enum system_property property);
