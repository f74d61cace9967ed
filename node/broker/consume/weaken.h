/* node/broker/consume/weaken.h: lets the feature simulator break one rule at a time, to show that
 * it would notice. Only its own copies of the files define GANTRY_WEAKEN; elsewhere the tests are
 * constant. */
#pragma once

enum consume_weakness {
    CONSUME_SOUND,
    WEAK_NO_LOG_REUSE,
    WEAK_NO_TOPIC_REUSE,
    WEAK_LAST_REUSE_ONLY,
    WEAK_TRUST_OLD_CONNECTIONS,
    WEAK_MASTERS_ONLY,
    WEAK_TRUST_COMMITS,
    WEAK_IGNORE_UNCONSUMED,
    WEAK_NO_SEEKS,
    WEAK_TRUST_DELETED_QUEUE,
    WEAK_FORGET_RECOVERIES,
    WEAK_FORGET_READERS,
    WEAK_TRUST_LATE_PUSHERS,
    WEAK_TRUST_NEWCOMERS,
    WEAK_TRUST_UNHEARD,
    WEAK_FORGET_STALE_OFFSET,
    WEAK_TRUST_JUMPS,
    WEAK_STALE_REPLICAS_SERVE,
    WEAK_SLAVES_SEND_ALL_BACK,
    WEAK_CLEAR_EARLY,
    WEAK_FORGET_LINGERING,
    WEAK_TRUST_AFTER_STARTS,
    WEAK_SERVE_BEFORE_HEARTBEAT,
    WEAK_UNHEARD_VOUCHES,
    WEAK_TRUST_NEW_LOG,
    CONSUME_WEAKNESSES,
};

#ifdef GANTRY_WEAKEN
extern enum consume_weakness weakened_consume_rule;
#define CONSUME_WEAKENED(weakness) (weakened_consume_rule == (weakness))
#else
#define CONSUME_WEAKENED(weakness) false
#endif
