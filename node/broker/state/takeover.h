/* node/broker/state/takeover.h: tells a config/ file that Apache RocketMQ wrote from one of ours.
 * Ours carry a member that Apache ignores, and so drops when it rewrites the file. */
#pragma once

#include "common/json.h"
#include "store/store.h"

struct takeover {
    const struct json *root; /* NULL when there is nothing to take over. The caller frees it. */
    int64_t fingerprint;     /* Of this writing of the file. Never 0. */
};

/* Reads config/<name> unless it is ours. A damaged file gives way to its backup when
 * nothing_known, and otherwise to what the log holds. Waits for the disk. */
bool takeover_read(const struct store *store, const char *name, bool nothing_known,
                   struct takeover *out, struct error *err);
/* Reads config/<name>, or its backup, only if it is ours. NULL otherwise; the caller frees it. */
const struct json *takeover_read_ours(const struct store *store, const char *name);
/* Writes the member that marks an open document as ours. */
void takeover_mark_ours(struct buffer *out);
