/* store/archive/object_writer.h: lays out one object and hands it to a backend as it grows: first
 * the blocks of records, then the rows of the index in the order of their keys. For one worker. */
#pragma once

#include "store/archive/format.h"

struct object_writer;

struct object_writer *object_writer_new(struct archive_backend *backend, const struct object_id *id,
                                        struct error *err);
/* The number that the next block gets. */
uint32_t object_writer_next_block(const struct object_writer *writer);
/* What follows may compress differently from the blocks so far. */
void object_writer_start_topic(struct object_writer *writer);
bool object_writer_add_block(struct object_writer *writer, struct bytes records, struct error *err);
bool object_writer_add_row(struct object_writer *writer, struct bytes key, struct bytes value,
                           struct error *err);
/* Writes the footer, commits, and sets the summary's stored_bytes. */
bool object_writer_finish(struct object_writer *writer, struct object_summary *summary,
                          struct error *err);
/* Gives the object up, unless it was finished. */
void object_writer_free(struct object_writer *writer);
