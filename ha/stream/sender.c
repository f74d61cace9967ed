#include "ha/stream/sender.h"

#include <inttypes.h>

#include "common/memory.h"
#include "ha/stream/reader.h"

/* No more than twice this waits for the socket, so a slow slave costs little and delays no ping. */
#define CHUNK_BYTES (1u << 20)
/* Up to here one write with the header is cheaper than a write and a sendfile. */
#define COPY_BYTES (16u << 10)
#define FAR_BEHIND_BYTES (4 * CHUNK_BYTES)
#define DIGEST_MAX_BYTES (256u << 20)

struct pending_snapshot {
    struct log_sender *sender; /* NULL once that is freed. */
    uint64_t first;
    struct spooled encoded;
};

struct log_sender {
    struct loop *loop;
    struct store *store;
    struct link *link;
    const struct decider_status *status;
    struct log_reader *reader;
    struct task task;
    struct timer *next_pass;
    bool streaming;
    uint64_t next;
    struct wire_header digest; /* The request that waits, unless its extra is 0. */
    struct pending_snapshot *snapshot;
};

static void put_header(struct log_sender *sender, struct wire_header header)
{
    header.epoch = sender->status->saved.promised;
    wire_put_header(link_output(sender->link), &header);
}

static enum read_status send_chunk(struct log_sender *sender, struct error *err)
{
    struct log_range range;
    enum read_status status =
        log_reader_range(sender->reader, sender->next, CHUNK_BYTES, &range, err);
    if (status != READ_OK)
        return status;
    size_t size = range.slice.bytes.size;
    put_header(sender, (struct wire_header){.kind = MSG_DATA,
                                            .size = (uint32_t)size,
                                            .offset = sender->next,
                                            .extra = confirm_to_announce(sender->status)});
    sender->next += size;
    link_count_log(sender->link, sender->next, size);
    if (size > COPY_BYTES) {
        connection_send_file(sender->link->connection, range.fd, range.file_offset, size,
                             range.slice);
    } else {
        buffer_add(link_output(sender->link), range.slice.bytes);
        slice_release(&range.slice);
    }
    return READ_OK;
}

static enum read_status send_digest(struct log_sender *sender, struct error *err)
{
    uint32_t crc;
    uint64_t offset = sender->digest.offset;
    enum read_status status =
        log_reader_digest(sender->reader, offset, sender->digest.extra, &crc, err);
    if (status != READ_OK)
        return status;
    put_header(sender, (struct wire_header){.kind = FRAME_DIGEST, .offset = offset, .extra = crc});
    sender->digest.extra = 0;
    return READ_OK;
}

static bool may_send_chunk(const struct log_sender *sender)
{
    return sender->streaming && sender->next < store_ends(sender->store).written &&
           connection_unsent_bytes(sender->link->connection) < CHUNK_BYTES;
}

static void serve(void *arg)
{
    struct log_sender *sender = arg;
    struct error err;
    enum read_status status = sender->digest.extra ? send_digest(sender, &err) : READ_OK;
    while (status == READ_OK && may_send_chunk(sender))
        status = send_chunk(sender, &err);
    if (status == READ_GONE || status == READ_DAMAGED)
        sender->link->events->down(sender->link->arg, sender->link, &err);
}

struct log_sender *log_sender_new(struct loop *loop, struct store *store, struct link *link,
                                  const struct decider_status *status)
{
    struct log_sender *sender = NEW(struct log_sender);
    *sender = (struct log_sender){
        .loop = loop,
        .store = store,
        .link = link,
        .status = status,
        .reader = log_reader_new(store, serve, sender),
        .task = {.run = serve, .arg = sender},
        .next_pass = timer_new(loop, serve, sender),
    };
    return sender;
}

void log_sender_free(struct log_sender *sender)
{
    if (sender->snapshot)
        sender->snapshot->sender = NULL;
    loop_cancel(sender->loop, &sender->task);
    timer_free(sender->next_pass);
    log_reader_free(sender->reader);
    free(sender);
}

void log_sender_stream_from(struct log_sender *sender, uint64_t offset)
{
    sender->streaming = true;
    sender->next = offset;
    link_count_log(sender->link, offset, 0);
    log_sender_wake(sender);
}

void log_sender_wake(struct log_sender *sender)
{
    if (!may_send_chunk(sender))
        return;
    /* A slave that is far behind and reads fast would otherwise keep this pass from ending. */
    if (store_ends(sender->store).written - sender->next > FAR_BEHIND_BYTES)
        timer_once(sender->next_pass, 0);
    else
        loop_defer(sender->loop, &sender->task);
}

static void send_snapshot(void *arg, const struct error *err)
{
    (void)err;
    struct pending_snapshot *pending = arg;
    struct log_sender *sender = pending->sender;
    int fd = pending->encoded.fd;
    struct slice slice = pending->encoded.slice;
    if (sender) {
        sender->snapshot = NULL;
        put_header(sender, (struct wire_header){.kind = FRAME_SNAPSHOT,
                                                .size = (uint32_t)slice.bytes.size,
                                                .offset = pending->first});
        if (fd >= 0)
            connection_send_file(sender->link->connection, fd, 0, slice.bytes.size, slice);
        else
            connection_send_slice(sender->link->connection, slice);
    } else {
        slice_release(&slice);
    }
    free(pending);
}

static bool begin_snapshot(struct log_sender *sender, struct error *err)
{
    struct content *snapshot = store_snapshot(sender->store);
    if (snapshot->size > WIRE_MAX_SNAPSHOT_BYTES) {
        error_set(err, "a snapshot of %zu bytes is too large to send", snapshot->size);
        content_free(snapshot);
        return false;
    }
    struct pending_snapshot *pending = NEW(struct pending_snapshot);
    *pending = (struct pending_snapshot){sender, store_ends(sender->store).first};
    sender->snapshot = pending;
    store_encode_snapshot(sender->store, snapshot, &pending->encoded, send_snapshot, pending);
    return true;
}

bool log_sender_answer(struct log_sender *sender, const struct wire_header *request,
                       struct error *err)
{
    if (sender->snapshot || connection_unsent_bytes(sender->link->connection) > CHUNK_BYTES)
        return error_set(err, "it asks for more before it has read the last answer");
    if (request->kind == FRAME_WANT_SNAPSHOT)
        return begin_snapshot(sender, err);
    if (request->extra == 0 || request->extra > DIGEST_MAX_BYTES)
        return error_set(err, "it asks for the digest of %" PRIu64 " bytes", request->extra);
    sender->digest = *request;
    loop_defer(sender->loop, &sender->task);
    return true;
}
