/* node/apache/json_file.h: tells a config/ file that Apache RocketMQ wrote from one of ours.
 * Ours carry a member that Apache ignores, and so drops when it rewrites the file. */
#pragma once

#include "common/json.h"
#include "store/store.h"

struct json_file {
    const struct json *root; /* NULL when there is nothing to take over. The caller frees it. */
    int64_t fingerprint;     /* Of this writing of the file. Never 0. */
};

/* Reads config/<name> unless it is ours. A damaged file gives way to its backup when
 * nothing_known, and otherwise to what the log holds. Waits for the disk. */
bool json_file_read(const struct store *store, const char *name, bool nothing_known,
                    struct json_file *out, struct error *err);
/* Reads config/<name>, or its backup, only if it is ours. NULL otherwise; the caller frees it. */
const struct json *json_file_read_ours(const struct store *store, const char *name);
/* Opens a document, with the member that marks it as our file if it is one. */
void json_file_open(struct buffer *out, bool is_ours);
