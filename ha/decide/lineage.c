#include "ha/decide/lineage.h"

#include "ha/decide/weaken.h"

static bool is_blank(const struct history *history)
{
    return history->first == history->end && !history_log_id(history);
}

bool logs_are_strangers(const struct hello *a, const struct hello *b)
{
    if (a->group_id && b->group_id)
        return a->group_id != b->group_id;
    if (is_blank(&a->history) || is_blank(&b->history) || WEAKENED(WEAK_NO_IDENTITY))
        return false;
    enum kinship kinship = history_in_common(&a->history, &b->history).kinship;
    if (history_log_id(&a->history) && history_log_id(&b->history))
        return kinship != KIN_SHARED;
    /* Only their content can tell two logs of Apache's apart. */
    return kinship == KIN_NONE && history_in_common(&b->history, &a->history).kinship == KIN_NONE;
}

bool log_has_more(const struct hello *node, const struct hello *other)
{
    struct common_history common = history_in_common(&other->history, &node->history);
    if (common.kinship == KIN_SHARED)
        return node->history.end > common.end;
    return history_compare(&node->history, &other->history) > 0;
}

bool log_may_be_cut(const struct hello *ours, const struct history *theirs, uint64_t cut)
{
    const struct history *own = &ours->history;
    if (cut >= own->end || !history_log_id(own) || WEAKENED(WEAK_CUT_CONFIRMED))
        return true;
    uint64_t term = history_last_epoch(own).term;
    const struct epoch_start *parting = NULL;
    for (size_t i = theirs->count; i-- > 0 && theirs->epochs[i].offset >= cut;) {
        parting = &theirs->epochs[i];
        if (parting->lossy && parting->epoch.term > term)
            return true;
    }
    if (!parting)
        return false;
    if (ours->confirmed.end)
        return cut >= ours->confirmed.end;
    /* Controller mode saves no mark and counts no starts, and its logs list no replicas to ask. */
    if (history_last_epoch(own).starts == 0 && parting->epoch.starts > 0)
        return false;
    /* With no word of what was acknowledged, only a promotion shows that the tail was not. */
    return parting->epoch.term > term;
}

bool log_yields(const struct hello *ours, const struct hello *theirs)
{
    struct common_history common = history_in_common(&ours->history, &theirs->history);
    return common.kinship != KIN_NONE && log_may_be_cut(ours, &theirs->history, common.end);
}

bool log_parts_by_restart(const struct hello *ours, const struct hello *theirs)
{
    const struct history *own = &ours->history;
    struct common_history common = history_in_common(own, &theirs->history);
    if (common.kinship != KIN_SHARED || common.end >= MIN_OF(own->end, theirs->history.end) ||
        history_last_epoch(own).term != history_mark(own, common.end).epoch.term)
        return false;
    return epoch_compare(history_mark(own, common.end + 1).epoch,
                         history_mark(own, common.end).epoch) != 0;
}

bool node_is_unlisted(const struct member *members, size_t count, uint64_t node_id)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].node_id == node_id)
            return false;
    return count > 0;
}

const struct member *member_at(const struct member *members, size_t count, const char *address)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(members[i].address, address) == 0)
            return &members[i];
    return NULL;
}
