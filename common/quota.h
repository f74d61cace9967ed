/* common/quota.h: what a topic, a consumer group or an account may use, as commands, files and
 * nodes spell it. Its document is
 *   {"kind": "topic", "name": "orders", "sendMessages": 1000, "sendBytes": "10MiB"}
 * Any thread. */
#pragma once

#include "common/json.h"

#define QUOTA_NAME_MAX_BYTES 255
/* In a change: the limit stays as it is. */
#define QUOTA_UNCHANGED (-1)

enum quota_kind {
    QUOTA_OF_TOPIC,
    QUOTA_OF_GROUP,
    QUOTA_OF_ACCOUNT,
    QUOTA_KIND_COUNT
};

/* The rates are for a second. Each rate of bytes follows that of its messages. */
enum quota_limit {
    QUOTA_SEND_MESSAGES,
    QUOTA_SEND_BYTES,
    QUOTA_RECEIVE_MESSAGES,
    QUOTA_RECEIVE_BYTES,
    QUOTA_CONNECTIONS,
    QUOTA_TOPICS,
    QUOTA_LIMIT_COUNT
};
#define QUOTA_RATE_COUNT QUOTA_CONNECTIONS

extern const char *const quota_kind_names[QUOTA_KIND_COUNT];
extern const char *const quota_limit_names[QUOTA_LIMIT_COUNT];

struct quota {
    enum quota_kind kind;
    char name[QUOTA_NAME_MAX_BYTES + 1];
    int64_t limits[QUOTA_LIMIT_COUNT]; /* 0 for none. */
};

/* Checks both, and leaves every limit QUOTA_UNCHANGED. */
bool quota_init(struct quota *quota, struct bytes kind, struct bytes name, struct error *err);
/* Takes a number above 0, for bytes with a unit such as MiB if wanted, or "none". */
bool quota_set_limit(struct quota *quota, struct bytes limit_name, struct bytes text,
                     struct error *err);
/* Checks a whole document. The limits that it leaves out are QUOTA_UNCHANGED. */
bool quota_read(const struct json *document, struct quota *quota, struct error *err);
/* Fills in the limits that are QUOTA_UNCHANGED. Without before, they become none. */
void quota_complete(struct quota *quota, const struct quota *before);
bool quota_is_empty(const struct quota *quota);
/* As it is stored and shown: only the limits that it has. */
void quota_write(const struct quota *quota, struct buffer *out);
/* As a change, in which "none" lifts a limit. */
void quota_write_change(const struct quota *quota, struct buffer *out);
/* A limit as people write it, such as 10MiB. */
void quota_add_limit_text(const struct quota *quota, enum quota_limit limit, struct buffer *out);
