/* store/queue/entry.h: a consume queue entry, as files and memory hold it. */
#pragma once

#include "store/delay_levels.h"
#include "store/properties.h"
#include "store/read.h"

#define ENTRY_BYTES 20

static inline struct queue_entry entry_load(const uint8_t *at)
{
    return (struct queue_entry){load_be64(at), load_be32(at + 8), (int64_t)load_be64(at + 12)};
}

static inline void entry_store(uint8_t *at, struct queue_entry entry)
{
    store_be64(at, entry.offset);
    store_be32(at + 8, entry.size);
    store_be64(at + 12, (uint64_t)entry.tags_code);
}

/* Padding is before everything. An entry that was never written is before nothing. */
static inline bool entry_is_before(struct queue_entry entry, uint64_t log_offset)
{
    return entry.size > 0 &&
           (entry.offset < log_offset || (entry.offset == 0 && entry_is_filler(entry)));
}

static inline struct queue_entry entry_of(const struct record *record,
                                          const struct delay_levels *levels)
{
    struct queue_entry entry = {record->offset, record->size, 0};
    if (bytes_equal(record->topic, BYTES(SCHEDULE_TOPIC))) {
        int64_t level = properties_get_int(record->properties, BYTES("DELAY"), 0);
        if (level > 0) {
            entry.tags_code =
                (int64_t)((uint64_t)record->store_ms + (uint64_t)delay_of_level(levels, level));
            return entry;
        }
    }
    entry.tags_code = java_hash(properties_get(record->properties, BYTES("TAGS")));
    return entry;
}
