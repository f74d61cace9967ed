#include "common/table.h"

#include <stdatomic.h>

#include "common/error.h"
#include "common/memory.h"
#include "common/random.h"

#define FIRST_CAPACITY 8
#define MOVED_AT_ONCE 16384
#define SLOTS_MOVED_A_PUT 32
#define SLOTS_CLEARED_A_PUT 64
#define CACHED_ENTRIES 256
#define SLOTS_READ_AHEAD 32

/* Open addressing with linear probing. A slot with no value is free if its hash is 0, and
 * otherwise marks a removed entry, which a search must step over. */
struct table_slot {
    uint64_t hash;
    void *value;
    char *key;
    size_t key_size;
};

/* A large table first clears its new slots in order, a few at a time. Were they in use by then,
 * each key would land on a page of its own, and a burst of keys would be a burst of page faults. */
struct table_move {
    struct table to;   /* Has slots only while they are being cleared. */
    struct table from; /* Its entries count in the new table's count too. */
    size_t next_slot;
};

/* Secret, so that clients cannot choose names that collide. */
static uint64_t seeds[3];

__attribute__((constructor)) static void choose_seeds(void)
{
    for (size_t i = 0; i < COUNT_OF(seeds); i++)
        seeds[i] = random_id() << 1 | 1;
}

static inline uint64_t fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t load_word(const uint8_t *at, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, at, size);
    return word;
}

static inline uint64_t hash_of(struct bytes key)
{
    const uint8_t *at = key.data;
    size_t left = key.size;
    uint64_t state = seeds[0];
    for (; left > 16; at += 16, left -= 16)
        state = fold(load_word(at, 8) ^ seeds[1], load_word(at + 8, 8) ^ state);

    /* Two loads that may overlap cover the tail. */
    uint64_t head = 0;
    uint64_t tail = 0;
    if (left >= 8) {
        head = load_word(at, 8);
        tail = load_word(at + left - 8, 8);
    } else if (left >= 4) {
        head = load_word(at, 4);
        tail = load_word(at + left - 4, 4);
    } else if (left > 0) {
        head = (uint64_t)at[0] << 16 | (uint64_t)at[left / 2] << 8 | at[left - 1];
    }
    state = fold(head ^ seeds[1], tail ^ state);
    return fold(state ^ key.size, seeds[2]) | UINT64_C(1) << 63;
}

static inline struct bytes key_of(const struct table_slot *slot)
{
    return (struct bytes){(const uint8_t *)slot->key, slot->key_size};
}

/* Each table scatters the hashes in its own way. Otherwise keys that are copied in one table's
 * order would pile up in one stretch of another, and the copy would take quadratic time. */
static inline size_t home_of(const struct table *table, uint64_t hash)
{
    return fold(hash, table->salt) & (table->capacity - 1);
}

static uint64_t new_salt(void)
{
    static atomic_uint_fast64_t count;
    uint64_t number = atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
    return fold(fold(number ^ seeds[0], seeds[1]), seeds[2]) | 1;
}

static inline struct table_slot *probe(const struct table *table, struct bytes key, uint64_t hash)
{
    if (table->count == 0)
        return NULL;
    size_t mask = table->capacity - 1;
    for (size_t i = home_of(table, hash); table->slots[i].hash; i = (i + 1) & mask) {
        struct table_slot *slot = &table->slots[i];
        if (slot->hash != hash || !slot->value)
            continue;
        /* In a large table the key and the value both miss the cache, so fetch them together. */
        __builtin_prefetch(slot->value);
        if (bytes_equal(key_of(slot), key))
            return slot;
    }
    return NULL;
}

static inline struct table_slot *find(const struct table *table, struct bytes key, uint64_t hash)
{
    struct table_slot *slot = probe(table, key, hash);
    return slot || !table->move ? slot : probe(&table->move->from, key, hash);
}

static void place(struct table *table, struct table_slot entry)
{
    size_t mask = table->capacity - 1;
    size_t i = home_of(table, entry.hash);
    while (table->slots[i].value)
        i = (i + 1) & mask;
    table->used += table->slots[i].hash == 0;
    table->slots[i] = entry;
}

static void move_slots(struct table *table, size_t count)
{
    struct table_move *move = table->move;
    for (; count > 0 && move->next_slot < move->from.capacity; count--) {
        struct table_slot *slot = &move->from.slots[move->next_slot++];
        if (!slot->value)
            continue;
        place(table, *slot);
        *slot = (struct table_slot){.hash = slot->hash};
    }
    if (move->next_slot < move->from.capacity)
        return;
    free(move->from.slots);
    free(move);
    table->move = NULL;
}

static void clear_slots(struct table *table, size_t count)
{
    struct table_move *move = table->move;
    count = MIN_OF(count, move->to.capacity - move->next_slot);
    memset(move->to.slots + move->next_slot, 0, count * sizeof *table->slots);
    move->next_slot += count;
    if (move->next_slot < move->to.capacity)
        return;
    struct table to = move->to;
    to.count = table->count;
    to.move = move;
    table->move = NULL;
    *move = (struct table_move){.from = *table};
    *table = to;
}

static void rebuild(struct table *table)
{
    size_t capacity = FIRST_CAPACITY;
    while (capacity < table->count * 2)
        capacity *= 2;
    /* With the same salt a move fills the new slots in order, which the cache likes. Slots that are
     * no more than before need a new one: what a walk has not removed yet lies in one stretch, and
     * would pile up there. */
    bool keeps_salt = table->count > MOVED_AT_ONCE && capacity > table->capacity;
    table->move = NEW(struct table_move);
    table->move->to = (struct table){.slots = reallocate(NULL, capacity, sizeof *table->slots),
                                     .capacity = capacity,
                                     .salt = keeps_salt ? table->salt : new_salt()};
    if (table->count > MOVED_AT_ONCE)
        return;
    clear_slots(table, SIZE_MAX);
    move_slots(table, SIZE_MAX);
}

/* Clearing ends long before the old slots fill, and a move long before the new ones do, also where
 * they are fewer than the old ones. */
static void make_room(struct table *table)
{
    if (table->move && table->move->to.slots)
        clear_slots(table, SLOTS_CLEARED_A_PUT);
    else if (table->move)
        move_slots(table, SLOTS_MOVED_A_PUT * (1 + table->move->from.capacity / table->capacity));
    else if (table->used >= table->capacity / 4 * 3)
        rebuild(table);
}

void *table_get(const struct table *table, struct bytes key)
{
    const struct table_slot *slot = find(table, key, hash_of(key));
    return slot ? slot->value : NULL;
}

/* No branch depends on a slot, so the processor runs on while they load. */
void table_prefetch(const struct table *table, struct bytes key)
{
    if (table->count <= CACHED_ENTRIES)
        return;
    size_t mask = table->capacity - 1;
    uint64_t hash = hash_of(key);
    size_t home = home_of(table, hash);
    const struct table_slot *slot =
        &table->slots[(home + (table->slots[home].hash != hash)) & mask];
    __builtin_prefetch(slot->key);
    __builtin_prefetch(slot->value);
    __builtin_prefetch((const void *)((uintptr_t)slot->value + CACHE_LINE_BYTES));
}

void *table_put(struct table *table, struct bytes key, void *value)
{
    INVARIANT(value);
    uint64_t hash = hash_of(key);
    struct table_slot *slot = find(table, key, hash);
    if (slot) {
        void *replaced = slot->value;
        slot->value = value;
        return replaced;
    }
    make_room(table);
    table->count++;
    place(table, (struct table_slot){hash, value, bytes_duplicate(key), key.size});
    return NULL;
}

void *table_remove(struct table *table, struct bytes key)
{
    struct table_slot *slot = find(table, key, hash_of(key));
    if (!slot)
        return NULL;
    void *removed = slot->value;
    free(slot->key);
    *slot = (struct table_slot){.hash = slot->hash};
    table->count--;
    return removed;
}

void table_clear(struct table *table, void (*free_value)(void *value))
{
    struct table old = *table;
    *table = (struct table){0};
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].value && free_value)
            free_value(old.slots[i].value);
        free(old.slots[i].key);
    }
    free(old.slots);
    if (old.move) {
        table_clear(&old.move->from, free_value);
        free(old.move->to.slots);
    }
    free(old.move);
}

bool table_next(const struct table *table, struct table_cursor *cursor)
{
    size_t end = table->capacity + (table->move ? table->move->from.capacity : 0);
    while (cursor->position < end) {
        size_t at = cursor->position++;
        if (at + SLOTS_READ_AHEAD < table->capacity)
            __builtin_prefetch(table->slots[at + SLOTS_READ_AHEAD].key);
        const struct table_slot *slot = at < table->capacity
                                            ? &table->slots[at]
                                            : &table->move->from.slots[at - table->capacity];
        if (slot->value) {
            cursor->key = key_of(slot);
            cursor->value = slot->value;
            return true;
        }
    }
    return false;
}
