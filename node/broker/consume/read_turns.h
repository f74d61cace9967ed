/* node/broker/consume/read_turns.h: paces pulls and pops. A read is charged for what it got. While
 * a quota is in debt its reads wait in line as long polls, so that every queue gets its share. */
#pragma once

#include "node/broker/consume/long_poll.h"
#include "node/broker/quota/quotas.h"

/* Embed it in a read. It may be copied until it first waits. */
struct read_turn {
    struct quota_subjects subjects;
    bool is_counted;                /* It has a subject. */
    bool is_called;                 /* Its line has let it go, so it passes those who wait. */
    int64_t delayed_since_ns;       /* 0 unless it has been put off. */
    struct quota_subject *held_by;  /* What put it off last. */
    struct quota_subject *waits_at; /* NULL unless it is in a line. */
    struct long_poll *poll;
    TAILQ_ENTRY(read_turn) link;
};

/* For a zeroed one. */
void read_turn_begin(struct read_turn *turn, struct quotas *quotas, struct bytes account,
                     struct position position);
/* Whether it may read now. If so, lowers the two to a second's worth. */
bool read_turn_has_come(struct read_turn *turn, size_t *max_messages, size_t *max_bytes);
/* After that has said no. Parks the poll until its turn may have come, or for wait_ms. */
void read_turn_await(struct read_turn *turn, struct long_polls *polls, struct long_poll *poll,
                     struct position position, int64_t wait_ms);
void read_turn_charge(struct read_turn *turn, size_t messages, size_t bytes);
void read_turn_end(struct read_turn *turn);
