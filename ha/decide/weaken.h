/* ha/decide/weaken.h: lets the simulator break one rule at a time, to show that it would notice.
 * Only its own copy of this folder defines GANTRY_WEAKEN; elsewhere the tests are constant. */
#pragma once

enum weakness {
    WEAK_NONE,
    WEAK_KEEP_INCARNATION,    /* Rule 2 */
    WEAK_NO_PROMISE,          /* Rule 4 */
    WEAK_REUSE_EPOCH,         /* Rule 5 */
    WEAK_LAST_EPOCH_ONLY,     /* Rule 7 */
    WEAK_SKIP_OWN_SYNC,       /* Rule 9 */
    WEAK_SHRINK_BEFORE_SWAP,  /* Rule 10 */
    WEAK_NO_FLOOR,            /* Rule 10 */
    WEAK_WAIT_AFTER_SWAP,     /* Rule 11 */
    WEAK_EXPAND_BEFORE_EPOCH, /* Rule 11 */
    WEAK_UNKNOWN_IS_LOST,     /* Rule 12 */
    WEAK_TRUST_SUSPECT,       /* Rule 19 */
    WEAK_TRUST_RESTART,       /* Rule 21 */
    WEAK_TRUST_OLD_RECORD,    /* Rule 21 */
    WEAK_LEAD_UNVOUCHED,      /* Rule 22 */
    WEAK_ANY_ADDRESS,         /* Rule 23 */
    WEAK_TRUST_APACHE_TAIL,   /* Rule 7 */
    WEAK_IGNORE_FITNESS,      /* Rule 24 */
    WEAK_NEVER_MAKE_WAY,      /* Rule 24 */
    WEAK_HAND_TO_ANY,         /* Rule 24 */
    WEAK_KEEP_FULL_SLAVE,     /* Rule 24 */
    WEAK_KEEP_SLOW_SLAVE,     /* Rule 24 */
    WEAK_READMIT_SLOW_SLAVE,  /* Rule 24 */
    WEAK_NO_IDENTITY,         /* Rule 25 */
    WEAK_STARTS_OUTRANK,      /* Rule 26 */
    WEAK_NO_TAKING_BACK,      /* Rule 27 */
    WEAK_LEAD_UNHEARD,        /* Rule 27 */
    WEAK_WITNESS_EPOCH_ONLY,  /* Rule 27 */
    WEAK_CUT_CONFIRMED,       /* Rule 28 */
    WEAK_PROMOTE_UNWITNESSED, /* Rule 29 */
    WEAK_HEED_TRIED_BACKUP,   /* Rule 7 */
    WEAK_STAND_UNWITNESSED,   /* Rule 21 */
};

#ifdef GANTRY_WEAKEN
extern enum weakness weakened_rule;
#define WEAKENED(weakness) (weakened_rule == (weakness))
#else
#define WEAKENED(weakness) false
#endif
