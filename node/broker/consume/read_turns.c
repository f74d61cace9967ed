#include "node/broker/consume/read_turns.h"

#include "common/clock.h"

#define CALLED_A_STEP 64

void read_turn_begin(struct read_turn *turn, struct quotas *quotas, struct bytes account,
                     struct position position)
{
    turn->is_counted =
        quotas_find(quotas, position.topic, position.group, account, &turn->subjects);
}

static bool is_in_debt(const struct quota_subject *subject)
{
    int64_t turn_ns = quota_next_turn_ns(subject, QUOTA_RECEIVE_MESSAGES);
    return turn_ns && turn_ns > steady_ns();
}

static struct quota_subject *find_limiting(const struct read_turn *turn)
{
    for (size_t i = 0; i < QUOTA_KIND_COUNT; i++) {
        struct quota_subject *subject = turn->subjects.of[i];
        if (subject &&
            (is_in_debt(subject) || (!turn->is_called && TAILQ_FIRST(&subject->readers))))
            return subject;
    }
    return NULL;
}

static void end_delay(struct read_turn *turn)
{
    struct quota_subject *account = turn->subjects.of[QUOTA_OF_ACCOUNT];
    if (account && turn->delayed_since_ns)
        account->use.delay_ns += (uint64_t)(steady_ns() - turn->delayed_since_ns);
    turn->delayed_since_ns = 0;
}

static void lower(size_t *most, int64_t limit)
{
    if (limit && (size_t)limit < *most)
        *most = (size_t)limit;
}

bool read_turn_has_come(struct read_turn *turn, size_t *max_messages, size_t *max_bytes)
{
    if (!turn->is_counted)
        return true;
    struct quota_subject *limiting = turn->waits_at ? turn->waits_at : find_limiting(turn);
    if (limiting && !turn->delayed_since_ns) {
        struct quota_subject *account = turn->subjects.of[QUOTA_OF_ACCOUNT];
        turn->delayed_since_ns = steady_ns();
        limiting->times_exceeded++;
        if (account)
            account->use.delayed++;
    }
    turn->held_by = limiting;
    if (limiting)
        return false;
    end_delay(turn);
    for (size_t i = 0; i < QUOTA_KIND_COUNT; i++) {
        const struct quota_subject *subject = turn->subjects.of[i];
        if (subject) {
            lower(max_messages, subject->quota.limits[QUOTA_RECEIVE_MESSAGES]);
            lower(max_bytes, subject->quota.limits[QUOTA_RECEIVE_BYTES]);
        }
    }
    return true;
}

static void leave_line(struct read_turn *turn)
{
    TAILQ_REMOVE(&turn->waits_at->readers, turn, link);
    turn->waits_at = NULL;
}

/* A reader that is woken is charged before the next one is looked at. */
static void call_readers(void *arg)
{
    struct quota_subject *subject = arg;
    struct read_turn *turn;
    for (size_t i = 0; (turn = TAILQ_FIRST(&subject->readers)); i++) {
        if (i == CALLED_A_STEP || is_in_debt(subject)) {
            timer_once_at(subject->readers_timer,
                          quota_next_turn_ns(subject, QUOTA_RECEIVE_MESSAGES));
            return;
        }
        leave_line(turn);
        turn->is_called = true;
        long_poll_wake(turn->poll);
    }
}

void read_turn_await(struct read_turn *turn, struct long_polls *polls, struct long_poll *poll,
                     struct position position, int64_t wait_ms)
{
    long_poll_park(polls, poll, position, 0, wait_ms);
    if (turn->waits_at)
        return;
    struct quota_subject *subject = turn->waits_at = turn->held_by;
    turn->poll = poll;
    if (!subject->readers_timer)
        subject->readers_timer = timer_new(polls->journal->loop, call_readers, subject);
    if (TAILQ_EMPTY(&subject->readers))
        timer_once_at(subject->readers_timer, quota_next_turn_ns(subject, QUOTA_RECEIVE_MESSAGES));
    TAILQ_INSERT_TAIL(&subject->readers, turn, link);
}

void read_turn_charge(struct read_turn *turn, size_t messages, size_t bytes)
{
    if (turn->is_counted && messages)
        quotas_charge(&turn->subjects, QUOTA_RECEIVE_MESSAGES, messages, bytes);
}

void read_turn_end(struct read_turn *turn)
{
    if (turn->waits_at)
        leave_line(turn);
    end_delay(turn);
}
