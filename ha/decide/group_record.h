/* ha/decide/group_record.h: who leads a group in controller mode, and who may. It changes only by
 * compare-and-swap on version. Plain values: copy them freely. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "ha/decide/history.h"

#define HA_MAX_MEMBERS 7
#define HA_ADDRESS_BYTES 128 /* host:port and its NUL. */

struct member {
    uint64_t node_id;
    uint64_t incarnation;
    char address[HA_ADDRESS_BYTES]; /* For clients. */
    char ha_address[HA_ADDRESS_BYTES];
};

struct group_record {
    uint64_t version; /* From 1. A swap against version 0 creates the record. */
    uint64_t op_id;
    uint64_t group_id;
    uint64_t epoch;
    uint64_t lossy_epoch; /* The newest that began with a recovery or a conversion, or 0. */
    uint64_t master_id;   /* A member's node_id. */
    uint64_t boot_nonce;
    uint32_t min_in_sync;
    bool sync_flush;
    size_t member_count;
    struct member members[HA_MAX_MEMBERS]; /* The in-sync set. */
};
/* NULL if that node is not in the set. */
const struct member *group_record_member(const struct group_record *record, uint64_t node_id);
void group_record_encode(const struct group_record *record, struct buffer *out);
/* Refuses a newer format, and a record that makes no sense. */
bool group_record_decode(struct bytes input, struct group_record *record, struct error *err);

/* What a node says of itself when it reads the record. While there is none, a nameserver answers
 * with those it has heard from in the last few seconds, and the nodes work out who creates it. */
struct applicant {
    struct member member;
    uint64_t group_id; /* 0 until it has joined a group. */
    struct epoch promised;
    bool led; /* It was the master of the promised epoch. */
    uint64_t log_end;
};
void applicant_encode(const struct applicant *applicant, struct buffer *out);
bool applicant_decode(struct bytes input, struct applicant *applicant, struct error *err);
