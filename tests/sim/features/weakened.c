/* SIM_WEAKEN breaks one rule of the product, to show that the models would notice. */
#include "node/broker/consume/weaken.h"
#include "node/broker/send/forwarded.h"
#include "node/broker/state/deletions.h"
#include "tests/sim/features/model.h"
#include "tests/sim/features/wrap.h"

#define ORIGINAL(name) extern __typeof__(name) original_##name __asm__("__real_" #name)

ORIGINAL(forwarded_recall);
ORIGINAL(deletions_cover);
ORIGINAL(deletions_find_unfinished);

static bool holds(const char *rule)
{
    return !bytes_equal(bytes_of(getenv("SIM_WEAKEN")), bytes_of(rule));
}

enum consume_weakness weakened_consume_rule;

__attribute__((constructor)) static void weaken_consume_rule(void)
{
    static const char *const rules[CONSUME_WEAKNESSES] = {
        [WEAK_NO_LOG_REUSE] = "log_reuse",
        [WEAK_NO_TOPIC_REUSE] = "topic_reuse",
        [WEAK_LAST_REUSE_ONLY] = "earlier_reuse",
        [WEAK_TRUST_OLD_CONNECTIONS] = "old_connections_checked",
        [WEAK_MASTERS_ONLY] = "slaves_check_offsets",
        [WEAK_TRUST_COMMITS] = "commits_checked",
        [WEAK_IGNORE_UNCONSUMED] = "unconsumed_repeated",
        [WEAK_FORGET_RECOVERIES] = "recoveries_remembered",
        [WEAK_FORGET_READERS] = "readers_remembered",
        [WEAK_TRUST_LATE_PUSHERS] = "late_pushers_checked",
        [WEAK_TRUST_NEWCOMERS] = "newcomers_checked",
        [WEAK_TRUST_UNHEARD] = "unheard_checked_later",
        [WEAK_FORGET_STALE_OFFSET] = "old_offset_remembered",
        [WEAK_TRUST_JUMPS] = "jumps_checked",
        [WEAK_STALE_REPLICAS_SERVE] = "stale_replicas_refer",
        [WEAK_SLAVES_SEND_ALL_BACK] = "slaves_refer",
        [WEAK_CLEAR_EARLY] = "readers_checked_again",
        [WEAK_FORGET_LINGERING] = "late_jumps_checked",
        [WEAK_TRUST_AFTER_STARTS] = "strangers_checked",
        [WEAK_SERVE_BEFORE_HEARTBEAT] = "heartbeat_awaited",
        [WEAK_UNHEARD_VOUCHES] = "unheard_vouches_for_nobody",
        [WEAK_TRUST_NEW_LOG] = "new_log_distrusted",
        [WEAK_NO_SEEKS] = "seeks",
        [WEAK_TRUST_DELETED_QUEUE] = "deleted_queue_distrusted"};
    for (enum consume_weakness rule = CONSUME_SOUND + 1; rule < CONSUME_WEAKNESSES; rule++)
        if (!holds(rules[rule]))
            weakened_consume_rule = rule;
}

REPLACE(bool, forwarded_recall, (struct forwarded * forwarded, struct send *send))
{
    return holds("forwarded_once") && original_forwarded_recall(forwarded, send);
}

REPLACE(bool, deletions_cover, (const struct deletions *deletions, const struct record *record))
{
    return holds("deleted_starts_clean") && original_deletions_cover(deletions, record);
}

REPLACE(bool, deletions_find_unfinished,
        (const struct deletions *deletions, struct table *found, enum deleted_kind *kind,
         struct bytes *name, uint8_t room[RETRY_TOPIC_MAX_BYTES]))
{
    return holds("deletion_is_finished") &&
           original_deletions_find_unfinished(deletions, found, kind, name, room);
}
