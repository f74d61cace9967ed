#include "node/broker/quota/send_turns.h"

#include "common/clock.h"
#include "common/memory.h"

/* Two of these and the longest wait fit in a send's 3 s. */
#define REFUSAL_PAUSE_MS 300
#define WAITING_MAX_BYTES_A_QUOTA ((size_t)32 << 20)
#define WAITING_MAX_BYTES_IN_ALL ((size_t)128 << 20)
#define OVERHEAD_BYTES 1024
#define RELEASED_A_STEP 256
/* Waiting sends go on together, and share a sync. One by one they would keep the disk busy, and
 * other tenants' sends would wait behind their syncs. */
#define RELEASE_EVERY_NS (INT64_C(20) * NS_PER_MS)

struct send_turns {
    struct quotas *quotas;
    /* By time and then by arrival. An entry's extra bytes point to its waiter. */
    struct sorted_map waiters;
    uint64_t arrivals;
    size_t waiting_bytes;
    struct timer *timer;
    bool stopped;
};

/* The subject whose turn comes last. If all allow it now, one whose earlier sends still wait. */
static struct quota_subject *find_limiting(const struct quota_subjects *subjects, int64_t *at_ns)
{
    struct quota_subject *limiting = NULL;
    int64_t now_ns = 0;
    *at_ns = 0;
    for (size_t i = 0; i < QUOTA_KIND_COUNT; i++) {
        struct quota_subject *subject = subjects->of[i];
        int64_t turn_ns = quota_next_turn_ns(subject, QUOTA_SEND_MESSAGES);
        if (!turn_ns)
            continue;
        now_ns = now_ns ? now_ns : steady_ns();
        if ((turn_ns > now_ns || subject->waiting_sends) && MAX_OF(turn_ns, now_ns) > *at_ns) {
            limiting = subject;
            *at_ns = MAX_OF(turn_ns, now_ns);
        }
    }
    return limiting;
}

static void note_turn(const struct quota_subjects *subjects, const struct send_turn *turn,
                      bool is_refused)
{
    struct quota_subject *account = subjects->of[QUOTA_OF_ACCOUNT];
    int64_t delay_ns = turn->at_ns - steady_ns();
    turn->subject->times_exceeded++;
    if (account && is_refused) {
        account->use.refused++;
    } else if (account) {
        account->use.delayed++;
        account->use.delay_ns += (uint64_t)MAX_OF(delay_ns, 0);
    }
}

static bool has_room(const struct send_turns *turns, const struct quota_subject *subject)
{
    return subject->waiting_bytes < WAITING_MAX_BYTES_A_QUOTA &&
           turns->waiting_bytes < WAITING_MAX_BYTES_IN_ALL;
}

static void plan_wait(const struct send_turns *turns, struct send *send, size_t bytes)
{
    struct send_turn *turn = &send->turn;
    int64_t now_ns = steady_ns();
    bool fits = has_room(turns, turn->subject);
    turn->is_late = !fits || turn->at_ns - now_ns > (int64_t)QUOTA_WAIT_MAX_MS * NS_PER_MS;
    turn->is_granted = !turn->is_late || send->pace == PACE_MUST_WAIT;
    turn->bytes = OVERHEAD_BYTES + (turn->is_granted ? bytes : 0);
    if (!turn->is_granted)
        turn->at_ns = now_ns + (fits ? (int64_t)REFUSAL_PAUSE_MS * NS_PER_MS : 0);
}

bool send_turns_take(struct send_turns *turns, struct bytes account, struct send *send,
                     struct refusal *refusal)
{
    struct send_turn *turn = &send->turn;
    struct quota_subjects subjects;
    *turn = (struct send_turn){0};
    if (send->pace == PACE_HAS_WAITED || turns->stopped ||
        !quotas_find(turns->quotas, send->topic, NO_BYTES, account, &subjects))
        return true;
    size_t bytes = 0;
    for (size_t i = 0; i < send->count; i++)
        bytes += record_encoded_size(&send->records[i]);

    if (send->pace == PACE_ONE_WAY) {
        quotas_charge(&subjects, QUOTA_SEND_MESSAGES, send->count, bytes);
        turn->subject = find_limiting(&subjects, &turn->at_ns);
        if (turn->subject)
            note_turn(&subjects, turn, false);
        return true;
    }
    turn->subject = find_limiting(&subjects, &turn->at_ns);
    if (turn->subject)
        plan_wait(turns, send, bytes);
    if (!turn->subject || turn->is_granted)
        quotas_charge(&subjects, QUOTA_SEND_MESSAGES, send->count, bytes);
    if (!turn->subject)
        return true;
    note_turn(&subjects, turn, !turn->is_granted);
    const struct quota *quota = &turn->subject->quota;
    return refuse(refusal, REASON_OVER_QUOTA,
                  "over quota: %s %s sends faster than it may, and nothing was stored; send it "
                  "again later",
                  quota_kind_names[quota->kind], quota->name);
}

static const struct sorted_entry *first_entry(const struct send_turns *turns)
{
    return sorted_next(&turns->waiters.view, &(struct sorted_cursor){0});
}

static struct turn_waiter *waiter_of(const struct sorted_entry *entry)
{
    return *(struct turn_waiter *const *)(const void *)entry->extra;
}

static struct turn_waiter *take_first(struct send_turns *turns)
{
    const struct sorted_entry *entry = first_entry(turns);
    struct turn_waiter *waiter = waiter_of(entry);
    uint8_t key[16];
    memcpy(key, sorted_key(entry).data, sizeof key);
    sorted_remove(&turns->waiters, (struct bytes){key, sizeof key});
    turns->waiting_bytes -= waiter->turn.bytes;
    waiter->turn.subject->waiting_bytes -= waiter->turn.bytes;
    waiter->turn.subject->waiting_sends -= waiter->turn.is_granted;
    return waiter;
}

static void release_at(struct send_turns *turns, int64_t at_ns)
{
    timer_once_at(turns->timer, (at_ns / RELEASE_EVERY_NS + 1) * RELEASE_EVERY_NS);
}

static void release_due(void *arg)
{
    struct send_turns *turns = arg;
    int64_t now_ns = steady_ns();
    const struct sorted_entry *entry;
    for (size_t i = 0; (entry = first_entry(turns)); i++) {
        int64_t at_ns = (int64_t)load_be64(sorted_key(entry).data);
        if (at_ns > now_ns) {
            release_at(turns, at_ns);
            return;
        }
        if (i == RELEASED_A_STEP) {
            timer_once(turns->timer, 0);
            return;
        }
        struct turn_waiter *waiter = take_first(turns);
        struct send_turn *turn = &waiter->turn;
        /* A long pause is taken in parts, so that a raised quota ends it. */
        turn->at_ns = MIN_OF(turn->at_ns, quota_next_turn_ns(turn->subject, QUOTA_SEND_MESSAGES));
        if (turn->at_ns > now_ns)
            send_turns_await(turns, waiter);
        else
            waiter->done(waiter);
    }
}

void send_turns_await(struct send_turns *turns, struct turn_waiter *waiter)
{
    const struct send_turn *turn = &waiter->turn;
    uint8_t key[16];
    int64_t at_ns = MIN_OF(turn->at_ns, steady_ns() + (int64_t)QUOTA_WAIT_MAX_MS * NS_PER_MS);
    store_be64(key, (uint64_t)at_ns);
    store_be64(key + 8, turns->arrivals++);
    struct sorted_entry *entry =
        sorted_entry_new((struct bytes){key, sizeof key}, BYTES(""), sizeof(struct turn_waiter *));
    *(struct turn_waiter **)(void *)entry->extra = waiter;
    sorted_put(&turns->waiters, entry);
    turns->waiting_bytes += turn->bytes;
    turn->subject->waiting_bytes += turn->bytes;
    turn->subject->waiting_sends += turn->is_granted;
    if (first_entry(turns) == entry)
        release_at(turns, at_ns);
}

struct quota_subject *send_turns_subject(struct send_turns *turns, struct bytes account,
                                         struct bytes topic)
{
    struct quota_subjects subjects;
    (void)quotas_find(turns->quotas, topic, NO_BYTES, account, &subjects);
    for (size_t i = QUOTA_KIND_COUNT; i-- > 0;) {
        struct quota_subject *subject = subjects.of[i];
        if (subject &&
            (subject->quota.limits[QUOTA_SEND_MESSAGES] || subject->quota.limits[QUOTA_SEND_BYTES]))
            return subject;
    }
    return NULL;
}

void send_turns_release(struct send_turns *turns)
{
    while (turns->waiters.view.count) {
        struct turn_waiter *waiter = take_first(turns);
        waiter->done(waiter);
    }
}

void send_turns_stop(struct send_turns *turns)
{
    turns->stopped = true;
    send_turns_release(turns);
}

struct send_turns *send_turns_new(struct loop *loop, struct quotas *quotas)
{
    struct send_turns *turns = NEW(struct send_turns);
    turns->quotas = quotas;
    turns->timer = timer_new(loop, release_due, turns);
    return turns;
}

void send_turns_free(struct send_turns *turns)
{
    INVARIANT(turns->waiters.view.count == 0);
    sorted_clear(&turns->waiters);
    timer_free(turns->timer);
    free(turns);
}
