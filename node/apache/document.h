/* node/apache/document.h: one of the files in config/ where Apache's broker keeps its state, and
 * which its slaves poll. Each kind translates between the file and one module of the broker. */
#pragma once

#include "node/broker/delay/timer/progress.h"
#include "node/broker/modules.h"
#include "store/delay_levels.h"

/* What one writing of Apache's file holds. A zeroed one is none. */
struct apache_state {
    int64_t fingerprint;
    /* One of these, by kind. */
    struct sorted_map entries;
    uint64_t levels[DELAY_LEVELS_MAX];
    struct timer_progress timers;
};

struct apache_document {
    const struct document_kind *kind;
    const struct broker *broker;
    struct replicated_map *map; /* NULL for the progress of delays. */
};

struct document_kind {
    const char *file;
    const char *table; /* The member that holds the state. NULL where the file is not JSON. */
    /* Apache's file gives way to the first new record of this topic. With NULL, it gives way on a
     * slave to any record of one of our masters. */
    const char *progress_topic;
    /* Fills a zeroed state from that member. On any thread. */
    void (*parse)(const struct apache_document *document, const struct json *table,
                  struct apache_state *state);
    /* Hands the state to the module, which serves it and appends it as master. None drops it. */
    void (*seed)(const struct apache_document *document, struct apache_state *state);
    /* The fingerprint of what the applied log has taken over last, or 0. */
    int64_t (*seed_id)(const struct apache_document *document);
    /* The state now, for our own file or for an answer. NULL where there is nothing to say. */
    struct content *(*write)(const struct apache_document *document, bool is_file);
};

extern const struct document_kind topics_document, groups_document, offsets_document,
    modes_document, levels_document, timers_document;

/* For a replicated map's document: adds our own last file to the map. Waits for the disk. */
void document_restore(const struct apache_document *document);
