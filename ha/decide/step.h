/* ha/decide/step.h: what goes into a decision and what comes out. Pointers in an event are borrowed
 * for the step; those in an effect last until the next step. */
#pragma once

#include "ha/decide/message.h"
#include "ha/decide/witness.h"

/* The local log at the moment of a step: store_ends, and the epoch table. */
struct log_view {
    uint64_t first;
    uint64_t appended;
    uint64_t written;
    uint64_t synced;
    uint64_t applied;
    /* Where the snapshot of a reseed was taken. Until the log gets there, topics, offsets and the
     * epoch table are ahead of it. */
    uint64_t snapshot_end;
    const struct epoch_start *epochs;
    size_t epoch_count;
    uint64_t format;               /* Of our own records in it. */
    const struct member *replicas; /* Fixed roles: the last list that was applied. */
    size_t replica_count;
};

static inline struct history history_of_log(const struct log_view *log)
{
    return (struct history){log->epochs, log->epoch_count, log->first, log->appended};
}

/* Links that the decider opens have even ids. The driver gives those it accepts odd ids, and never
 * uses one twice. An event for a link that the decider has closed or does not know is harmless. */
typedef uint64_t link_id;

enum ha_event_kind {
    EV_TICK,      /* Every HA_TICK_MS, and once to begin. */
    EV_PROGRESS,  /* The written, synced or applied end moved. */
    EV_CONDITION, /* condition: of the slave on link, or with no link this node's own. */
    EV_MESSAGE,   /* link, message. DATA may be fed in pieces, each with its own offset and size. */
    EV_LINK_DOWN, /* link, refused (nobody listens there), text. Not needed after DO_CLOSE. */

    /* Exactly one of these answers each job, even if its link has gone meanwhile. */
    EV_JOB_DONE,     /* offset, for DO_COMPARE */
    EV_JOB_FAILED,   /* text. It changed nothing: the link broke, or the cut cannot be made. */
    EV_JOB_TOO_DEEP, /* DO_TRUNCATE only: no state that old is left (ERANGE). */

    EV_STORAGE_FAULT, /* text. A write or sync failed, of the log or of the saved state. Final. */

    /* Exactly one of these answers each DO_LOOKUP, DO_READ_RECORD and DO_SWAP_RECORD. */
    /* group. address, if a master is known that did not answer for itself: its HA port, or with
     * apache the client port of Apache RocketMQ's. */
    EV_MASTER_SEEN,
    /* A linearizable read, or the record as it is after a swap, won or lost. record is NULL if
     * there is none, and then applicants are set. master_heard: the nameserver has heard from the
     * record's master in the last second or two. */
    EV_RECORD_SEEN,
    EV_NO_ANSWER, /* text, and group. A time-out or any error: a swap may still land. */

    /* Commands. Each is answered by one DO_REPORT; a second one meanwhile is turned down. */
    /* term, above every replica's promised term. A master drains and steps down; a slave stops
     * copying. Once reported, the log is synced and stands still until a master of that term
     * appears. */
    EV_FENCE,
    /* Fixed roles. term, as fenced; address: the HA address of a fenced node whose log to take
     * first, or NULL; offset, where that log ended; lossy, if it is forced. Reported once this node
     * is master. */
    EV_PROMOTE,
    EV_HAND_OVER, /* Controller mode, on the master. address: the successor's, client or HA.
                   * With none, the fittest member, if the set can spare this node. */
    EV_RECOVER,   /* Controller mode. term, as fenced. Leads a lossy epoch with a set of one. */

    EV_STOP, /* Drain, hand over in controller mode, close the links, then DO_STOPPED. */
};

/* What another node of a group on fixed roles said of itself. */
struct peer_seen {
    const char *address;       /* For clients. */
    const struct hello *hello; /* NULL if it said nothing. */
    const struct member *replicas;
    size_t replica_count;
    const char *follows; /* Its master's address for clients, or NULL. */
    bool leads;
    bool claims;      /* It means to lead. */
    bool is_promoted; /* Its settings do not make it master. */
};

struct group_seen {
    const struct peer_seen *peers; /* Those that answered. Apache's brokers have no hello. */
    size_t count;
    const struct witness *witness; /* NULL if no nameserver answered. */
};

struct ha_event {
    enum ha_event_kind kind;
    link_id link;
    const struct message *message;
    struct condition condition;
    bool refused;
    bool master_heard;
    bool master_unknown; /* After DO_LOOKUP: one is registered that may be anyone's. */
    bool apache;
    bool lossy;
    uint64_t offset;
    int64_t term;
    const char *address;
    const char *text;
    const struct group_seen *group;
    const struct group_record *record;
    const struct witness *witness; /* With a record, if that nameserver has one. */
    const struct applicant *applicants;
    size_t applicant_count;
};

enum ha_effect_kind {
    DO_CONNECT, /* link, address, apache. Messages sent before it is open wait for that. */
    DO_SEND,    /* link, message */
    DO_CLOSE,   /* link, after a best effort to send what is queued. */
    /* link, offset. Until the link closes, send the written log from there as DATA, each frame with
     * the decider's current saved.promised and confirm. */
    DO_STREAM,

    DO_APPEND,       /* The bytes of the DATA in this step. If they are bad, drop the link. */
    DO_DROP_PARTIAL, /* store_drop_partial */
    DO_APPEND_EPOCH, /* epoch, lossy. Append it before the next step, or report a storage fault. */
    DO_CONFIRM,      /* offset, outcome: store_confirm */
    DO_ABANDON,      /* store_abandon_waiters */

    /* Jobs: one at a time. */
    DO_SAVE, /* Make the decider's saved state durable. It does not change meanwhile. */
    DO_SYNC, /* store_sync */
    /* link, offset, end. Both logs hold epoch 0 bytes there, and offset starts a record in both.
     * Answer with the end of the last whole record up to which they are equal, or offset. On a link
     * to Apache RocketMQ, any difference yields an answer below end. */
    DO_COMPARE,
    DO_TRUNCATE, /* offset, quarantine. Then trim the epoch table. */
    DO_RESEED,   /* link, quarantine. Fetch the peer's snapshot and first offset, and install it. */

    /* Calls to the nameservers: one at a time, each with a deadline of the driver's. */
    DO_LOOKUP,      /* Fixed roles. With no nameserver set, answer that there is no master. */
    DO_READ_RECORD, /* applicant */
    DO_SWAP_RECORD, /* record, base_version */

    DO_CHANGED, /* The role, the master, the broker id or may_append changed. */
    DO_LOG,     /* text, ok (false for a warning) */
    DO_REPORT,  /* ok, text */
    DO_STOPPED,
};

enum confirm_outcome {
    OUTCOME_CONFIRMED,
    OUTCOME_NO_SLAVE,      /* Code 11 */
    OUTCOME_SLAVE_TIMEOUT, /* Code 12 */
};

struct ha_effect {
    enum ha_effect_kind kind;
    enum confirm_outcome outcome;
    link_id link;
    uint64_t offset;
    uint64_t end;
    uint64_t base_version;
    bool quarantine;
    bool lossy;
    bool ok;
    bool apache;
    struct epoch epoch;
    const char *address;
    const char *text;
    const struct group_record *record;
    const struct applicant *applicant;
    struct message message;
};
