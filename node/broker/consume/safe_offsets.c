#include "node/broker/consume/safe_offsets.h"

#include "node/broker/consume/weaken.h"

/* Finds the highest safe offset up to this one. */
static enum offset_verdict check_offset(const struct rewind_sources *uses, struct position position,
                                        uint64_t from, uint64_t offset, uint64_t *safe,
                                        struct read_miss *miss)
{
    struct queue *queue = queue_at(uses->journal, position);
    uint64_t low = queue_min_offset(queue);
    uint64_t max = queue_max_offset(queue);
    int64_t committed = offsets_get(uses->offsets, position);
    if (committed != NO_OFFSET && (uint64_t)committed <= max)
        low = MAX_OF(low, (uint64_t)committed);
    if (offset <= low || from == NO_REUSE)
        return OFFSET_GOOD;
    if (!reuse_find_first(uses->journal->store, queue, from, low, MIN_OF(offset, max), safe, miss))
        return OFFSET_COLD;
    return offset <= *safe ? OFFSET_GOOD : OFFSET_STALE;
}

/* A group knows of the reuses before the last record that it has committed. False for READ_COLD. */
static bool find_uncommitted(const struct rewind_sources *uses, struct position position,
                             uint64_t committed, uint64_t *from, struct read_miss *miss)
{
    struct queue *queue = queue_at(uses->journal, position);
    struct queue_entry last;
    size_t count = 0;
    enum read_status status = READ_GONE;
    if (committed > queue_min_offset(queue) && committed <= queue_max_offset(queue))
        status =
            store_read_entries(uses->journal->store, queue, committed - 1, &last, 1, &count, miss);
    uint64_t log_end = status == READ_OK && count ? last.offset + 1 : 0;
    *from = reuse_noted_since(uses->reuses, position.topic, log_end);
    return status != READ_COLD;
}

/* What we knew of a consumer may have gone with lost records, or its commits with the topic. */
static uint64_t missed_by_unknown(const struct rewind_sources *uses, struct reader_name name,
                                  bool is_push)
{
    const struct reuses *reuses = uses->reuses;
    struct reuse deletion = reuse_of_topic(reuses, name.position.topic);
    uint64_t from = CONSUME_WEAKENED(WEAK_TRUST_NEWCOMERS) ? NO_REUSE : reuse_in_log(reuses, true);
    bool may_have_read = is_push || (known_readers_are_crowded(uses->readers) &&
                                     deletion.from >= store_ends(uses->journal->store).first);
    return may_have_read && deletion.id ? MIN_OF(from, deletion.from) : from;
}

/* Finds the first reuse that the holder of this offset may have missed. False for READ_COLD. */
static bool find_missed(const struct rewind_sources *uses, struct reader_name name, bool is_push,
                        uint64_t offset, uint64_t *from, struct read_miss *miss)
{
    struct position position = name.position;
    const struct known_reader *known =
        CONSUME_WEAKENED(WEAK_FORGET_READERS) ? NULL : known_readers_find(uses->readers, name);
    int64_t committed = offsets_get(uses->offsets, position);
    *from = NO_REUSE;
    if (known) {
        *from = reuse_noted_since(uses->reuses, position.topic, known->cleared_at);
        if (known->stale_offset == offset && !CONSUME_WEAKENED(WEAK_FORGET_STALE_OFFSET))
            *from = MIN_OF(*from, known->stale_from);
        if (!is_push || committed == NO_OFFSET || *from == NO_REUSE)
            return true;
    }
    /* A broadcasting group may have an offset too, from a reset. */
    if (known_readers_await_heartbeat(uses->readers, name) ||
        (is_push && CONSUME_WEAKENED(WEAK_TRUST_LATE_PUSHERS)))
        return true;
    if (is_push && committed != NO_OFFSET)
        return offset <= (uint64_t)committed ||
               find_uncommitted(uses, position, (uint64_t)committed, from, miss);
    *from = missed_by_unknown(uses, name, is_push);
    return true;
}

enum offset_verdict check_held_offset(const struct rewind_sources *uses, struct reader_name name,
                                      bool is_push, uint64_t offset, uint64_t *from, uint64_t *safe,
                                      struct read_miss *miss)
{
    uint64_t missed = NO_REUSE;
    if (!find_missed(uses, name, is_push, offset, &missed, miss))
        return OFFSET_COLD;
    *from = MIN_OF(*from, missed);
    return check_offset(uses, name.position, *from, offset, safe, miss);
}

static bool is_stranger(const struct rewind_sources *uses, struct reader_name name)
{
    return !known_readers_vouch_for(uses->readers, name) &&
           !(name.kind == READER_OF_PUSH_GROUP &&
             offsets_get(uses->offsets, name.position) != NO_OFFSET) &&
           !CONSUME_WEAKENED(WEAK_TRUST_AFTER_STARTS);
}

enum offset_verdict check_strangers_offset(const struct rewind_sources *uses,
                                           struct reader_name name, uint64_t offset, uint64_t *safe,
                                           struct read_miss *miss)
{
    uint64_t from = is_stranger(uses, name) ? reuse_in_log(uses->reuses, false) : NO_REUSE;
    return check_offset(uses, name.position, from, offset, safe, miss);
}

bool strangers_are_doubted(const struct rewind_sources *uses, struct bytes topic)
{
    return reuse_in_log(uses->reuses, false) != NO_REUSE || reuse_of_topic(uses->reuses, topic).id;
}
