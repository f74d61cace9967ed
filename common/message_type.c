#include "common/message_type.h"

static const char *const names[] = {"MIXED",       "NORMAL", "FIFO",    "DELAY",
                                    "TRANSACTION", "LITE",   "PRIORITY"};

const char *message_type_name(enum message_type type)
{
    return names[type];
}

bool message_type_parse(struct bytes name, enum message_type *type)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (bytes_equal(name, bytes_of(names[i]))) {
            *type = (enum message_type)i;
            return true;
        }
    }
    /* Apache's tools set this one for a topic without a type. */
    *type = MESSAGE_MIXED;
    return bytes_equal(name, BYTES("UNSPECIFIED"));
}

enum message_type message_type_of_topic(struct bytes attribute)
{
    enum message_type type;
    return message_type_parse(attribute, &type) && type != MESSAGE_LITE ? type : MESSAGE_MIXED;
}

bool topic_type_accepts(enum message_type topic, enum message_type message)
{
    if (topic == MESSAGE_MIXED)
        return message >= MESSAGE_NORMAL && message <= MESSAGE_TRANSACTION;
    return message == topic;
}
