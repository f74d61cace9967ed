/* node/broker/delay/timer/moves.h: moves far timers to another replica group, exactly once.
 *
 * A tool carries each batch in three steps, any of which may be repeated:
 *   1. The source holds a stretch of its timer queue. It delivers no far timer until step 3.
 *   2. The target parks the batch, in one append with the batch's name, so it takes it only once.
 *   3. The source drops the stretch, and parks its near timers again.
 * The hold and the names are in a replicated map. The loop's thread only. */
#pragma once

#include "node/broker/delay/timer/timers.h"
#include "node/broker/state/topics.h"

struct timer_moves;

/* A series is new with each master, so that a restored store does not use a name again. */
struct moved_batch {
    int64_t series;
    int64_t end; /* A queue offset of the source, which rises within a series. */
};

struct move_step {
    struct moved_batch taken; /* What the target has confirmed, or zeros. */
    struct bytes target;      /* For a new batch. */
    int64_t far_ms;           /* How far ahead a timer must be to move. */
    int64_t until;            /* No new batch starts at or past this queue offset. */
    bool drops_recalls;       /* Only after a whole pass, which has dropped their messages. */
};

enum move_state {
    MOVE_OFFERED,
    MOVE_GOES_ON, /* Ask again. */
    MOVE_IS_OVER,
};

struct move_offer {
    enum move_state state;
    int64_t queue_end;
    bool starts_series;
    struct moved_batch batch;
    struct buffer target;  /* That of the hold, which may be an earlier step's. */
    struct buffer records; /* Encoded. */
};

/* Between store_open and store_recover. */
struct timer_moves *timer_moves_new(struct timers *timers, const struct topics *topics);
void timer_moves_free(struct timer_moves *moves);

/* Steps 1 and 3. It may append, and the offer counts only once that is confirmed. The caller frees
 * the offer's buffers. */
bool timer_moves_step(struct timer_moves *moves, const struct move_step *step,
                      struct move_offer *offer, struct refusal *refusal);
/* A number that changes whenever timers may have left this group, and is 0 before that. */
int64_t timer_moves_last(const struct timer_moves *moves);
bool timer_moves_has_taken(const struct timer_moves *moves, struct moved_batch batch);
/* Step 2. It appends even for a repeat, whose confirmation then covers the first. */
bool timer_moves_take(struct timer_moves *moves, struct moved_batch batch, struct bytes records,
                      struct refusal *refusal);
