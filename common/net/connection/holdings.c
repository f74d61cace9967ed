/* A connection's buffers against its server's budget: what it may read, and when it must go. */
#include <errno.h>

#include "common/net/connection/state.h"

#define WATCH_EVERY_MS 1000
/* Less than this is a trickle, and does not end a stall. */
#define PROGRESS_BYTES (16u << 10)
#define STALL_SECONDS 120
#define STALL_SECONDS_WHEN_TIGHT 3

void connection_limit(struct connection *connection, struct budget *budget,
                      const struct framing *framing)
{
    connection->holdings.budget = budget;
    connection->holdings.framing = framing;
}

bool holdings_are_tight(const struct connection *connection)
{
    const struct holdings *holdings = &connection->holdings;
    return holdings->budget && (holdings->claim || budget_input_is_tight(holdings->budget));
}

static bool evict(struct connection *connection, const char *reason)
{
    struct error why;
    error_set(&why, "%s", reason);
    why.system_code = ENOBUFS;
    return connection_fail(connection, &why);
}

static bool evict_for_output(struct connection *connection)
{
    return evict(connection, "it has too many unread answers while maxBufferedBytes is used up");
}

static bool has_stalled(struct flow *flow, bool owes_progress, bool tight)
{
    if (!owes_progress || flow->moved >= PROGRESS_BYTES) {
        flow->moved = 0;
        flow->stalled_seconds = 0;
        return false;
    }
    return ++flow->stalled_seconds >= (tight ? STALL_SECONDS_WHEN_TIGHT : STALL_SECONDS);
}

static void check_progress(void *arg)
{
    struct connection *connection = arg;
    struct holdings *holdings = &connection->holdings;
    struct budget *budget = holdings->budget;
    bool holds_input = holdings->in.counted > 0 || holdings->claim;
    size_t output = holdings->out.counted;
    if (has_stalled(&holdings->in, holds_input && connection->reading,
                    budget_input_is_tight(budget) || budget_has_waiting_claims(budget))) {
        evict(connection, "it stopped in the middle of a frame");
    } else if (has_stalled(&holdings->out, output > 0,
                           output > BUDGET_FREE_BYTES && budget_output_is_tight(budget))) {
        evict(connection, "it stopped reading its answers");
    } else if (budget_evicts_output(budget, output, false)) {
        evict_for_output(connection);
    } else if (!holds_input && output == 0) {
        holdings->watching = false;
        timer_stop(holdings->watch);
    }
}

static void watch(struct connection *connection)
{
    struct holdings *holdings = &connection->holdings;
    if (holdings->watching)
        return;
    if (!holdings->watch)
        holdings->watch = timer_new(connection->loop, check_progress, connection);
    holdings->watching = true;
    timer_every(holdings->watch, WATCH_EVERY_MS);
}

void holdings_note_input(struct connection *connection, size_t used)
{
    struct holdings *holdings = &connection->holdings;
    if (!holdings->budget)
        return;
    if (used > 0) {
        holdings->in.stalled_seconds = 0;
        holdings->has_finished_a_frame = true;
        holdings->claim_is_spent = holdings->claim != NULL;
    }
    /* An owner that has paused still holds the frame, so the claim lasts until it reads on. */
    if (holdings->claim_is_spent && !connection->paused) {
        claim_free(holdings->claim);
        holdings->claim = NULL;
        holdings->claim_is_spent = false;
    }
    size_t held = connection->input.capacity;
    if (held <= BUDGET_FREE_BYTES || (holdings->claim && !connection->starved))
        held = 0;
    if (held == holdings->in.counted)
        return;
    budget_count_input(holdings->budget, holdings->in.counted, held);
    holdings->in.counted = held;
    watch(connection);
}

static void claim_came(void *arg)
{
    struct connection *connection = arg;
    connection->starved = false;
    reading_update(connection);
    holdings_note_input(connection, 0);
}

/* TLS yields nothing before a record ends, so a small remainder would not shrink as we read, and a
 * record would take thousands of passes. */
static size_t worth_a_read(const struct connection *connection, size_t missing)
{
    return connection->security.session ? MAX_OF(missing, BUDGET_FREE_BYTES) : missing;
}

size_t holdings_allowance(struct connection *connection)
{
    struct holdings *holdings = &connection->holdings;
    if (!holdings_are_tight(connection))
        return SIZE_MAX;
    size_t carried = connection->input.size;
    if (!holdings->claim && carried < BUDGET_FREE_BYTES)
        return worth_a_read(connection, BUDGET_FREE_BYTES - carried);
    if (!holdings->claim) {
        holdings->claim =
            claim_new(holdings->budget, holdings->framing->measure(connection->input.data),
                      holdings->has_finished_a_frame, connection->loop, claim_came, connection);
        watch(connection);
    }
    size_t granted = claim_granted_bytes(holdings->claim);
    INVARIANT(granted == 0 || granted > carried);
    connection->starved = granted == 0;
    reading_update(connection);
    return granted > 0 ? worth_a_read(connection, granted - carried) : 0;
}

/* Memory that a large buffer has yet to touch costs nothing. */
static size_t resident_bytes(const struct buffer *buffer)
{
    return MIN_OF(buffer->capacity, buffer->size + (128u << 10));
}

bool holdings_note_output(struct connection *connection)
{
    struct holdings *holdings = &connection->holdings;
    size_t held = resident_bytes(&connection->output.own) +
                  resident_bytes(&connection->output.pieces) +
                  resident_bytes(&connection->security.sealed);
    size_t before = holdings->out.counted;
    if (!holdings->budget || held == before)
        return true;
    budget_count_output(holdings->budget, before, held);
    holdings->out.counted = held;
    if (held == 0)
        holdings->out.stalled_seconds = 0;
    watch(connection);
    return held < before || !budget_evicts_output(holdings->budget, held, true) ||
           evict_for_output(connection);
}

void holdings_release(struct connection *connection)
{
    struct holdings *holdings = &connection->holdings;
    if (!holdings->budget)
        return;
    budget_count_input(holdings->budget, holdings->in.counted, 0);
    budget_count_output(holdings->budget, holdings->out.counted, 0);
    claim_free(holdings->claim);
    timer_free(holdings->watch);
    *holdings = (struct holdings){0};
}
