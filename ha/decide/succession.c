#include "ha/decide/succession.h"

#include <inttypes.h>

#include "ha/decide/lineage.h"
#include "ha/decide/weaken.h"

#define NO_NODE SIZE_MAX

struct survey_of_logs {
    const struct peer_seen *nodes;
    size_t count;
    const struct witness *witness;
    struct succession *plan;
};

static const struct hello *hello_of(const struct survey_of_logs *logs, size_t node)
{
    return logs->nodes[node].hello;
}

static bool takes_part(const struct survey_of_logs *logs, size_t node)
{
    return hello_of(logs, node) && logs->plan->standings[node] == SUCCESSION_FOLLOWS;
}

static bool is_listed_by(const struct survey_of_logs *logs, size_t node, size_t lister)
{
    const struct peer_seen *list = &logs->nodes[lister];
    return member_at(list->replicas, list->replica_count, logs->nodes[node].address);
}

static void set_strangers_aside(const struct survey_of_logs *logs)
{
    const struct hello *target = hello_of(logs, 0);
    bool is_new = !history_log_id(&target->history);
    for (size_t i = 1; i < logs->count; i++) {
        const struct hello *other = hello_of(logs, i);
        if (other && (logs_are_strangers(target, other) ||
                      (is_new && witness_is_foreign(logs->witness, &other->history))))
            logs->plan->standings[i] = SUCCESSION_STRANGER;
    }
}

static bool is_superseded(const struct survey_of_logs *logs, size_t master)
{
    const struct hello *own = hello_of(logs, master);
    for (size_t i = 0; i < logs->count; i++) {
        if (!takes_part(logs, i) || i == master)
            continue;
        const struct hello *other = hello_of(logs, i);
        if (history_last_epoch(&other->history).term > history_last_epoch(&own->history).term &&
            (logs->nodes[i].leads || is_listed_by(logs, i, master)))
            return true;
    }
    return witness_is_of(logs->witness, &own->history) &&
           epoch_compare(logs->witness->epoch, history_last_epoch(&own->history)) > 0;
}

static size_t find_master(const struct survey_of_logs *logs)
{
    size_t master = NO_NODE;
    for (size_t i = 0; i < logs->count; i++) {
        if (!takes_part(logs, i) || !logs->nodes[i].leads || is_superseded(logs, i))
            continue;
        if (master != NO_NODE)
            return NO_NODE;
        master = i;
    }
    return master;
}

static bool is_unlisted(const struct survey_of_logs *logs, size_t node)
{
    const struct peer_seen *seen = &logs->nodes[node];
    return node_is_unlisted(seen->replicas, seen->replica_count, seen->hello->member.node_id);
}

static bool marks_tail(const struct survey_of_logs *logs, struct log_mark mark, size_t node,
                       size_t other)
{
    return history_holds(&hello_of(logs, node)->history, mark) &&
           !history_holds(&hello_of(logs, other)->history, mark);
}

/* Whether the group is known to have acknowledged something that node holds and other lacks. */
static bool is_proven(const struct survey_of_logs *logs, size_t node, size_t other)
{
    for (size_t i = 0; i < logs->count; i++)
        if (takes_part(logs, i) && !is_unlisted(logs, i) &&
            marks_tail(logs, hello_of(logs, i)->confirmed, node, other))
            return true;
    return marks_tail(logs, logs->witness->confirmed, node, other);
}

/* A master that starts may have been restored. Until it acknowledges something, nothing shows that
 * the other's tail was not acknowledged, since saved marks are a few seconds old. */
static bool is_bare_restart(const struct survey_of_logs *logs, size_t node, size_t other)
{
    return log_parts_by_restart(hello_of(logs, node), hello_of(logs, other)) &&
           !is_proven(logs, node, other);
}

static bool answers_at(const struct survey_of_logs *logs, const char *address)
{
    for (size_t i = 0; i < logs->count; i++)
        if (takes_part(logs, i) && strcmp(logs->nodes[i].address, address) == 0)
            return true;
    return false;
}

/* A master saves its mark before it acknowledges, so it would have told. */
static bool has_acknowledged_nothing(const struct survey_of_logs *logs, size_t node, size_t other)
{
    const struct peer_seen *seen = &logs->nodes[node];
    for (size_t i = 0; i < seen->replica_count; i++)
        if (!answers_at(logs, seen->replicas[i].address))
            return false;
    return is_bare_restart(logs, node, other) && !is_bare_restart(logs, other, node) &&
           seen->hello->confirmed.end &&
           history_holds(&hello_of(logs, other)->history, seen->hello->confirmed);
}

static bool yields(const struct survey_of_logs *logs, size_t node, size_t to)
{
    /* The node that is to lead only copies, and gives up no epoch for that. */
    if (node == to || (node != 0 && has_acknowledged_nothing(logs, node, to)))
        return true;
    if (is_bare_restart(logs, to, node))
        return false;
    /* A master's log has grown since it answered, and so may those of its slaves. */
    struct hello theirs = *hello_of(logs, to);
    if (logs->nodes[to].leads)
        theirs.history.end = INT64_MAX;
    return log_yields(hello_of(logs, node), &theirs);
}

static bool is_better(const struct survey_of_logs *logs, size_t node, size_t best, bool unlisted)
{
    const struct hello *own = hello_of(logs, node), *other = hello_of(logs, best);
    /* A node that was never a replica may add to a log, but takes nothing away. */
    bool is_trusted = is_listed_by(logs, node, best) || (unlisted && !log_has_more(other, own));
    return is_trusted && log_has_more(own, other) && yields(logs, best, node) &&
           yields(logs, 0, node) &&
           (!yields(logs, node, best) || history_compare(&own->history, &other->history) > 0);
}

static size_t find_best_log(const struct survey_of_logs *logs)
{
    size_t best = 0;
    /* Listed replicas come first, and last again for those that a longer log lists. */
    for (int pass = 0; pass < 3; pass++)
        for (size_t i = 1; i < logs->count; i++)
            if (takes_part(logs, i) && is_better(logs, i, best, pass == 1))
                best = i;
    return best;
}

/* The group's masters wrote the source's log, and not this one. */
static bool is_disowned(const struct survey_of_logs *logs, size_t node)
{
    const struct witness *witness = logs->witness;
    size_t source = logs->plan->source;
    if (is_unlisted(logs, node) && is_bare_restart(logs, node, source) &&
        !is_unlisted(logs, source) && !is_bare_restart(logs, source, node))
        return true;
    return witness->log_id && history_holds(&hello_of(logs, source)->history, witness->confirmed) &&
           (!history_holds(&hello_of(logs, node)->history, witness->confirmed) ||
            (!is_listed_by(logs, node, source) &&
             !witness_names(witness, bytes_of(logs->nodes[node].address))));
}

static void set_parted_aside(const struct survey_of_logs *logs, size_t master)
{
    struct succession *plan = logs->plan;
    for (size_t i = 1; i < logs->count; i++) {
        if (!takes_part(logs, i) || yields(logs, i, plan->source))
            continue;
        plan->standings[i] = SUCCESSION_PARTED;
        bool master_stays = plan->source == master && !is_bare_restart(logs, master, i);
        if (master_stays || (i != master && is_disowned(logs, i)))
            continue;
        plan->doubt = DOUBT_PARTED;
        error_set(&plan->why,
                  "the logs of %s and %s have parted, and the first may hold acknowledged "
                  "messages that the second lacks",
                  logs->nodes[i].address, logs->nodes[plan->source].address);
    }
}

static bool check_witness(const struct survey_of_logs *logs)
{
    const struct witness *witness = logs->witness;
    const struct history *kept = &hello_of(logs, logs->plan->source)->history;
    const char *address = logs->nodes[logs->plan->source].address;
    if (witness_is_foreign(witness, kept))
        return error_set(&logs->plan->why,
                         "the nameserver knows this brokerName with another log than that of %s",
                         address);
    return history_holds(kept, witness->confirmed) || WEAKENED(WEAK_PROMOTE_UNWITNESSED) ||
           error_set(&logs->plan->why,
                     "the nameserver knows of acknowledged messages up to offset %" PRIu64
                     " that no answering replica holds (the best log, that of %s, ends at %" PRIu64
                     ")",
                     witness->confirmed.end, address, kept->end);
}

/* The node that is this very member, with the data that it had. A clone has all but its address. */
static const struct peer_seen *find_member(const struct survey_of_logs *logs,
                                           const struct member *member)
{
    for (size_t i = 0; i < logs->count; i++) {
        const struct hello *hello = hello_of(logs, i);
        if (takes_part(logs, i) && hello->member.node_id == member->node_id &&
            hello->member.incarnation == member->incarnation &&
            strcmp(hello->member.address, member->address) == 0 &&
            history_holds(&hello->history, hello->confirmed))
            return &logs->nodes[i];
    }
    return NULL;
}

/* Each acknowledged message has `copies` holders, so fewer silent replicas cannot hide one. */
static bool check_silence(const struct survey_of_logs *logs)
{
    const struct peer_seen *source = &logs->nodes[logs->plan->source];
    const struct witness *witness = logs->witness;
    struct error *why = &logs->plan->why;
    if (source->replica_count == 0)
        return error_set(why, "no master answers, and no node that does has ever caught up with "
                              "one, so acknowledged messages may be missing");
    struct buffer names = {0};
    uint32_t silent = 0, unsure = 0;
    for (size_t i = 0; i < source->replica_count; i++) {
        const struct peer_seen *found = find_member(logs, &source->replicas[i]);
        if (!found)
            buffer_printf(&names, "%s%s", silent++ ? ", " : "", source->replicas[i].address);
        /* A master that waits to lead does so because its log may be an old one. */
        unsure += found && found->claims;
    }
    char address[HA_ADDRESS_BYTES];
    for (struct bytes rest = bytes_of(witness->replicas); witness_next_replica(&rest, address);)
        if (!member_at(source->replicas, source->replica_count, address) &&
            !answers_at(logs, address))
            buffer_printf(&names, "%s%s", silent++ ? ", " : "", address);
    uint32_t copies = MAX_OF(source->hello->copies, 1);
    if (witness->copies)
        copies = MIN_OF(copies, witness->copies);
    bool is_sure = silent == 0 || silent + unsure < copies;
    if (!is_sure)
        error_set(why,
                  "too few replicas answer to be sure of every acknowledged message: SEND_OK "
                  "needed %" PRIu32 " %s, and %" PRIu32 " of %zu replicas %s silent or lost "
                  "data (%.*s)%s",
                  copies, copies == 1 ? "copy" : "copies", silent,
                  MAX_OF(source->replica_count, silent), silent == 1 ? "is" : "are",
                  BYTES_ARG(buffer_bytes(&names)),
                  unsure ? ", while the former master cannot tell whether its log is current" : "");
    buffer_free(&names);
    return is_sure;
}

/* A master that is short of copies still deletes, or a full group could never make room. */
static void check_deletions(const struct survey_of_logs *logs)
{
    struct succession *plan = logs->plan;
    if (!witness_has_later_deletion(logs->witness, &hello_of(logs, plan->source)->history))
        return;
    const char *text = "the nameserver knows of a deletion or purge that no answering replica "
                       "holds, so deleted messages would be served again";
    if (plan->doubt == DOUBT_NONE)
        error_set(&plan->why, "%s", text);
    else
        error_hint(&plan->why, "%s", text);
    plan->doubt = DOUBT_WITNESS;
}

void succession_plan(const struct peer_seen *nodes, size_t count, const struct witness *witness,
                     struct succession *plan)
{
    struct survey_of_logs logs = {nodes, MIN_OF(count, SUCCESSION_MAX_NODES), witness, plan};
    *plan = (struct succession){0};
    set_strangers_aside(&logs);
    size_t master = find_master(&logs);
    plan->source = master != NO_NODE && yields(&logs, 0, master) ? master : find_best_log(&logs);
    plan->must_copy = plan->source != 0 && log_has_more(nodes[plan->source].hello, nodes[0].hello);
    set_parted_aside(&logs, master);
    if (plan->doubt != DOUBT_NONE || plan->source == master)
        return;
    if (!check_witness(&logs))
        plan->doubt = DOUBT_WITNESS;
    else if (!check_silence(&logs))
        plan->doubt = DOUBT_SILENCE;
    check_deletions(&logs);
}
