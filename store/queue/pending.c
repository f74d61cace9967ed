/* consumequeue/.pending: the entries that the last sync left out of the queues' own files. With
 * very many busy queues, one run of bytes costs far less than a page in each of their files.
 *
 * It has a CRC-32 of the rest and a version, then for each queue a heading, the topic and the
 * entries. A checkpoint may be older than it, so the entries are held against the saved extents. */
#include <errno.h>
#include <libdeflate.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/queue/state.h"

#define PENDING_VERSION 1
#define PREFIX_BYTES 8
#define HEADING_BYTES 19
#define PENDING_MAX_BYTES ((size_t)1 << 30)

static char *pending_path(const struct queues *queues, const char *suffix)
{
    return text_format("%s/.pending%s", queues->folder, suffix);
}

void pending_add(struct buffer *out, const struct queue *queue)
{
    size_t count = queue->extent.next - queue->written;
    if (count == 0)
        return;
    if (out->size == 0)
        buffer_add(out, (struct bytes){(const uint8_t[PREFIX_BYTES]){0}, PREFIX_BYTES});
    uint8_t *at = buffer_reserve(out, HEADING_BYTES);
    store_be32(at, (uint32_t)queue->id);
    store_be64(at + 4, queue->written);
    store_be32(at + 12, (uint32_t)count);
    store_be16(at + 16, (uint16_t)queue->topic->name.size);
    at[18] = queue->files_are_stale;
    out->size += HEADING_BYTES;
    buffer_add(out, queue->topic->name);
    buffer_add(out, queue_unwritten(queue));
}

static uint32_t crc_of(struct bytes file)
{
    return libdeflate_crc32(0, file.data + 4, file.size - 4);
}

bool pending_save(struct queues *queues, struct buffer *entries, struct error *err)
{
    if (entries->size == 0 && !queues->has_pending_file)
        return true;
    char *path = pending_path(queues, "");
    bool ok;
    if (entries->size == 0) {
        ok = folder_remove(path, err) &&
             (!file_exists(queues->folder) || folder_sync(queues->folder, err));
    } else {
        store_be32(entries->data + 4, PENDING_VERSION);
        store_be32(entries->data, crc_of(buffer_bytes(entries)));
        ok = folder_create(queues->folder, err) && file_replace(path, buffer_bytes(entries), err);
    }
    queues->has_pending_file = entries->size > 0 || !ok;
    free(path);
    return ok;
}

static void restore_tail(struct queues *queues, struct queue *queue, uint64_t from,
                         struct bytes entries, bool files_are_stale)
{
    uint64_t count = queue->extent.next - from;
    if (from >= queue->extent.next || count > entries.size / ENTRY_BYTES || queue->tail)
        return;
    struct queue_entry last = entry_load(entries.data + (count - 1) * ENTRY_BYTES);
    if (last.offset + last.size != queue->extent.log_end)
        return;
    queue->tail = memcpy(allocate(count * ENTRY_BYTES), entries.data, count * ENTRY_BYTES);
    queue->tail_capacity = count;
    queue->tail_first = queue->written = from;
    queue->files_are_stale = files_are_stale || from == 0;
    queues->unwritten += count;
}

static void restore_tails(struct queues *queues, struct bytes rest)
{
    while (rest.size >= HEADING_BYTES) {
        const uint8_t *at = rest.data;
        struct bytes topic = {at + HEADING_BYTES, load_be16(at + 16)};
        size_t entries_size = (size_t)load_be32(at + 12) * ENTRY_BYTES;
        if (HEADING_BYTES + topic.size + entries_size > rest.size)
            return;
        struct queue *queue = queues_find(queues, topic, (int32_t)load_be32(at));
        if (queue)
            restore_tail(queues, queue, load_be64(at + 4),
                         (struct bytes){topic.data + topic.size, entries_size}, at[18]);
        rest = bytes_after(rest, HEADING_BYTES + topic.size + entries_size);
    }
}

void pending_restore(struct queues *queues)
{
    struct buffer file = {0};
    struct error err;
    char *path = pending_path(queues, ""), *draft = pending_path(queues, ".tmp");
    (void)folder_remove(draft, &err);
    queues->has_pending_file = file_exists(path);
    if (queues->has_pending_file && file_read(path, PENDING_MAX_BYTES, &file, &err) &&
        file.size >= PREFIX_BYTES && load_be32(file.data) == crc_of(buffer_bytes(&file)) &&
        load_be32(file.data + 4) == PENDING_VERSION)
        restore_tails(queues, bytes_after(buffer_bytes(&file), PREFIX_BYTES));
    else if (queues->has_pending_file)
        log_warn("%s cannot be read, so its entries come from the log again", path);
    buffer_free(&file);
    free(draft);
    free(path);
}
