/* nameserver/records/etcd_json.h: the bodies of etcd's v3 API, as its JSON gateway takes and gives
 * them in 3.4 to 3.6. Keys and values are base64, 64-bit numbers are strings, and an answer leaves
 * out whatever is false, zero or empty. */
#pragma once

#include "common/json.h"

#define ETCD_TXN_PATH "/v3/kv/txn"
#define ETCD_RANGE_PATH "/v3/kv/range"
#define ETCD_STATUS_PATH "/v3/maintenance/status"

/* One linearizable step, whose answer holds both keys as they are afterwards. */
struct etcd_txn {
    const char *key;
    const char *other_key;
    struct bytes value; /* Put under key if that has this revision. NO_BYTES only reads. */
    int64_t revision;   /* 0 stands for absent. */
    bool deletes;       /* In place of a value, on the same condition. */
};
void etcd_put_txn(struct buffer *out, struct etcd_txn txn);
bool etcd_txn_won(const struct json *answer);
/* Appends the key's value and returns its revision: 0 if it is absent, -1 if the answer is bad. */
int64_t etcd_txn_entry(const struct json *answer, struct buffer *value, bool other_key);

/* Reads every key under a prefix that ends with "/" from one member, which may be stale. */
void etcd_put_stale_list(struct buffer *out, const char *prefix);
/* Appends the decoded "key" or "value" of one item of an answer's "kvs". */
bool etcd_entry_field(const struct json *entry, const char *field, struct buffer *out);

/* Whether a member's status has the alarm NOSPACE. */
bool etcd_status_is_full(const struct json *answer);
