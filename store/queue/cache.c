/* A cache of checked entries from the queue files, in blocks. The least recently used go first. */
#include "common/memory.h"
#include "store/queue/state.h"
#include "store/queue/view.h"

#define CACHE_BYTES ((size_t)16 << 20)
#define BLOCKS_EACH 64
#define BLOCK_MAX_ENTRIES 1024

/* Checked entries from the files. */
struct block {
    struct queue *queue;
    uint64_t first;
    size_t count;
    TAILQ_ENTRY(block) queue_link; /* Most recently used first. */
    TAILQ_ENTRY(block) cache_link;
    uint8_t entries[];
};

static void free_block(struct queues *queues, struct block *block)
{
    TAILQ_REMOVE(&block->queue->blocks, block, queue_link);
    TAILQ_REMOVE(&queues->cached_blocks, block, cache_link);
    queues->cached_bytes -= sizeof *block + block->count * ENTRY_BYTES;
    free(block);
}

void queue_forget_blocks(struct queues *queues, struct queue *queue)
{
    for (struct block *block = TAILQ_FIRST(&queue->blocks), *next; block; block = next) {
        next = TAILQ_NEXT(block, queue_link);
        free_block(queues, block);
    }
}

void queue_forget_expired_blocks(struct queues *queues, struct queue *queue)
{
    for (struct block *block = TAILQ_FIRST(&queue->blocks), *next; block; block = next) {
        next = TAILQ_NEXT(block, queue_link);
        if (block->first + block->count <= queue->extent.min)
            free_block(queues, block);
    }
}

void queues_forget_cache(struct queues *queues)
{
    for (struct block *block = TAILQ_FIRST(&queues->cached_blocks), *next; block; block = next) {
        next = TAILQ_NEXT(block, cache_link);
        free_block(queues, block);
    }
}

static struct block *find_block(const struct queue *queue, uint64_t offset)
{
    struct block *block;
    TAILQ_FOREACH (block, &queue->blocks, queue_link)
        if (offset - block->first < block->count)
            return block;
    return NULL;
}

static void link_as_newest(struct queues *queues, struct block *block)
{
    TAILQ_INSERT_HEAD(&block->queue->blocks, block, queue_link);
    TAILQ_INSERT_TAIL(&queues->cached_blocks, block, cache_link);
}

static struct bytes entries_in_memory(struct queues *queues, struct queue *queue, uint64_t from)
{
    if (from >= queue->tail_first)
        return (struct bytes){queue->tail + (from - queue->tail_first) * ENTRY_BYTES,
                              (queue->extent.next - from) * ENTRY_BYTES};
    struct block *block = find_block(queue, from);
    if (!block)
        return NO_BYTES;
    TAILQ_REMOVE(&queue->blocks, block, queue_link);
    TAILQ_REMOVE(&queues->cached_blocks, block, cache_link);
    link_as_newest(queues, block);
    return bytes_after((struct bytes){block->entries, block->count * ENTRY_BYTES},
                       (from - block->first) * ENTRY_BYTES);
}

size_t queue_peek(struct queues *queues, struct queue *queue, uint64_t from,
                  struct queue_entry *entries, size_t max)
{
    size_t count = 0;
    while (count < max && from + count < queue->extent.next) {
        struct bytes run = entries_in_memory(queues, queue, from + count);
        if (run.size == 0)
            break;
        for (size_t at = 0; at < run.size && count < max; at += ENTRY_BYTES)
            entries[count++] = entry_load(run.data + at);
    }
    return count;
}

struct queue_view queue_view_of(struct queues *queues, struct queue *queue)
{
    return (struct queue_view){
        .queue = queue,
        .generation = queue->generation,
        .topic = queue->topic->name,
        .files = queue_files_of(queues, queue),
        .levels = &queues->levels,
        .min = queue->extent.min,
        .files_end = MAX_OF(queue->tail_first, queue->extent.min),
        .log_first = queue->extent.log_first,
        .log_end = queue->extent.log_end,
    };
}

size_t queue_read_ahead(const struct queue *queue, uint64_t from, size_t wanted)
{
    /* Each entry costs a look at its record, so only a reader that keeps going gets more. */
    const struct block *before = from > 0 ? find_block(queue, from - 1) : NULL;
    size_t count = MAX_OF(wanted, before ? 4 * before->count : 1);
    return MIN_OF(MIN_OF(count, BLOCK_MAX_ENTRIES), queue->tail_first - from);
}

static void make_room(struct queues *queues, struct queue *queue)
{
    size_t count = 0;
    struct block *block;
    TAILQ_FOREACH (block, &queue->blocks, queue_link)
        count++;
    if (count >= BLOCKS_EACH)
        free_block(queues, TAILQ_LAST(&queue->blocks, queue_blocks));
    for (block = TAILQ_FIRST(&queues->cached_blocks); queues->cached_bytes > CACHE_BYTES;) {
        struct block *next = TAILQ_NEXT(block, cache_link);
        free_block(queues, block);
        block = next;
    }
}

void queue_cache(struct queues *queues, const struct queue_view *view, uint64_t from,
                 struct bytes entries, bool repaired)
{
    struct queue *queue = view->queue;
    if (queue->generation != view->generation)
        return;
    if (repaired && from >= queue->extent.min)
        queues_rewrite_entries(queues, queue, from, entries);
    make_room(queues, queue);
    struct block *block = allocate(sizeof *block + entries.size);
    *block = (struct block){.queue = queue, .first = from, .count = entries.size / ENTRY_BYTES};
    memcpy(block->entries, entries.data, entries.size);
    queues->cached_bytes += sizeof *block + entries.size;
    link_as_newest(queues, block);
}
