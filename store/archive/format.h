/* store/archive/format.h: the inside of an object, for the files of store/archive/ and their tests.
 * An object is a run of blocks and a footer. The first blocks hold records. The others are the
 * pages of one index, whose rows are sorted by key. docs/internals/archive.md has the layout. */
#pragma once

#include "store/archive/blocks.h"
#include "store/archive/object.h"

#define OBJECT_MAGIC "GANTRYAR"
#define OBJECT_MAGIC_BYTES 8
#define OBJECT_VERSION 1
/* The footer's size, its CRC, and the magic again. */
#define OBJECT_TRAILER_BYTES 16
/* Queues share a block, so that small ones compress well and cost no request of their own. */
#define BLOCK_BYTES ((size_t)256 << 10)
/* A block's decoded size and its CRC. */
#define BLOCK_HEAD_BYTES 8
#define ROW_HEAD_BYTES 3
/* Rows name a record by its distance from the stretch's start, in 32 bits. */
#define STRETCH_MAX_BYTES (UINT64_C(1) << 31)

/* The first byte of a row's key. */
enum row_kind {
    ROW_RECORD = 'I',   /* distance -> block */
    ROW_KEY = 'K',      /* hash, distance -> block */
    ROW_POSITION = 'P', /* queue -> the end of its history after this stretch */
    ROW_PIECE = 'Q',    /* queue, distance -> the rest of a struct object_piece */
};
#define PIECE_VALUE_BYTES 40

/* A queue's name as keys hold it: the topic's length, the topic and the id. No name starts with
 * another. */
#define QUEUE_NAME_MAX_BYTES (1 + RETRY_TOPIC_MAX_BYTES + 4)
#define ROW_KEY_MAX_BYTES (1 + QUEUE_NAME_MAX_BYTES + 8)

struct row_key {
    size_t size;
    uint8_t data[ROW_KEY_MAX_BYTES];
};

static inline struct bytes row_key_bytes(const struct row_key *key)
{
    return (struct bytes){key->data, key->size};
}

static inline void row_key_start(struct row_key *key, enum row_kind kind)
{
    key->data[0] = (uint8_t)kind;
    key->size = 1;
}

static inline void row_key_add(struct row_key *key, struct bytes bytes)
{
    INVARIANT(bytes.size <= sizeof key->data - key->size);
    if (bytes.size > 0)
        memcpy(key->data + key->size, bytes.data, bytes.size);
    key->size += bytes.size;
}

static inline void row_key_add_number(struct row_key *key, uint32_t number)
{
    store_be32(key->data + key->size, number);
    key->size += 4;
}

static inline void row_key_add_topic(struct row_key *key, struct bytes topic)
{
    topic.size = MIN_OF(topic.size, RETRY_TOPIC_MAX_BYTES);
    key->data[key->size++] = (uint8_t)topic.size;
    row_key_add(key, topic);
}

/* The name lies in *key. */
static inline struct bytes queue_name(struct row_key *key, struct bytes topic, int32_t queue_id)
{
    key->size = 0;
    row_key_add_topic(key, topic);
    row_key_add_number(key, (uint32_t)queue_id);
    return row_key_bytes(key);
}

/* Takes a name off *rest. */
bool queue_name_take(struct bytes *rest, struct bytes *name);

static inline struct bytes queue_name_topic(struct bytes name)
{
    return (struct bytes){name.data + 1, name.size - 5};
}

static inline int32_t queue_name_id(struct bytes name)
{
    return (int32_t)load_be32(name.data + name.size - 4);
}

int row_key_compare(struct bytes a, struct bytes b);
int object_id_compare(const struct object_id *a, const struct object_id *b);
uint32_t object_key_hash(struct bytes topic, struct bytes key);
/* Covers the block's place too, so that a block from elsewhere does not pass. */
uint32_t block_checksum(const struct object_id *id, uint32_t number, uint32_t decoded_size,
                        struct bytes frame);

/* As object_open. The footer, pages and single blocks then go through the cache. */
struct object *object_open_cached(struct archive_backend *backend, const struct object_id *id,
                                  struct block_cache *cache, struct error *err);
/* Says what is wrong with the object. Returns false, with CAUSE_DAMAGED. */
bool object_damaged(const struct object *object, const char *what, struct error *err);
uint32_t object_data_blocks(const struct object *object);
bool object_check_start(struct object *object, struct error *err);
/* Takes the block's reference, even if it fails. */
typedef bool (*block_visitor)(void *arg, struct archive_block *block, struct error *err);
/* Reads blocks that lie side by side, with one request. Each is visited as soon as it is decoded,
 * while the processor still has it cached. */
bool object_each_block(struct object *object, uint32_t first, uint32_t count, block_visitor visit,
                       void *arg, struct error *err);
/* The same for all at once. The caller releases each. */
bool object_read_blocks(struct object *object, uint32_t first, uint32_t count,
                        struct archive_block **out, struct error *err);

enum row_verdict {
    ROW_GO_ON,
    ROW_STOP,
    ROW_FAILED, /* With err set. */
};
typedef enum row_verdict (*row_visitor)(void *arg, struct bytes key, struct bytes value,
                                        struct error *err);
/* Visits the rows whose keys start with prefix, in order. */
bool object_each_row(struct object *object, struct bytes prefix, row_visitor visit, void *arg,
                     struct error *err);
bool object_decode_piece(const struct object *object, struct bytes key, struct bytes value,
                         struct object_piece *piece, struct error *err);
/* Visits a piece's records, and checks that they are those that it describes. */
bool object_walk_piece(const struct object *object, const struct object_piece *piece,
                       const struct archive_block *block, record_visitor visit, void *arg,
                       struct error *err);
