/* cli/messages/lines.h: the lines of a file or pipe, without a UTF-8 BOM and without LF or CRLF.
 * In input that has no LF at all, CR ends a line. All other bytes pass unchanged. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Set fd and max_bytes, and zero the rest. */
struct line_reader {
    int fd;
    size_t max_bytes;
    int64_t number;    /* Of the line returned last, from 1. */
    int64_t inner_crs; /* How many of those lines hold a CR. */
    bool cr_ends_lines;
    struct buffer input;
    size_t used;
    bool ended;
};

enum line_result {
    LINE_READ,
    LINE_WOULD_WAIT,
    LINE_END,
    LINE_FAILED
};

/* The line is valid until the next call. */
enum line_result line_read(struct line_reader *reader, bool may_wait, struct bytes *line,
                           struct error *err);
/* In place of lines: all of the input with every byte unchanged, and then LINE_END. */
enum line_result line_read_whole(struct line_reader *reader, struct bytes *whole,
                                 struct error *err);
/* Leaves fd open. */
void line_reader_free(struct line_reader *reader);
