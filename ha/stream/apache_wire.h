/* ha/stream/apache_wire.h: the bytes of Apache RocketMQ's classic HA protocol. It does no I/O.
 *
 * There is no handshake. The slave sends reports, each an i64 with the end of its log: the first
 * says where to start, and every one acknowledges. The master sends frames, big-endian:
 *   i64 offset | i32 size | that many log bytes
 * A frame of no bytes is a heartbeat. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define APACHE_REPORT_BYTES 8
#define APACHE_HEADER_BYTES 12
/* Apache's slave needs a whole frame in its buffer of 4 MiB. */
#define APACHE_FRAME_MAX_BYTES (3u << 20)

void apache_put_report(struct buffer *out, uint64_t end);
void apache_put_header(struct buffer *out, uint64_t offset, uint32_t size);

/* Where a stream of frames stands. A zeroed one is at the start. */
struct apache_stream {
    uint64_t offset;
    uint32_t left;
};
/* Takes a header, or as much of a frame as has come, off the front of *input. The log bytes among
 * it, which may be none, go to *data and lie at *offset. *input stays as it is if more must come.
 */
bool apache_take(struct apache_stream *stream, struct bytes *input, uint64_t *offset,
                 struct bytes *data, struct error *err);

/* log starts with a record or an end marker at offset. Finds the end of the last batch, record or
 * marker that it holds whole and undamaged, or else of the first if that is longer than log.
 * Apache's slave checks no CRC until it restarts, and then drops all that follows a bad one. */
bool apache_frame_end(struct bytes log, uint64_t offset, uint64_t segment_bytes, uint64_t *end,
                      struct error *err);
/* The record with which these log bytes end, an end marker aside. NO_BYTES if they end inside one,
 * or start too late to hold it. */
struct bytes apache_last_record(struct bytes log, uint64_t offset);
