/* common/message_type.h: the kinds of message, and the topic attribute that limits a topic to one.
 */
#pragma once

#include "common/bytes.h"

#define MESSAGE_TYPE_ATTRIBUTE "message.type"

/* The numbers are those of gRPC. */
enum message_type {
    MESSAGE_MIXED, /* For a topic: the next four. */
    MESSAGE_NORMAL,
    MESSAGE_FIFO,
    MESSAGE_DELAY,
    MESSAGE_TRANSACTION,
    MESSAGE_LITE,
    MESSAGE_PRIORITY,
};

const char *message_type_name(enum message_type type);
/* False for a text that names none. */
bool message_type_parse(struct bytes name, enum message_type *type);
/* For a stored attribute, which may be absent, or date from before it was checked. */
enum message_type message_type_of_topic(struct bytes attribute);
bool topic_type_accepts(enum message_type topic, enum message_type message);
