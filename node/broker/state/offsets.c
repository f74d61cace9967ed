#include "node/broker/state/offsets.h"

#include "common/memory.h"

#define GATHER_MS 100
#define GATHERED_MAX 4096

struct offsets {
    const struct journal *journal;
    struct replicated_map *map;
    struct timer *flush_timer;
    bool flush_due;
};

void parse_committed(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    struct committed *committed = parsed;
    if (!bytes_to_int(value, &committed->offset))
        committed->offset = NO_OFFSET;
}

void stage_committed(struct replicated_map *map, struct position position, int64_t offset)
{
    struct position_key room;
    char digits[DECIMAL_MAX_BYTES];
    struct bytes value = {(uint8_t *)digits, format_decimal(digits, offset)};
    replicated_map_put(map, position_key(position, &room), value);
}

static const struct replicated_map_kind offsets_kind = {
    .name = "offsets",
    .parsed_bytes = sizeof(struct committed),
    .parse = parse_committed,
    .retries = true,
};

static void flush_gathered(void *arg)
{
    struct offsets *offsets = arg;
    struct refusal refusal;
    offsets->flush_due =
        journal_is_master(offsets->journal) && !replicated_map_flush(offsets->map, &refusal);
    if (offsets->flush_due)
        timer_once(offsets->flush_timer, GATHER_MS);
}

struct offsets *offsets_new(const struct journal *journal)
{
    struct offsets *offsets = NEW(struct offsets);
    offsets->journal = journal;
    offsets->map = replicated_map_new(journal, &offsets_kind, offsets);
    offsets->flush_timer = timer_new(journal->loop, flush_gathered, offsets);
    return offsets;
}

void offsets_free(struct offsets *offsets)
{
    timer_free(offsets->flush_timer);
    replicated_map_free(offsets->map);
    free(offsets);
}

struct replicated_map *offsets_replicated_map(const struct offsets *offsets)
{
    return offsets->map;
}

int64_t offsets_get(const struct offsets *offsets, struct position position)
{
    struct position_key room;
    const struct committed *found =
        replicated_map_latest(offsets->map, position_key(position, &room));
    return found ? found->offset : NO_OFFSET;
}

void offsets_commit(struct offsets *offsets, struct position position, int64_t offset)
{
    if (offsets_get(offsets, position) == offset)
        return;
    stage_committed(offsets->map, position, offset);
    if (replicated_map_staged_count(offsets->map) == GATHERED_MAX)
        timer_once(offsets->flush_timer, 0);
    else if (!offsets->flush_due)
        timer_once(offsets->flush_timer, GATHER_MS);
    offsets->flush_due = true;
}
