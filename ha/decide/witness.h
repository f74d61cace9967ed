/* ha/decide/witness.h: what a master tells the nameservers of its log, and they remember. It lets
 * a node that starts, and gantry promote, see that a log is stale or another group's while the
 * other replicas are silent. Plain values: copy them freely. */
#pragma once

#include "ha/decide/group_record.h"

#define WITNESS_REPLICAS_BYTES 4096

/* All zero where a nameserver knows nothing. */
struct witness {
    uint64_t log_id;   /* See history_log_id. */
    uint64_t group_id; /* In controller mode. */
    uint64_t replaces; /* The log_id of the group whose name this log has taken over, or 0. */
    struct epoch epoch;
    struct log_mark confirmed;
    uint32_t copies;
    char replicas[WITNESS_REPLICAS_BYTES]; /* Addresses for clients, each followed by ";". */
    uint64_t fresh_end;                    /* In that epoch; see ha/freshness.h. */
    /* The last deletion of a topic or of messages. On fixed roles it may be past confirmed. */
    struct log_mark deletion;
};

/* As text, which fits a field of a request. */
void witness_encode(const struct witness *witness, struct buffer *out);
/* Leaves it all zero if the text makes no sense. */
bool witness_decode(struct bytes text, struct witness *witness);

void witness_add_replica(struct witness *witness, const char *address);
bool witness_names(const struct witness *witness, struct bytes address);
/* Whether the master that testified had this address. It is the first of the replicas. */
bool witness_is_by(const struct witness *witness, const char *address);
/* Takes the next address off rest, which starts as the replicas. False after the last. */
bool witness_next_replica(struct bytes *rest, char address[HA_ADDRESS_BYTES]);
bool witness_is_newer(const struct witness *a, const struct witness *b);
/* Whether it speaks of this log, or of an earlier or later state of it. */
bool witness_is_of(const struct witness *witness, const struct history *history);
/* Whether it speaks of a log, and this is another one that has had a master. */
bool witness_is_foreign(const struct witness *witness, const struct history *history);
/* Whether it knows of a deletion in this log that a master with that history would undo. */
bool witness_has_later_deletion(const struct witness *witness, const struct history *history);
/* Whether a recovery should keep a rather than b. Like history_is_better, but a backup that was
 * tried out never cuts the log of the epoch that the witness knows. */
bool witness_prefers(const struct witness *witness, const struct history *a, uint64_t a_confirm,
                     const struct history *b, uint64_t b_confirm);

enum testimony_verdict {
    TESTIMONY_ACCEPTED,
    TESTIMONY_FOREIGN,
    TESTIMONY_STALE,
};
/* How a nameserver that knows the first answers a node that registers with the second. It keeps
 * the accepted testimony of a master. */
enum testimony_verdict witness_judge(const struct witness *known, const struct witness *told,
                                     struct bytes address, bool as_master);
