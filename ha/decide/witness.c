#include "ha/decide/witness.h"

#include <inttypes.h>
#include <stdio.h>

#include "ha/decide/weaken.h"

#define NUMBER_COUNT 11

void witness_encode(const struct witness *witness, struct buffer *out)
{
    const struct epoch *led = &witness->epoch, *confirmed = &witness->confirmed.epoch;
    const uint64_t numbers[NUMBER_COUNT] = {
        witness->log_id,   witness->group_id,
        witness->replaces, led->term,
        led->starts,       led->id,
        confirmed->term,   confirmed->starts,
        confirmed->id,     witness->confirmed.end,
        witness->copies,
    };
    for (size_t i = 0; i < NUMBER_COUNT; i++)
        buffer_printf(out, "%" PRIu64 " ", numbers[i]);
    buffer_add(out, bytes_of(witness->replicas));
    const struct log_mark *deletion = &witness->deletion;
    const uint64_t later[] = {witness->fresh_end, deletion->epoch.term, deletion->epoch.starts,
                              deletion->epoch.id, deletion->end};
    for (size_t i = 0; i < COUNT_OF(later); i++)
        buffer_printf(out, " %" PRIu64, later[i]);
}

static uint64_t take_optional(struct bytes *text)
{
    struct bytes word;
    int64_t number = 0;
    bool has = bytes_split(text, ' ', &word) && bytes_to_int(word, &number);
    return has ? (uint64_t)MAX_OF(number, 0) : 0;
}

bool witness_decode(struct bytes text, struct witness *witness)
{
    uint64_t numbers[NUMBER_COUNT];
    struct bytes word;
    *witness = (struct witness){0};
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        int64_t number;
        if (!bytes_split(&text, ' ', &word) || !bytes_to_int(word, &number) || number < 0)
            return false;
        numbers[i] = (uint64_t)number;
    }
    /* Other releases may have more words after the addresses, or none. */
    if (!bytes_split(&text, ' ', &word))
        word = BYTES("");
    if (word.size >= WITNESS_REPLICAS_BYTES)
        return false;
    *witness = (struct witness){
        .log_id = numbers[0],
        .group_id = numbers[1],
        .replaces = numbers[2],
        .epoch = {numbers[3], numbers[4], numbers[5]},
        .confirmed = {{numbers[6], numbers[7], numbers[8]}, numbers[9]},
        .copies = (uint32_t)MIN_OF(numbers[10], UINT32_MAX),
    };
    snprintf(witness->replicas, sizeof witness->replicas, "%.*s", BYTES_ARG(word));
    witness->fresh_end = take_optional(&text);
    witness->deletion.epoch.term = take_optional(&text);
    witness->deletion.epoch.starts = take_optional(&text);
    witness->deletion.epoch.id = take_optional(&text);
    witness->deletion.end = take_optional(&text);
    return true;
}

void witness_add_replica(struct witness *witness, const char *address)
{
    size_t used = strlen(witness->replicas), room = sizeof witness->replicas - used;
    if (*address && strlen(address) + 1 < room && !witness_names(witness, bytes_of(address)))
        snprintf(witness->replicas + used, room, "%s;", address);
}

bool witness_names(const struct witness *witness, struct bytes address)
{
    for (struct bytes rest = bytes_of(witness->replicas), named; bytes_split(&rest, ';', &named);)
        if (named.size && bytes_equal(named, address))
            return true;
    return false;
}

bool witness_next_replica(struct bytes *rest, char address[HA_ADDRESS_BYTES])
{
    struct bytes named;
    if (!bytes_split(rest, ';', &named) || named.size == 0)
        return false;
    snprintf(address, HA_ADDRESS_BYTES, "%.*s", BYTES_ARG(named));
    return true;
}

bool witness_is_by(const struct witness *witness, const char *address)
{
    struct bytes rest = bytes_of(witness->replicas);
    char first[HA_ADDRESS_BYTES];
    return witness_next_replica(&rest, first) && strcmp(first, address) == 0;
}

bool witness_is_newer(const struct witness *a, const struct witness *b)
{
    int order = epoch_compare(a->epoch, b->epoch);
    if (order)
        return order > 0;
    if (a->confirmed.end != b->confirmed.end)
        return a->confirmed.end > b->confirmed.end;
    return a->fresh_end > b->fresh_end;
}

/* A table of epochs that was rebuilt after damage may lack its first entries. */
bool witness_is_of(const struct witness *witness, const struct history *history)
{
    return witness->log_id &&
           (witness->log_id == history_log_id(history) ||
            history_has_epoch(history, witness->epoch) || WEAKENED(WEAK_NO_IDENTITY));
}

bool witness_is_foreign(const struct witness *witness, const struct history *history)
{
    return witness->log_id && history_log_id(history) && !witness_is_of(witness, history);
}

bool witness_has_later_deletion(const struct witness *witness, const struct history *history)
{
    /* An old deletion's epoch may be missing from a table that was rebuilt. */
    bool is_passed = witness->deletion.end <= witness->confirmed.end &&
                     history_holds(history, witness->confirmed);
    return witness_is_of(witness, history) && !is_passed &&
           !history_holds(history, witness->deletion);
}

/* Without the witness, it looks like a group that was moved to fixed roles on purpose. */
static bool was_tried_out(const struct witness *witness, const struct history *log,
                          const struct history *group)
{
    return witness->group_id && history_has_epoch(group, witness->epoch) &&
           history_ran_apart(log, group) && history_in_common(log, group).end < group->end;
}

bool witness_prefers(const struct witness *witness, const struct history *a, uint64_t a_confirm,
                     const struct history *b, uint64_t b_confirm)
{
    bool a_is_apart = was_tried_out(witness, a, b), b_is_apart = was_tried_out(witness, b, a);
    return a_is_apart != b_is_apart ? b_is_apart : history_is_better(a, a_confirm, b, b_confirm);
}

enum testimony_verdict witness_judge(const struct witness *known, const struct witness *told,
                                     struct bytes address, bool as_master)
{
    if (!known->log_id || !told->log_id)
        return TESTIMONY_ACCEPTED;
    int order = epoch_compare(told->epoch, known->epoch);
    /* In controller mode the group's record says who leads. */
    if (told->log_id == known->log_id || order == 0 || WEAKENED(WEAK_NO_IDENTITY))
        return as_master && order < 0 && !told->group_id ? TESTIMONY_STALE : TESTIMONY_ACCEPTED;
    if (told->group_id && told->group_id == known->group_id)
        return TESTIMONY_ACCEPTED;
    /* A replica leads another log only once the others have none, or an operator has said so. */
    bool succeeds = told->replaces == known->log_id ||
                    (witness_names(known, address) && known->replaces != told->log_id);
    return as_master && succeeds ? TESTIMONY_ACCEPTED : TESTIMONY_FOREIGN;
}
