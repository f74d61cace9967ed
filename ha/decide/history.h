/* ha/decide/history.h: epochs, and how much of two logs is the same. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One run of one master. All zero is epoch 0: the bytes before the first epoch record. Every field
 * is below 2^63. */
struct epoch {
    uint64_t term;   /* Promotions on fixed roles; the record's number in controller mode. */
    uint64_t starts; /* Starts of the master within the term. 0 in controller mode. */
    uint64_t id;     /* Random. 0 in a fence, which nobody leads. */
};
/* Negative, zero or positive, as a is older than, the same as or newer than b. */
int epoch_compare(struct epoch a, struct epoch b);

/* An EPOCH record, which holds epoch and lossy, and where it lies. */
struct epoch_start {
    struct epoch epoch;
    uint64_t offset;
    bool lossy; /* Confirmed records may have been given up when it began. */
};

/* The table is oldest first, and keeps epochs whose bytes have expired. Entries at or past end (a
 * reseeded log has some) are ignored. */
struct history {
    const struct epoch_start *epochs;
    size_t count;
    uint64_t first;
    uint64_t end;
};
struct epoch history_last_epoch(const struct history *history);
/* Orders by (last epoch, end): the greater log is the one to promote or recover from. */
int history_compare(const struct history *a, const struct history *b);
/* Epochs and offsets both rise, and first is at most end. */
bool history_is_valid(const struct history *history);

/* The random id of its first epoch, which names a group's log for life. 0 before it has one. */
uint64_t history_log_id(const struct history *history);
bool history_has_epoch(const struct history *history, struct epoch epoch);

/* A place in a log, which names all that lies before it. All zero is the start of any log. */
struct log_mark {
    struct epoch epoch; /* Of the last byte before end. */
    uint64_t end;
};
struct log_mark history_mark(const struct history *history, uint64_t end);
/* Whether the log has reached that place, though its bytes may have expired since. */
bool history_holds(const struct history *history, struct log_mark mark);

enum kinship {
    KIN_SHARED,     /* The logs are the same below end. */
    KIN_BY_CONTENT, /* They share no epoch, but both hold epoch 0 bytes from first to end. */
    KIN_UNPROVEN,   /* Ours is all epoch 0, and lies in a part of their epoch 0 that has expired. */
    KIN_NONE,
};
struct common_history {
    enum kinship kinship;
    uint64_t first;
    uint64_t end;
    bool lossy; /* A lossy epoch of theirs follows the shared part. */
};
struct common_history history_in_common(const struct history *ours, const struct history *theirs);
/* Whether the log has been the group's in controller mode, and went on from there on fixed roles by
 * itself, as a backup does that is tried out. What it confirmed or promised then binds nobody. */
bool history_ran_apart(const struct history *log, const struct history *group);
/* Whether to recover from a rather than b: the greater log, unless it alone lacks what the other
 * knows was confirmed, and no recovery has given that up. */
bool history_is_better(const struct history *a, uint64_t a_confirm, const struct history *b,
                       uint64_t b_confirm);
