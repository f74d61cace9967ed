#include "node/broker/admission.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/random.h"

#define RETRY_MS 20
#define OVERHEAD_BYTES 1024
/* An older master would take a forward id for part of what the client signed. */
#define NUMBERED_SINCE_FORMAT 2
/* One for each protocol. */
#define WATCHERS_MAX 2

TAILQ_HEAD(waiting_calls, waiting_call);

struct admission {
    const struct journal *journal;
    bool forwards;
    int64_t courtesy_ms;
    bool has_taken_sends;
    bool has_master; /* Another node, to forward to. */
    bool stopped;
    enum route_standing standing;
    struct admission_watcher watchers[WATCHERS_MAX];
    size_t watcher_count;

    struct waiting_calls held;    /* In order of arrival, which sends must keep. */
    struct waiting_calls appends; /* Held or forwarded, in the same order. */
    struct timer *retry_timer;
    bool retry_due;
    size_t bytes;
    uint64_t id;
    uint64_t next_number;
};

static void push_back(struct admission *admission)
{
    if (admission->stopped)
        return;
    bool held =
        store_is_congested(admission->journal->store) || admission->bytes > ADMISSION_MAX_BYTES / 2;
    for (size_t i = 0; i < admission->watcher_count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it misreads TAILQ_CONCAT. */
        admission->watchers[i].hold_appends(admission->watchers[i].arg, held);
}

static enum admission_verdict turn_away(const struct admission *admission, struct refusal *refusal)
{
    refusal->reason = REASON_NOT_MASTER;
    if (admission->stopped)
        refuse(refusal, REASON_STOPPING, "this node is stopping");
    else if (replica_may_append(admission->journal->replica, &refusal->why))
        refuse(refusal, REASON_NOT_MASTER, "this node was not the master in time");
    return ADMISSION_REFUSE;
}

static bool is_ready_master(const struct admission *admission, unsigned traits)
{
    struct error why;
    return journal_is_master(admission->journal) &&
           (!(traits & CALL_APPENDS) || replica_may_append(admission->journal->replica, &why));
}

static bool may_forward(const struct admission *admission, unsigned traits)
{
    return admission->forwards || traits & CALL_ALWAYS_FORWARDED ||
           admission_courtesy_left_ms(admission) > 0;
}

void admission_set_standing(struct admission *admission, enum route_standing standing)
{
    admission->standing = standing;
}

bool admission_check_standing(const struct admission *admission, struct refusal *refusal)
{
    if (admission->standing == STANDING_FORGOTTEN)
        return refuse(refusal, REASON_NOT_MASTER,
                      "this node's replica group was forgotten; see 'gantry doctor'");
    if (admission->standing == STANDING_UNASKED &&
        replica_role(admission->journal->replica) != ROLE_SLAVE)
        return refuse(refusal, REASON_NOT_MASTER,
                      "this node has yet to register with a nameserver");
    return true;
}

enum admission_verdict admission_check(struct admission *admission, unsigned traits,
                                       struct refusal *refusal)
{
    if (admission->stopped)
        return turn_away(admission, refusal);
    if (traits & CALL_FROM_CLIENT && !admission_check_standing(admission, refusal))
        return ADMISSION_REFUSE;
    bool prefers_master =
        traits & CALL_MASTER_FIRST && admission->has_master && may_forward(admission, traits);
    if (!(traits & CALL_MASTER_ONLY) && !prefers_master)
        return ADMISSION_SERVE;
    if (is_ready_master(admission, traits) && TAILQ_EMPTY(&admission->held)) {
        admission->has_taken_sends |= (traits & CALL_FROM_PRODUCER) != 0;
        return ADMISSION_SERVE;
    }
    /* With nowhere else to go, the operation itself says why this master cannot append. */
    if (!may_forward(admission, 0) && journal_is_master(admission->journal))
        return ADMISSION_SERVE;
    if (!may_forward(admission, traits) || (admission->has_master && traits & CALL_WAS_FORWARDED))
        return turn_away(admission, refusal);
    if (admission->bytes <= ADMISSION_MAX_BYTES)
        return ADMISSION_WAIT;
    refuse(refusal, REASON_OVERLOADED, "overloaded: too many requests are waiting for the master");
    return ADMISSION_REFUSE;
}

static void hold(struct admission *admission, struct waiting_call *call)
{
    struct waiting_call *before = TAILQ_LAST(&admission->held, waiting_calls);
    while (before && before->number > call->number)
        before = TAILQ_PREV(before, waiting_calls, link);
    if (before)
        TAILQ_INSERT_AFTER(&admission->held, before, call, link);
    else
        TAILQ_INSERT_HEAD(&admission->held, call, link);
    if (!admission->retry_due)
        timer_once(admission->retry_timer, RETRY_MS);
    admission->retry_due = true;
}

static struct forward_id id_of(const struct admission *admission, const struct waiting_call *call)
{
    if (!call->is_numbered)
        return (struct forward_id){0};
    return (struct forward_id){admission->id, call->number,
                               TAILQ_FIRST(&admission->appends)->number};
}

static void forward(struct admission *admission, struct waiting_call *call)
{
    call->is_numbered |= call->traits & CALL_APPENDS &&
                         store_format(admission->journal->store) >= NUMBERED_SINCE_FORMAT;
    call->type->forward(call, id_of(admission, call));
}

bool admission_check_share(const size_t *share, struct refusal *refusal)
{
    return !share || *share <= ADMISSION_SHARE_MAX_BYTES ||
           refuse(refusal, REASON_OVERLOADED,
                  "overloaded: too many sends under this quota are waiting for the master");
}

static size_t *count_of(struct admission *admission, const struct waiting_call *call)
{
    return call->share ? call->share : &admission->bytes;
}

void admission_wait(struct admission *admission, struct waiting_call *call)
{
    call->number = admission->next_number++;
    call->deadline_ms = steady_ms() + ADMISSION_HOLD_MS;
    call->is_numbered = false;
    *count_of(admission, call) += call->bytes + OVERHEAD_BYTES;
    if (call->traits & CALL_APPENDS)
        TAILQ_INSERT_TAIL(&admission->appends, call, append_link);
    push_back(admission);
    if (admission->has_master && TAILQ_EMPTY(&admission->held))
        forward(admission, call);
    else
        hold(admission, call);
}

/* After a lost connection the master may have acted. The next one knows that by the call's id. */
bool admission_retry(struct admission *admission, struct waiting_call *call)
{
    if (admission->stopped || steady_ms() >= call->deadline_ms)
        return false;
    hold(admission, call);
    return true;
}

void admission_finish(struct admission *admission, struct waiting_call *call)
{
    *count_of(admission, call) -= call->bytes + OVERHEAD_BYTES;
    if (call->traits & CALL_APPENDS)
        TAILQ_REMOVE(&admission->appends, call, append_link);
    push_back(admission);
}

static void release(struct admission *admission, struct waiting_call *call, int64_t now_ms)
{
    bool would_hop_twice = admission->has_master && call->traits & CALL_WAS_FORWARDED;
    if (admission->stopped || now_ms >= call->deadline_ms || would_hop_twice) {
        struct refusal refusal;
        turn_away(admission, &refusal);
        admission_finish(admission, call);
        call->type->refuse(call, &refusal);
    } else if (is_ready_master(admission, call->traits)) {
        /* It keeps its id, as this node's log may hold what it forwarded as a slave. */
        struct forward_id id = id_of(admission, call);
        admission_finish(admission, call);
        call->type->serve(call, id);
    } else if (admission->has_master) {
        forward(admission, call);
    } else {
        hold(admission, call);
    }
}

static void release_held(void *arg)
{
    struct admission *admission = arg;
    struct waiting_calls waiting = TAILQ_HEAD_INITIALIZER(waiting);
    TAILQ_CONCAT(&waiting, &admission->held, link);
    admission->retry_due = false;
    int64_t now_ms = steady_ms();
    struct waiting_call *next = NULL;
    for (struct waiting_call *call = TAILQ_FIRST(&waiting); call; call = next) {
        next = TAILQ_NEXT(call, link);
        release(admission, call, now_ms);
    }
}

static void follow(struct admission *admission, const char *address)
{
    admission->has_master = address != NULL;
    for (size_t i = 0; i < admission->watcher_count; i++)
        admission->watchers[i].master_changed(admission->watchers[i].arg, address);
}

static void replica_changed(void *arg)
{
    struct admission *admission = arg;
    const struct replica *replica = admission->journal->replica;
    if (admission->stopped)
        return;
    follow(admission, replica_role(replica) == ROLE_SLAVE ? replica_master_address(replica) : NULL);
    if (admission->retry_due)
        timer_once(admission->retry_timer, 0);
}

static void store_changed(void *arg, enum store_event event)
{
    if (event == STORE_PRESSURE)
        push_back(arg);
}

struct admission *admission_new(const struct journal *journal, bool forwards, int64_t courtesy_ms)
{
    struct admission *admission = NEW(struct admission);
    admission->journal = journal;
    admission->forwards = forwards;
    admission->courtesy_ms = courtesy_ms;
    admission->retry_timer = timer_new(journal->loop, release_held, admission);
    admission->id = (random_id() & INT64_MAX) | 1;
    TAILQ_INIT(&admission->held);
    TAILQ_INIT(&admission->appends);
    replica_watch(journal->replica, replica_changed, admission);
    store_watch(journal->store, store_changed, admission);
    return admission;
}

void admission_watch(struct admission *admission, struct admission_watcher watcher)
{
    INVARIANT(admission->watcher_count < WATCHERS_MAX);
    admission->watchers[admission->watcher_count++] = watcher;
}

void admission_stop(struct admission *admission)
{
    if (admission->stopped)
        return;
    admission->stopped = true;
    follow(admission, NULL);
    release_held(admission);
}

void admission_free(struct admission *admission)
{
    INVARIANT(admission->stopped);
    timer_free(admission->retry_timer);
    free(admission);
}

bool admission_owes_producers(const struct admission *admission)
{
    return admission->has_taken_sends && admission->courtesy_ms > 0;
}

int64_t admission_courtesy_left_ms(const struct admission *admission)
{
    int64_t since_ms = replica_handed_over_ms(admission->journal->replica);
    return since_ms ? since_ms + admission->courtesy_ms - steady_ms() : 0;
}

bool admission_is_busy(const struct admission *admission)
{
    return !TAILQ_EMPTY(&admission->appends);
}
