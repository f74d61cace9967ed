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
    connection->buffer_usage.budget = budget;
    connection->buffer_usage.framing = framing;
}

bool buffer_usage_is_tight(const struct connection *connection)
{
    const struct buffer_usage *buffer_usage = &connection->buffer_usage;
    return buffer_usage->budget &&
           (buffer_usage->claim || budget_input_is_tight(buffer_usage->budget));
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
    struct buffer_usage *buffer_usage = &connection->buffer_usage;
    struct budget *budget = buffer_usage->budget;
    bool holds_input = buffer_usage->in.counted > 0 || buffer_usage->claim;
    size_t output = buffer_usage->out.counted;
    if (has_stalled(&buffer_usage->in, holds_input && connection->reading,
                    budget_input_is_tight(budget) || budget_has_waiting_claims(budget))) {
        evict(connection, "it stopped in the middle of a frame");
    } else if (has_stalled(&buffer_usage->out, output > 0,
                           output > BUDGET_FREE_BYTES && budget_output_is_tight(budget))) {
        evict(connection, "it stopped reading its answers");
    } else if (budget_evicts_output(budget, output, false)) {
        evict_for_output(connection);
    } else if (!holds_input && output == 0) {
        buffer_usage->watching = false;
        timer_stop(buffer_usage->watch);
    }
}

static void watch(struct connection *connection)
{
    struct buffer_usage *buffer_usage = &connection->buffer_usage;
    if (buffer_usage->watching)
        return;
    if (!buffer_usage->watch)
        buffer_usage->watch = timer_new(connection->loop, check_progress, connection);
    buffer_usage->watching = true;
    timer_every(buffer_usage->watch, WATCH_EVERY_MS);
}

void buffer_usage_note_input(struct connection *connection, size_t used)
{
    struct buffer_usage *buffer_usage = &connection->buffer_usage;
    if (!buffer_usage->budget)
        return;
    if (used > 0) {
        buffer_usage->in.stalled_seconds = 0;
        buffer_usage->has_finished_a_frame = true;
        buffer_usage->claim_is_spent = buffer_usage->claim != NULL;
    }
    /* An owner that has paused still holds the frame, so the claim lasts until it reads on. */
    if (buffer_usage->claim_is_spent && !connection->paused) {
        claim_free(buffer_usage->claim);
        buffer_usage->claim = NULL;
        buffer_usage->claim_is_spent = false;
    }
    size_t held = connection->input.capacity;
    if (held <= BUDGET_FREE_BYTES || (buffer_usage->claim && !connection->starved))
        held = 0;
    if (held == buffer_usage->in.counted)
        return;
    budget_count_input(buffer_usage->budget, buffer_usage->in.counted, held);
    buffer_usage->in.counted = held;
    watch(connection);
}

static void claim_came(void *arg)
{
    struct connection *connection = arg;
    connection->starved = false;
    reading_update(connection);
    buffer_usage_note_input(connection, 0);
}

/* TLS yields nothing before a record ends, so a small remainder would not shrink as we read, and a
 * record would take thousands of passes. */
static size_t worth_a_read(const struct connection *connection, size_t missing)
{
    return connection->security.session ? MAX_OF(missing, BUDGET_FREE_BYTES) : missing;
}

size_t buffer_usage_allowance(struct connection *connection)
{
    struct buffer_usage *buffer_usage = &connection->buffer_usage;
    if (!buffer_usage_is_tight(connection))
        return SIZE_MAX;
    size_t carried = connection->input.size;
    if (!buffer_usage->claim && carried < BUDGET_FREE_BYTES)
        return worth_a_read(connection, BUDGET_FREE_BYTES - carried);
    if (!buffer_usage->claim) {
        buffer_usage->claim =
            claim_new(buffer_usage->budget, buffer_usage->framing->measure(connection->input.data),
                      buffer_usage->has_finished_a_frame, connection->loop, claim_came, connection);
        watch(connection);
    }
    size_t granted = claim_granted_bytes(buffer_usage->claim);
    INVARIANT(granted == 0 || granted > carried);
    connection->starved = granted == 0;
    reading_update(connection);
    return granted > 0 ? worth_a_read(connection, granted - carried) : 0;
}

/* Memory that a large buffer has yet to touch costs nothing. */
static size_t resident_bytes(const struct buffer *buffer)
{
    return MIN_OF(buffer->capacity, buffer->size + OUTPUT_ROOM_BYTES);
}

bool buffer_usage_note_output(struct connection *connection)
{
    struct buffer_usage *buffer_usage = &connection->buffer_usage;
    size_t held = resident_bytes(&connection->output.own) +
                  resident_bytes(&connection->output.pieces) +
                  resident_bytes(&connection->security.sealed);
    size_t before = buffer_usage->out.counted;
    if (!buffer_usage->budget || held == before)
        return true;
    budget_count_output(buffer_usage->budget, before, held);
    buffer_usage->out.counted = held;
    if (held == 0)
        buffer_usage->out.stalled_seconds = 0;
    watch(connection);
    return held < before || !budget_evicts_output(buffer_usage->budget, held, true) ||
           evict_for_output(connection);
}

void buffer_usage_release(struct connection *connection)
{
    struct buffer_usage *buffer_usage = &connection->buffer_usage;
    if (!buffer_usage->budget)
        return;
    budget_count_input(buffer_usage->budget, buffer_usage->in.counted, 0);
    budget_count_output(buffer_usage->budget, buffer_usage->out.counted, 0);
    claim_free(buffer_usage->claim);
    timer_free(buffer_usage->watch);
    *buffer_usage = (struct buffer_usage){0};
}
