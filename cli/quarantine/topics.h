/* cli/quarantine/topics.h: what became of the topics of one cut, by the cut's own records and by
 * the store that went on without them. All of it waits for the disk. */
#pragma once

#include "common/table.h"
#include "store/offline/inspect.h"

struct cut_topics {
    struct table by_name;
    uint64_t start; /* The log offset of the cut's first record. */
};

/* The caller zeroes it first, and ends with cut_topics_free, after a failure too. */
bool cut_topics_read(struct cut_topics *topics, const struct stopped_store *store,
                     const char *folder, struct error *err);
void cut_topics_free(struct cut_topics *topics);
/* Whether it was deleted after the cut's record at that offset, within the cut or since. */
bool cut_topic_was_deleted(const struct cut_topics *topics, struct bytes name, uint64_t offset);
/* Whether a purge or the topic's own retention took this record of the cut, or has reached its
 * place since. A parked message is in no queue of its topic, so neither takes it. */
bool cut_message_was_purged(const struct cut_topics *topics, const struct record *stored);
/* The TopicConfig that the cut gave it last, or NO_BYTES. */
struct bytes cut_topic_config(const struct cut_topics *topics, struct bytes name);
/* Whether only the cut defines it, so that the cluster may lack it without a deletion. */
bool cut_topic_is_new(const struct cut_topics *topics, struct bytes name);
