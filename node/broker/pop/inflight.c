/* An in-flight message's key is "topic@group@queue@offset", and its value the five numbers of
 * struct inflight_message, big-endian. */
#include "node/broker/pop/inflight.h"

#include "common/memory.h"

#define INFLIGHT_NUMBERS 5
#define COMMIT_MS 100
/* Any group may fill this much. */
#define SHARED_INFLIGHT 500000
/* Past that, a group may hold half of what is left of this, or else one pop's worth. */
#define RESERVED_INFLIGHT 250000

struct inflight_index {
    struct table queues;       /* By position. */
    struct table group_counts; /* Each group's number of in-flight messages, unless that is 0. */
    size_t count;
};

struct inflight {
    const struct journal *journal;
    struct offsets *offsets;
    struct progress *progress;
    struct replicated_map *map;
    struct replicated_map *cursors;
    struct inflight_index index;
    struct table moved; /* The positions whose committed offset may have to follow. */
    struct timer *commit_timer;
};

struct inflight_message_key {
    struct position_key position;
    uint8_t rest[1 + DECIMAL_MAX_BYTES];
};

static struct bytes inflight_key(struct position position, uint64_t queue_offset,
                                 struct inflight_message_key *room)
{
    uint8_t *text = (uint8_t *)room;
    size_t size = position_key(position, &room->position).size;
    text[size++] = '@';
    size += format_decimal((char *)text + size, (int64_t)queue_offset);
    return (struct bytes){text, size};
}

static uint64_t offset_of(struct bytes digits)
{
    int64_t offset = 0;
    bytes_to_int(digits, &offset);
    return (uint64_t)offset;
}

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    int64_t n[INFLIGHT_NUMBERS] = {0};
    for (size_t i = 0; i < MIN_OF(INFLIGHT_NUMBERS, value.size / 8); i++)
        n[i] = (int64_t)load_be64(value.data + 8 * i);
    *(struct inflight_message *)parsed = (struct inflight_message){n[0], n[1], n[2], n[3], n[4]};
}

static void inflight_queue_free(void *inflight_queue)
{
    inflight_queue_clear(inflight_queue);
    free(inflight_queue);
}

static void clear_index(void *arg)
{
    struct inflight_index *index = arg;
    table_clear(&index->queues, inflight_queue_free);
    table_clear(&index->group_counts, free);
    index->count = 0;
}

static void recount(struct inflight_index *index, struct bytes group, size_t before, size_t after)
{
    size_t *count = table_get(&index->group_counts, group);
    if (!count)
        table_put(&index->group_counts, group, count = NEW(size_t));
    *count = *count + after - before;
    index->count = index->count + after - before;
    if (*count == 0)
        free(table_remove(&index->group_counts, group));
}

static void index_inflight(void *arg, struct bytes key, const void *popped)
{
    struct inflight_index *index = arg;
    const uint8_t *at = memrchr(key.data, '@', key.size);
    if (!at)
        return;
    struct bytes position = {key.data, (size_t)(at - key.data)};
    uint64_t offset = offset_of(bytes_after(key, position.size + 1));
    struct inflight_queue *inflight_queue = table_get(&index->queues, position);
    if (!inflight_queue)
        table_put(&index->queues, position, inflight_queue = NEW(struct inflight_queue));
    size_t before = inflight_queue_count(inflight_queue);
    if (popped)
        inflight_queue_put(inflight_queue, offset, popped);
    else
        inflight_queue_remove(inflight_queue, offset);
    if (inflight_queue_count(inflight_queue) != before)
        recount(index, position_of_key(position).group, before,
                inflight_queue_count(inflight_queue));
    if (inflight_queue_count(inflight_queue) == 0)
        inflight_queue_free(table_remove(&index->queues, position));
}

static void *index_of(void *module)
{
    return &((struct inflight *)module)->index;
}

static const struct map_index_kind index_kind = {sizeof(struct inflight_index), index_of,
                                                 index_inflight, clear_index};

static const struct replicated_map_kind inflight_kind = {
    .name = "pop_flights",
    .parsed_bytes = sizeof(struct inflight_message),
    .parse = parse,
    .index = &index_kind,
};

static const struct replicated_map_kind cursors_kind = {
    .name = "pop_cursors",
    .parsed_bytes = sizeof(struct committed),
    .parse = parse_committed,
};

static void note_moved(struct inflight *inflight, struct position position)
{
    struct position_key room;
    if (inflight->moved.count == 0)
        timer_once(inflight->commit_timer, COMMIT_MS);
    table_put(&inflight->moved, position_key(position, &room), inflight);
}

const struct inflight_message *inflight_find(const struct inflight *inflight,
                                             struct position position, uint64_t queue_offset)
{
    struct inflight_message_key room;
    return replicated_map_latest(inflight->map, inflight_key(position, queue_offset, &room));
}

void inflight_put(struct inflight *inflight, struct position position, uint64_t queue_offset,
                  struct inflight_message popped)
{
    const int64_t n[INFLIGHT_NUMBERS] = {popped.pop_ms, popped.visible_ms, popped.first_pop_ms,
                                         popped.deliveries, popped.attempt};
    uint8_t value[8 * INFLIGHT_NUMBERS];
    for (size_t i = 0; i < INFLIGHT_NUMBERS; i++)
        store_be64(value + 8 * i, (uint64_t)n[i]);
    struct inflight_message_key room;
    struct bytes key = inflight_key(position, queue_offset, &room);
    replicated_map_put(inflight->map, key, (struct bytes){value, sizeof value});
}

void inflight_remove(struct inflight *inflight, struct position position, uint64_t queue_offset)
{
    struct inflight_message_key room;
    replicated_map_remove(inflight->map, inflight_key(position, queue_offset, &room));
    note_moved(inflight, position);
}

uint64_t inflight_take_backs(const struct inflight *inflight)
{
    return replicated_map_take_backs(inflight->map);
}

int64_t inflight_cursor(const struct inflight *inflight, struct position position)
{
    struct position_key room;
    const struct committed *cursor =
        replicated_map_latest(inflight->cursors, position_key(position, &room));
    int64_t committed = offsets_get(inflight->offsets, position);
    return cursor ? MAX_OF(cursor->offset, committed) : committed;
}

void inflight_move_cursor(struct inflight *inflight, struct position position, uint64_t cursor)
{
    stage_committed(inflight->cursors, position, (int64_t)cursor);
    note_moved(inflight, position);
}

static struct inflight_queue *inflight_queue_of(const struct inflight *inflight,
                                                struct position position)
{
    struct position_key room;
    return table_get(&inflight->index.queues, position_key(position, &room));
}

const struct inflight_queue *inflight_in_queue(const struct inflight *inflight,
                                               struct position position)
{
    return inflight_queue_of(inflight, position);
}

void inflight_restart(struct inflight *inflight, struct position position, uint64_t cursor)
{
    for (const struct inflight_queue *inflight_queue;
         (inflight_queue = inflight_queue_of(inflight, position));)
        inflight_remove(inflight, position, inflight_queue_lowest(inflight_queue));
    offsets_commit(inflight->offsets, position, (int64_t)cursor);
    inflight_move_cursor(inflight, position, cursor);
}

void inflight_due(struct inflight *inflight, struct position position, int64_t now_ms,
                  int64_t attempt, struct due_inflight *due)
{
    struct inflight_queue *inflight_queue = inflight_queue_of(inflight, position);
    if (inflight_queue)
        inflight_queue_due(inflight_queue, now_ms, attempt, due);
    else
        *due = (struct due_inflight){.next_visible_ms = INT64_MAX};
}

static void commit_position(struct inflight *inflight, struct position position)
{
    int64_t oldest = inflight_cursor(inflight, position);
    const struct inflight_queue *inflight_queue = inflight_queue_of(inflight, position);
    if (inflight_queue)
        oldest = MIN_OF(oldest, (int64_t)inflight_queue_lowest(inflight_queue));
    if (oldest > offsets_get(inflight->offsets, position))
        progress_commit(inflight->progress, position, oldest);
}

void inflight_note_progress(struct inflight *inflight)
{
    if (journal_is_master(inflight->journal))
        TABLE_FOREACH (at, &inflight->moved)
            commit_position(inflight, position_of_key(at.key));
    table_clear(&inflight->moved, NULL);
}

static void commit_moved(void *inflight)
{
    inflight_note_progress(inflight);
}

struct inflight *inflight_new(const struct journal *journal, struct offsets *offsets,
                              struct progress *progress)
{
    struct inflight *inflight = NEW(struct inflight);
    inflight->journal = journal;
    inflight->offsets = offsets;
    inflight->progress = progress;
    inflight->map = replicated_map_new(journal, &inflight_kind, inflight);
    inflight->cursors = replicated_map_new(journal, &cursors_kind, inflight);
    inflight->commit_timer = timer_new(journal->loop, commit_moved, inflight);
    /* In this order, a log that is cut between the two repeats messages rather than skip them. */
    progress_add_replicated_map(progress, inflight->map);
    progress_add_replicated_map(progress, inflight->cursors);
    return inflight;
}

void inflight_free(struct inflight *inflight)
{
    timer_free(inflight->commit_timer);
    replicated_map_free(inflight->map);
    replicated_map_free(inflight->cursors);
    clear_index(&inflight->index);
    table_clear(&inflight->moved, NULL);
    free(inflight);
}

bool inflight_have_room(const struct inflight *inflight, struct bytes group)
{
    const size_t *own = table_get(&inflight->index.group_counts, group);
    return inflight->index.count < SHARED_INFLIGHT || !own || *own < DUE_MAX ||
           inflight->index.count + 2 * *own < SHARED_INFLIGHT + RESERVED_INFLIGHT;
}
