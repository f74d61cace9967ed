/* node/apache/takeover.h: moves state between the broker and Apache's files in config/.
 *
 * Out: each checkpoint writes our own files there, from which Apache's broker can start.
 * In:  a file that Apache has written since is served in place of the log's state. A master appends
 *      it, with a fingerprint by which it is never taken twice. On a slave it gives way to the
 *      master's log. Until one or the other, the file is left as it is. */
#pragma once

#include "node/apache/document.h"

enum document_id {
    DOCUMENT_TOPICS,
    DOCUMENT_MODES,
    DOCUMENT_GROUPS,
    DOCUMENT_OFFSETS,
    DOCUMENT_LEVELS,
    DOCUMENT_TIMERS,
    DOCUMENT_COUNT
};

struct takeover;

/* After broker_new, and before store_recover. */
struct takeover *takeover_new(const struct broker *broker);
/* After store_recover: looks for Apache's files. */
bool takeover_start(struct takeover *takeover, struct error *err);
/* After store_close. */
void takeover_free(struct takeover *takeover);
const struct apache_document *takeover_document(const struct takeover *takeover,
                                                enum document_id id);

/* Fills a zeroed state, unless the file is missing or ours. A damaged file gives way to its backup
 * when nothing_known. Waits for the disk, on any thread. */
bool takeover_read(const struct apache_document *document, bool nothing_known,
                   struct apache_state *state, struct error *err);
/* Serves it in place of the log's and of any earlier one, and leaves the state zeroed. */
void takeover_offer(struct takeover *takeover, enum document_id id, struct apache_state *state);
