#include "ha/decide/history.h"

#include "common/bytes.h"
#include "ha/decide/weaken.h"

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int epoch_compare(struct epoch a, struct epoch b)
{
    if (a.term != b.term)
        return compare_numbers(a.term, b.term);
    if (a.starts != b.starts)
        return compare_numbers(a.starts, b.starts);
    return compare_numbers(a.id, b.id);
}

static size_t epochs_held(const struct history *history)
{
    size_t count = history->count;
    while (count > 0 && history->epochs[count - 1].offset >= history->end)
        count--;
    return count;
}

/* Where the bytes before entry index end. */
static uint64_t end_before(const struct history *history, size_t index)
{
    return index < history->count ? MIN_OF(history->epochs[index].offset, history->end)
                                  : history->end;
}

static bool lossy_from(const struct history *history, size_t index)
{
    for (; index < history->count; index++)
        if (history->epochs[index].lossy)
            return true;
    return false;
}

struct epoch history_last_epoch(const struct history *history)
{
    size_t count = epochs_held(history);
    return count ? history->epochs[count - 1].epoch : (struct epoch){0};
}

int history_compare(const struct history *a, const struct history *b)
{
    int order = epoch_compare(history_last_epoch(a), history_last_epoch(b));
    return order ? order : compare_numbers(a->end, b->end);
}

bool history_is_valid(const struct history *history)
{
    for (size_t i = 1; i < history->count; i++) {
        const struct epoch_start *older = &history->epochs[i - 1], *newer = &history->epochs[i];
        if (older->offset >= newer->offset || epoch_compare(older->epoch, newer->epoch) >= 0)
            return false;
    }
    return history->first <= history->end;
}

uint64_t history_log_id(const struct history *history)
{
    return epochs_held(history) ? history->epochs[0].epoch.id : 0;
}

/* How many entries there are up to and including that epoch's, or 0 if the log lacks it. */
static size_t count_through(const struct history *history, struct epoch epoch)
{
    size_t count = epochs_held(history);
    while (count > 0 && epoch_compare(history->epochs[count - 1].epoch, epoch) != 0)
        count--;
    return count;
}

bool history_has_epoch(const struct history *history, struct epoch epoch)
{
    return count_through(history, epoch) > 0;
}

struct log_mark history_mark(const struct history *history, uint64_t end)
{
    struct history before = *history;
    before.end = MIN_OF(end, history->end);
    return (struct log_mark){history_last_epoch(&before), before.end};
}

bool history_holds(const struct history *history, struct log_mark mark)
{
    size_t count = mark.epoch.id ? count_through(history, mark.epoch) : 0;
    return (count > 0 || !mark.epoch.id) && end_before(history, count) >= mark.end;
}

static struct common_history without_shared_epoch(const struct history *ours,
                                                  const struct history *theirs)
{
    struct common_history common = {.kinship = KIN_NONE, .lossy = lossy_from(theirs, 0)};
    uint64_t first = MAX_OF(ours->first, theirs->first);
    uint64_t end = MIN_OF(end_before(ours, 0), end_before(theirs, 0));
    bool only_epoch_zero = epochs_held(ours) == 0;
    if (only_epoch_zero && ours->first == ours->end) {
        common.kinship = KIN_SHARED;
    } else if (first < end) {
        common.kinship = KIN_BY_CONTENT;
        common.first = first;
        common.end = end;
    } else if (only_epoch_zero && ours->end <= MIN_OF(theirs->first, end_before(theirs, 0))) {
        common.kinship = KIN_UNPROVEN;
    }
    return common;
}

struct common_history history_in_common(const struct history *ours, const struct history *theirs)
{
    size_t i = epochs_held(ours), j = epochs_held(theirs);
    while (i > 0 && j > 0) {
        const struct epoch_start *our = &ours->epochs[i - 1], *their = &theirs->epochs[j - 1];
        int order = epoch_compare(our->epoch, their->epoch);
        if ((order == 0 && our->offset == their->offset) ||
            (WEAKENED(WEAK_LAST_EPOCH_ONLY) && order > 0))
            return (struct common_history){
                .kinship = KIN_SHARED,
                .end = MIN_OF(end_before(ours, i), end_before(theirs, j)),
                .lossy = lossy_from(theirs, j),
            };
        i -= order >= 0;
        j -= order <= 0;
    }
    return without_shared_epoch(ours, theirs);
}

bool history_ran_apart(const struct history *log, const struct history *group)
{
    struct common_history common = history_in_common(log, group);
    if (common.kinship != KIN_SHARED || WEAKENED(WEAK_HEED_TRIED_BACKUP))
        return false;
    /* Only fixed roles count starts. */
    for (size_t i = 1; i < epochs_held(log); i++)
        if (log->epochs[i].offset >= common.end && log->epochs[i].epoch.starts > 0 &&
            log->epochs[i - 1].epoch.starts == 0)
            return true;
    return false;
}

static bool has_missed(const struct history *log, const struct history *group, uint64_t confirm)
{
    struct common_history common = history_in_common(group, log);
    return common.kinship == KIN_SHARED && common.end < confirm && !common.lossy &&
           !history_ran_apart(group, log);
}

bool history_is_better(const struct history *a, uint64_t a_confirm, const struct history *b,
                       uint64_t b_confirm)
{
    bool a_missed = has_missed(a, b, b_confirm), b_missed = has_missed(b, a, a_confirm);
    return a_missed != b_missed ? b_missed : history_compare(a, b) > 0;
}
