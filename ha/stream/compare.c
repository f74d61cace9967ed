#include "ha/stream/compare.h"

#include "common/memory.h"
#include "ha/stream/reader.h"

#define SPAN_BYTES (2u << 20)
/* A size and a magic number, which is also all that counts of an end-of-segment marker. */
#define RECORD_PREFIX_BYTES 8

/* Whole records, of which the first size bytes are compared. */
struct span {
    uint64_t size;
    uint64_t end;
    size_t records;
    uint32_t crc;
};

struct log_comparison {
    struct loop *loop;
    struct link *link;
    struct log_reader *reader;
    struct task task;
    compare_done done;
    void *arg;
    uint64_t same_end;
    uint64_t end;
    uint64_t max_span_bytes; /* Halves at each difference, until one record is left. */
    struct span asked;       /* Its size is 0 while no answer is due. */
};

static struct span plan_span(const struct log_comparison *comparison, struct bytes log)
{
    struct span span = {.end = comparison->same_end};
    while (span.size + RECORD_PREFIX_BYTES <= log.size) {
        const uint8_t *record = log.data + span.size;
        uint32_t size = load_be32(record);
        if (size < RECORD_PREFIX_BYTES || span.end + size > comparison->end ||
            (span.records > 0 && span.size + size > comparison->max_span_bytes))
            break;
        span.records++;
        span.end += size;
        if (load_be32(record + 4) == RECORD_BLANK_MAGIC) {
            span.size += RECORD_PREFIX_BYTES;
            break;
        }
        span.size += size;
    }
    return span;
}

static enum read_status read_span(struct log_comparison *comparison, struct span *span,
                                  struct error *err)
{
    struct log_range range;
    uint64_t start = comparison->same_end;
    enum read_status status = log_reader_range(comparison->reader, start, SPAN_BYTES, &range, err);
    if (status != READ_OK)
        return status;
    *span = plan_span(comparison, range.slice.bytes);
    slice_release(&range.slice);
    return log_reader_digest(comparison->reader, start, span->size, &span->crc, err);
}

static void ask_next(void *arg)
{
    struct log_comparison *comparison = arg;
    struct span span = {0};
    struct error err;
    enum read_status status = READ_OK;
    if (comparison->same_end < comparison->end)
        status = read_span(comparison, &span, &err);
    if (status == READ_COLD)
        return;
    if (status != READ_OK || span.records == 0) {
        comparison->done(comparison->arg, comparison->same_end, status == READ_OK ? NULL : &err);
        return;
    }
    comparison->asked = span;
    struct wire_header request = {
        .kind = FRAME_WANT_DIGEST, .offset = comparison->same_end, .extra = span.size};
    wire_put_header(link_output(comparison->link), &request);
}

struct log_comparison *comparison_start(struct loop *loop, struct store *store, struct link *link,
                                        uint64_t first, uint64_t end, compare_done done, void *arg)
{
    struct log_comparison *comparison = NEW(struct log_comparison);
    *comparison = (struct log_comparison){
        .loop = loop,
        .link = link,
        .reader = log_reader_new(store, ask_next, comparison),
        .task = {.run = ask_next, .arg = comparison},
        .done = done,
        .arg = arg,
        .same_end = first,
        .end = end,
        .max_span_bytes = SPAN_BYTES,
    };
    loop_defer(loop, &comparison->task);
    return comparison;
}

void comparison_take_digest(struct log_comparison *comparison, const struct wire_header *answer)
{
    struct span span = comparison->asked;
    if (span.size == 0 || answer->offset != comparison->same_end)
        return;
    comparison->asked = (struct span){0};
    if (answer->extra == span.crc)
        comparison->same_end = span.end;
    else if (span.records == 1)
        comparison->end = comparison->same_end;
    else
        comparison->max_span_bytes = span.size / 2;
    loop_defer(comparison->loop, &comparison->task);
}

void comparison_free(struct log_comparison *comparison)
{
    loop_cancel(comparison->loop, &comparison->task);
    log_reader_free(comparison->reader);
    free(comparison);
}
