/* node/apache/mirror.h: keeps what a slave polls from an Apache master. Only a master appends, so
 * each document waits in config/, as Apache's own file would, and is taken over at a promotion.
 *
 * Threads: the loop's. The files are written on a thread of its own.
 * Crash:   each file holds one whole poll, and is durable before it is served. */
#pragma once

#include "node/apache/takeover.h"

struct mirror;

/* The document that Apache's slaves poll with this request code, or DOCUMENT_COUNT. */
enum document_id document_polled_by(int code);

struct mirror *mirror_new(const struct journal *journal, struct takeover *takeover);
/* Finishes the writes under way, while the store is still open. */
void mirror_stop(struct mirror *mirror);
void mirror_free(struct mirror *mirror);
