/* cli/restore/definition.h: what a store knew of a topic besides its messages: its configuration,
 * and how far consumer groups had read it. */
#pragma once

#include "store/offline/topic_past.h"

struct topic_definition {
    struct buffer config; /* A TopicConfig document. Empty if unknown. */
    /* From a position's key to its offset as text, in the topic and in the retry topics. */
    struct table offsets;
};

struct topic_definitions {
    struct bytes topic;
    struct topic_definition current;
    struct topic_definition when_deleted;
    uint64_t noted_end;    /* In the log. */
    uint64_t deletion_end; /* Of the record that deleted it last. */
};

/* Has them follow topic_past_find, which comes next. */
void topic_definitions_follow(struct topic_definitions *definitions, struct topic_past *past);
void topic_definitions_free(struct topic_definitions *definitions);
