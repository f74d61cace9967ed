#include "ha/stream/reader.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "common/memory.h"

/* Up to here, what was written since the reader was made goes out unchecked, straight from the page
 * cache. A slave that refuses such bytes comes back to a new reader. */
#define FRESH_BYTES (64u << 20)

struct log_reader {
    struct store *store;
    callback retry; /* NULL once freed. */
    void *arg;
    bool warming;
    uint64_t fresh_from;
    uint64_t checked_from;
    uint64_t checked_end;
};

struct log_reader *log_reader_new(struct store *store, callback retry, void *arg)
{
    struct log_reader *reader = NEW(struct log_reader);
    *reader = (struct log_reader){.store = store, .retry = retry, .arg = arg};
    reader->fresh_from = store_ends(store).written;
    return reader;
}

void log_reader_free(struct log_reader *reader)
{
    reader->retry = NULL;
    if (!reader->warming)
        free(reader);
}

static void on_warm(void *arg)
{
    struct log_reader *reader = arg;
    reader->warming = false;
    if (reader->retry)
        reader->retry(reader->arg);
    else
        free(reader);
}

/* Lowers *max_bytes to the good records before any damage. */
static enum read_status check(struct log_reader *reader, uint64_t offset, size_t *max_bytes,
                              struct read_miss *miss)
{
    uint64_t written = store_ends(reader->store).written;
    if (offset >= reader->fresh_from && offset + FRESH_BYTES >= written)
        return READ_OK;
    if (offset < reader->checked_from || offset > reader->checked_end)
        reader->checked_from = reader->checked_end = offset;
    uint64_t segment_bytes = store_segment_bytes(reader->store);
    uint64_t size = MIN_OF(*max_bytes, segment_bytes - offset % segment_bytes);
    enum read_status status = READ_OK;
    while (status == READ_OK && reader->checked_end < MIN_OF(offset + size, written))
        status = store_check_range(reader->store, reader->checked_end, &reader->checked_end, miss);
    if (status != READ_DAMAGED || reader->checked_end == offset)
        return status;
    *max_bytes = reader->checked_end - offset;
    return READ_OK;
}

enum read_status log_reader_range(struct log_reader *reader, uint64_t offset, size_t max_bytes,
                                  struct log_range *range, struct error *err)
{
    if (reader->warming)
        return READ_COLD;
    struct read_miss miss;
    enum read_status status = check(reader, offset, &max_bytes, &miss);
    if (status == READ_OK)
        status = store_read_range(reader->store, offset, max_bytes, range, &miss);
    if (status == READ_COLD) {
        reader->warming = true;
        store_load(reader->store, &miss, on_warm, reader);
    } else if (status == READ_DAMAGED) {
        *err = miss.why;
    } else if (status == READ_OK && range->slice.bytes.size == 0) {
        slice_release(&range->slice);
        status = READ_GONE;
    }
    if (status == READ_GONE)
        error_set(err, "offset %" PRIu64 " is not in the retained log", offset);
    return status;
}

enum read_status log_reader_digest(struct log_reader *reader, uint64_t offset, uint64_t size,
                                   uint32_t *crc, struct error *err)
{
    *crc = 0;
    for (uint64_t done = 0; done < size;) {
        struct log_range range;
        enum read_status status = log_reader_range(reader, offset + done, size - done, &range, err);
        if (status != READ_OK)
            return status;
        *crc = libdeflate_crc32(*crc, range.slice.bytes.data, range.slice.bytes.size);
        done += range.slice.bytes.size;
        slice_release(&range.slice);
    }
    return READ_OK;
}
