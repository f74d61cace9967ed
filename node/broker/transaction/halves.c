/* The saved state is {"version": 1, "halves": [seven numbers for each, in the order of struct
 * half]}. */
#include "node/broker/transaction/halves.h"

#include "common/memory.h"
#include "common/pack.h"
#include "store/properties.h"
#include "store/read.h"

#define FORMAT_VERSION 1
#define SAVED_NUMBERS 7
/* A half pins the log, so its producer may put off the first check for a day at most. */
#define IMMUNE_MAX_SECONDS 86400
#define SCANNING_GROUP "CID_RMQ_SYS_TRANS"

static struct bytes key_of(const uint64_t *queue_offset)
{
    return (struct bytes){(const uint8_t *)queue_offset, sizeof *queue_offset};
}

struct half *halves_find(const struct halves *halves, uint64_t queue_offset)
{
    return table_get(&halves->by_queue_offset, key_of(&queue_offset));
}

static void drop(struct halves *halves, struct half *half)
{
    if (!half)
        return;
    if (halves->next_to_check == half)
        halves->next_to_check = TAILQ_NEXT(half, link);
    table_remove(&halves->by_queue_offset, key_of(&half->queue_offset));
    table_remove(&halves->by_queue_offset, key_of(&half->first_queue_offset));
    TAILQ_REMOVE(&halves->in_order, half, link);
    halves->count--;
    free(half);
}

static void drop_before(struct halves *halves, uint64_t queue_offset)
{
    struct half *half = TAILQ_FIRST(&halves->in_order);
    while (half && half->queue_offset < queue_offset) {
        struct half *next = TAILQ_NEXT(half, link);
        drop(halves, half);
        half = next;
    }
}

static void add(struct halves *halves, struct half value)
{
    drop(halves, halves_find(halves, value.first_queue_offset));
    struct half *half = NEW(struct half);
    *half = value;
    table_put(&halves->by_queue_offset, key_of(&half->queue_offset), half);
    table_put(&halves->by_queue_offset, key_of(&half->first_queue_offset), half);
    TAILQ_INSERT_TAIL(&halves->in_order, half, link);
    halves->count++;
}

static uint64_t end_of(const struct halves *halves, struct bytes topic)
{
    return queue_max_offset(store_find_queue(halves->journal->store, topic, 0));
}

static void apply_half(struct halves *halves, const struct record *record)
{
    struct bytes properties = record->properties;
    int64_t immune = properties_get_int(properties, BYTES("CHECK_IMMUNITY_TIME_IN_SECONDS"), -1);
    int64_t first = properties_get_int(properties, BYTES("TRAN_PREPARED_QUEUE_OFFSET"), -1);
    int64_t checks = properties_get_int(properties, BYTES("TRANSACTION_CHECK_TIMES"), 0);
    add(halves, (struct half){
                    .queue_offset = record->queue_offset,
                    .offset = record->offset,
                    .first_queue_offset = first >= 0 ? (uint64_t)first : record->queue_offset,
                    .decisions_before = end_of(halves, BYTES(DECISION_TOPIC)),
                    .store_ms = record->store_ms,
                    .immune_ms = immune < 0 ? -1 : MIN_OF(immune, IMMUNE_MAX_SECONDS) * 1000,
                    .checks = checks,
                });
}

static void apply(void *module, const struct record *record)
{
    struct halves *halves = module;
    if (bytes_equal(record->topic, BYTES(HALF_TOPIC))) {
        apply_half(halves, record);
    } else if (bytes_equal(record->topic, BYTES(DECISION_TOPIC))) {
        int64_t queue_offset = 0;
        for (struct bytes rest = record->body, number; bytes_split(&rest, ',', &number);)
            if (bytes_to_int(number, &queue_offset))
                drop(halves, halves_find(halves, (uint64_t)queue_offset));
    }
}

static void save(void *module, struct buffer *out)
{
    const struct halves *halves = module;
    pack_map(out, 2);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_text(out, BYTES("halves"));
    pack_array(out, halves->count * SAVED_NUMBERS);
    const struct half *half = NULL;
    TAILQ_FOREACH (half, &halves->in_order, link) {
        const int64_t numbers[SAVED_NUMBERS] = {(int64_t)half->queue_offset,
                                                (int64_t)half->offset,
                                                (int64_t)half->first_queue_offset,
                                                (int64_t)half->decisions_before,
                                                half->store_ms,
                                                half->immune_ms,
                                                half->checks};
        for (size_t i = 0; i < SAVED_NUMBERS; i++)
            pack_int(out, numbers[i]);
    }
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct halves *halves = module;
    halves_clear(halves);
    msgpack_unpacked unpacked;
    if (saved.size == 0)
        return true;
    if (!unpack_format(saved, FORMAT_VERSION, &unpacked, err))
        return error_context(err, "the saved transactions");
    const msgpack_object *all = packed_field(&unpacked.data, "halves");
    for (size_t at = 0; at + SAVED_NUMBERS <= packed_count(all); at += SAVED_NUMBERS) {
        int64_t n[SAVED_NUMBERS];
        for (size_t i = 0; i < SAVED_NUMBERS; i++)
            n[i] = packed_int(packed_item(all, at + i), 0);
        add(halves, (struct half){(uint64_t)n[0], (uint64_t)n[1], (uint64_t)n[2], (uint64_t)n[3],
                                  n[4], n[5], n[6]});
    }
    msgpack_unpacked_destroy(&unpacked);
    return true;
}

static uint64_t oldest_needed(void *module)
{
    const struct half *oldest = TAILQ_FIRST(&((struct halves *)module)->in_order);
    return oldest ? oldest->offset : UINT64_MAX;
}

static const struct store_part part = {.name = "transactions",
                                       .apply = apply,
                                       .save = save,
                                       .load = load,
                                       .oldest_needed = oldest_needed};

void halves_init(struct halves *halves, const struct journal *journal, struct offsets *offsets)
{
    *halves = (struct halves){.journal = journal, .offsets = offsets};
    TAILQ_INIT(&halves->in_order);
    store_add_part(journal->store, &part, halves);
}

void halves_clear(struct halves *halves)
{
    drop_before(halves, UINT64_MAX);
    table_clear(&halves->by_queue_offset, NULL);
}

void halves_share_progress(struct halves *halves)
{
    const struct position in_halves = {BYTES(HALF_TOPIC), BYTES(SCANNING_GROUP), 0};
    const struct position in_decisions = {BYTES(DECISION_TOPIC), BYTES(SCANNING_GROUP), 0};
    uint64_t end = end_of(halves, in_halves.topic);
    drop_before(halves, (uint64_t)MAX_OF(0, offsets_get(halves->offsets, in_halves)));
    if (end == 0 || !journal_is_master(halves->journal))
        return;
    const struct half *oldest = TAILQ_FIRST(&halves->in_order);
    offsets_commit(halves->offsets, in_halves, (int64_t)(oldest ? oldest->queue_offset : end));
    offsets_commit(
        halves->offsets, in_decisions,
        (int64_t)(oldest ? oldest->decisions_before : end_of(halves, in_decisions.topic)));
}
