#include "node/broker/transaction/transactions.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/state/record_lookup.h"
#include "node/broker/transaction/orphans.h"
#include "store/properties.h"
#include "store/read.h"

#define SWEEP_MS 100
#define CHECKS_A_SWEEP 256
#define VISITS_A_SWEEP 16384
/* Producers find a new master within 30 s, and send it a heartbeat within 30 more. */
#define PRODUCERS_BACK_MS 60000
/* A half pins the log, so it cannot wait for a producer for ever. */
#define UNASKED_MAX_MS (72 * 3600 * 1000LL)
#define PRODUCER_GROUP_MAX_BYTES 255

struct transactions {
    const struct journal *journal;
    struct access *access;
    const struct node_settings *settings;
    const struct metadata *metadata;
    const struct clients *clients;
    struct halves halves;
    struct resumed resumed;
    struct orphans orphans;
    struct timer *sweep_timer;
    struct buffer properties;
    int64_t leading_since_ms;
};

/* Ours to set: a sender's own could pass for another half's. */
static const char *const parking_properties[] = {
    "REAL_TOPIC", "REAL_QID", "TRANSACTION_CHECK_TIMES", "TRAN_PREPARED_QUEUE_OFFSET", RESUMED_FROM,
    "__CRC32#",   NULL};

static struct buffer *plain_properties(struct transactions *transactions,
                                       const struct record *record)
{
    transactions->properties.size = 0;
    properties_copy_without(&transactions->properties, record->properties, parking_properties);
    return &transactions->properties;
}

/* The group becomes a property's value. */
static bool check_producer_group(struct bytes group, struct refusal *refusal)
{
    return group.size == 0 ||
           (group.size <= PRODUCER_GROUP_MAX_BYTES && !memchr(group.data, 2, group.size)) ||
           refuse(refusal, REASON_BAD_GROUP_NAME,
                  "the producer group has over %d bytes, or a control character",
                  PRODUCER_GROUP_MAX_BYTES);
}

static void address_half(struct record *record, struct buffer *properties)
{
    properties_add(properties, BYTES("REAL_TOPIC"), record->topic);
    properties_add_int(properties, BYTES("REAL_QID"), record->queue_id);
    record->properties = buffer_bytes(properties);
    record->topic = BYTES(HALF_TOPIC);
    record->queue_id = 0;
    record->sys_flag &= ~SYS_TRANSACTION_MASK;
}

static bool check_room(const struct transactions *transactions, struct refusal *refusal)
{
    return transactions->halves.count < UNDECIDED_MAX ||
           refuse(refusal, REASON_OVERLOADED,
                  "overloaded: %d transactions are waiting for a decision", UNDECIDED_MAX);
}

bool transactions_park(struct transactions *transactions, struct send *send,
                       struct refusal *refusal)
{
    struct record *record = &send->records[0];
    if (transactions->settings->reject_transactions)
        return refuse(refusal, REASON_FORBIDDEN, "no permission: rejectTransactionMessage is on");
    if (send->traits & SEND_DEFERRED)
        return refuse(refusal, REASON_BAD_MESSAGE, "a transactional message cannot be delayed");
    if (!check_room(transactions, refusal) || !check_producer_group(send->producer_group, refusal))
        return false;
    struct buffer *properties = plain_properties(transactions, record);
    if (!properties_get(record->properties, BYTES("PGROUP")).size)
        properties_add(properties, BYTES("PGROUP"), send->producer_group);
    address_half(record, properties);
    send->token_kind = TOKEN_TRANSACTION_ID;
    send->token = properties_get(record->properties, BYTES("UNIQ_KEY"));
    return true;
}

bool transactions_is_undecided(const struct transactions *transactions, const struct record *record)
{
    const struct half *half = halves_find(&transactions->halves, record->queue_offset);
    return record->offset >= store_ends(transactions->journal->store).applied ||
           (half && half->offset == record->offset && !half->decided);
}

static struct record unparked(struct transactions *transactions, const struct record *parked)
{
    struct record real = *parked;
    real.topic = properties_get(parked->properties, BYTES("REAL_TOPIC"));
    real.queue_id = (int32_t)properties_get_int(parked->properties, BYTES("REAL_QID"), 0);
    real.properties = buffer_bytes(plain_properties(transactions, parked));
    return real;
}

/* Appends the mark that ends a half, and with it the outcome, if there is one. */
static bool decide(struct transactions *transactions, struct half *half,
                   const struct record *outcome, struct refusal *refusal)
{
    char digits[DECIMAL_MAX_BYTES];
    struct record records[2] = {{
        .topic = BYTES(DECISION_TOPIC),
        .born_ms = wall_ms(),
        .body = {(uint8_t *)digits, format_decimal(digits, (int64_t)half->queue_offset)},
        .properties = BYTES("TAGS\001d\002"),
    }};
    if (outcome)
        records[1] = *outcome;
    half->decided = journal_append(transactions->journal, records, outcome ? 2 : 1, refusal);
    return half->decided;
}

static bool end_transaction(struct transactions *transactions, struct half *half,
                            const struct record *parked, const struct transaction_end *end,
                            struct refusal *refusal)
{
    if (!bytes_equal(end->producer_group, properties_get(parked->properties, BYTES("PGROUP"))))
        return refuse(refusal, REASON_OTHER_TRANSACTION,
                      "the transaction is another producer group's");
    /* A stale decision may name a place that a lost tail has left to another half. */
    struct bytes id = end->transaction_id;
    if (id.size && !bytes_equal(id, properties_get(parked->properties, BYTES("UNIQ_KEY"))))
        return refuse(refusal, REASON_OTHER_TRANSACTION, "another transaction is at that offset");
    if (!end->commit || deletions_cover(transactions->metadata->deletions, parked))
        return decide(transactions, half, NULL, refusal);
    struct record real = unparked(transactions, parked);
    real.sys_flag = (real.sys_flag & ~SYS_TRANSACTION_MASK) | SYS_TRANSACTION_COMMIT;
    real.prepared_offset = parked->offset;
    return decide(transactions, half, &real, refusal);
}

static struct half *need_undecided(const struct transactions *transactions, struct half_id id,
                                   struct refusal *refusal)
{
    struct half *half = halves_find(&transactions->halves, id.queue_offset);
    if (half && !half->decided && half->offset == id.offset)
        return half;
    refuse(refusal, REASON_NO_SUCH_TRANSACTION,
           "no undecided transaction is at that offset, so nothing was changed");
    return NULL;
}

/* An end or a resumption, while its record is read. */
struct transaction_call {
    struct transactions *transactions;
    done_callback done;
    void *arg;
    struct caller caller;
    struct transaction_end end;
};

static void half_found(void *arg, const struct record *parked, struct slice *slice,
                       const struct refusal *unread)
{
    struct transaction_call call = *(struct transaction_call *)arg;
    struct transactions *transactions = call.transactions;
    free(arg);
    if (unread) {
        call.done(call.arg, unread);
        return;
    }
    struct bytes topic = properties_get(parked->properties, BYTES("REAL_TOPIC"));
    struct refusal refusal;
    /* Another decision may have come while the disk was read. */
    struct half *half = need_undecided(transactions, call.end.half, &refusal);
    bool ok = half &&
              authorize_topic(transactions->access, &call.caller, topic, RIGHT_PUB, &refusal) &&
              end_transaction(transactions, half, parked, &call.end, &refusal);
    slice_release(slice);
    journal_finish(transactions->journal, ok, &refusal, call.done, call.arg);
}

void transactions_end(struct transactions *transactions, const struct caller *caller,
                      const struct transaction_end *end, done_callback done, void *arg)
{
    struct refusal refusal;
    if (!need_undecided(transactions, end->half, &refusal)) {
        done(arg, &refusal);
        return;
    }
    struct transaction_call *call = NEW(struct transaction_call);
    *call = (struct transaction_call){transactions, done, arg, *caller, *end};
    record_look_up(transactions->journal->store, end->half.offset, half_found, call);
}

static void give_up(struct transactions *transactions, struct half *half,
                    const struct record *parked)
{
    struct record kept = *parked;
    struct refusal refusal;
    kept.topic = BYTES(GIVEN_UP_TOPIC);
    kept.prepared_offset = 0;
    if (topics_ensure(transactions->metadata->topics, kept.topic, 1, &refusal) &&
        decide(transactions, half, &kept, &refusal))
        log_warn("transaction %.*s is still undecided after %lld checks; its message is now in %s",
                 BYTES_ARG(properties_get(parked->properties, BYTES("UNIQ_KEY"))),
                 (long long)half->checks, GIVEN_UP_TOPIC);
}

static bool resume(struct transactions *transactions, const struct record *kept,
                   struct refusal *refusal)
{
    const struct metadata *metadata = transactions->metadata;
    if (!bytes_equal(kept->topic, BYTES(GIVEN_UP_TOPIC)))
        return refuse(refusal, REASON_NO_SUCH_TRANSACTION,
                      "that is no transaction that was given up; those are in " GIVEN_UP_TOPIC);
    if (resumed_has(&transactions->resumed, kept->offset))
        return true;
    struct record half = unparked(transactions, kept);
    if (!check_topic_name(half.topic, refusal) || !check_room(transactions, refusal))
        return false;
    if (topic_is_closed(half.topic) || half.queue_id < 0)
        return refuse(refusal, REASON_BAD_MESSAGE, "its REAL_TOPIC or REAL_QID is wrong");
    if (deletions_cover(metadata->deletions, kept))
        return refuse(refusal, REASON_NO_SUCH_TOPIC, "its topic %.*s has been deleted since",
                      BYTES_ARG(half.topic));
    properties_add_int(&transactions->properties, BYTES(RESUMED_FROM), (int64_t)kept->offset);
    address_half(&half, &transactions->properties);
    half.prepared_offset = 0;
    if (!journal_append(transactions->journal, &half, 1, refusal))
        return false;
    resumed_note(&transactions->resumed, kept->offset);
    return true;
}

static void given_up_found(void *arg, const struct record *kept, struct slice *slice,
                           const struct refusal *unread)
{
    struct transaction_call call = *(struct transaction_call *)arg;
    free(arg);
    if (unread) {
        call.done(call.arg, unread);
        return;
    }
    struct refusal refusal;
    bool ok = resume(call.transactions, kept, &refusal);
    slice_release(slice);
    journal_finish(call.transactions->journal, ok, &refusal, call.done, call.arg);
}

void transactions_resume(struct transactions *transactions, uint64_t offset, done_callback done,
                         void *arg)
{
    struct transaction_call *call = NEW(struct transaction_call);
    *call = (struct transaction_call){transactions, done, arg};
    record_look_up(transactions->journal->store, offset, given_up_found, call);
}

static void ask(struct transactions *transactions, const struct half *half,
                const struct record *parked, struct client_session *producer)
{
    struct record real = unparked(transactions, parked);
    properties_add_int(&transactions->properties, BYTES("TRANSACTION_CHECK_TIMES"), half->checks);
    if (record_stored_properties_size(buffer_bytes(&transactions->properties)) <=
        PROPERTIES_MAX_BYTES)
        real.properties = buffer_bytes(&transactions->properties);
    real.properties.data = transactions->properties.data;
    producer->type->push_transaction_check(
        producer, (struct half_id){half->queue_offset, half->offset}, &real);
}

/* Successive checks go to different producers of the group. Anyone may join it, so only those that
 * may publish to the topic are shown the message. */
static struct client_session *choose_producer(const struct transactions *transactions,
                                              const struct half *half, const struct record *parked)
{
    const struct table *members =
        client_registry_members(clients_producers(transactions->clients),
                                properties_get(parked->properties, BYTES("PGROUP")));
    uint64_t skip =
        members->count ? (half->queue_offset + (uint64_t)half->checks) % members->count : 0;
    struct bytes topic = properties_get(parked->properties, BYTES("REAL_TOPIC"));
    struct client_session *chosen = NULL;
    TABLE_FOREACH (at, members) {
        const struct group_member *member = at.value;
        const struct account *account =
            access_account(transactions->access, &member->session->host, bytes_of(member->account));
        if (!account_may_publish(account, &member->session->host, topic))
            continue;
        chosen = member->session;
        if (skip-- == 0)
            break;
    }
    return chosen;
}

static bool has_waited_too_long(const struct transactions *transactions, const struct half *half)
{
    return wall_ms() - half->store_ms > UNASKED_MAX_MS &&
           steady_ms() - transactions->leading_since_ms > PRODUCERS_BACK_MS &&
           replica_trusts_clock(transactions->journal->replica);
}

static void check(struct transactions *transactions, struct half *half, const struct record *parked)
{
    const struct metadata *metadata = transactions->metadata;
    struct client_session *producer = choose_producer(transactions, half, parked);
    struct refusal refusal;
    if (deletions_cover(metadata->deletions, parked)) {
        (void)decide(transactions, half, NULL, &refusal);
    } else if (half->checks >= transactions->settings->transaction_max_checks ||
               (!producer && has_waited_too_long(transactions, half))) {
        give_up(transactions, half, parked);
    } else if (producer) {
        half->checks++;
        ask(transactions, half, parked, producer);
    }
}

static bool is_due(const struct node_settings *settings, const struct half *half,
                   int64_t wall_now_ms, int64_t steady_now_ms)
{
    int64_t immune_ms = half->immune_ms >= 0 ? half->immune_ms : settings->transaction_timeout_ms;
    if (half->checked_ms)
        return !half->decided && steady_now_ms - half->checked_ms >= settings->transaction_check_ms;
    return !half->decided && wall_now_ms - half->store_ms >= immune_ms;
}

static void read_and_check(struct transactions *transactions, struct half *half)
{
    struct store *store = transactions->journal->store;
    struct record parked;
    struct slice slice;
    struct read_miss miss;
    struct refusal refusal;
    enum read_status status = store_read_record(store, half->offset, 0, &parked, &slice, &miss);
    if (status == READ_COLD) {
        store_load(store, &miss, do_nothing, NULL);
        return;
    }
    half->checked_ms = steady_ms();
    if (status == READ_OK) {
        check(transactions, half, &parked);
        slice_release(&slice);
    } else if (read_has_failed(status)) {
        log_error("cannot check a transaction: %s", miss.why.text);
    } else {
        log_error("the half message at offset %llu was deleted undecided",
                  (unsigned long long)half->offset);
        (void)decide(transactions, half, NULL, &refusal);
    }
}

/* It goes on where the last one stopped. From the start, the halves of a producer group that has
 * left would use up every sweep, and those behind them would never be checked. */
static void sweep(void *arg)
{
    struct transactions *transactions = arg;
    struct halves *halves = &transactions->halves;
    struct refusal refusal;
    halves_share_progress(halves);
    if (journal_is_master(transactions->journal))
        orphans_find_some(&transactions->orphans);
    if (halves->count == 0 || !journal_admits(transactions->journal, &refusal))
        return;
    int64_t wall_now_ms = wall_ms();
    int64_t steady_now_ms = steady_ms();
    size_t visits_left = MIN_OF(halves->count, VISITS_A_SWEEP);
    for (size_t checks = 0; visits_left > 0 && checks < CHECKS_A_SWEEP; visits_left--) {
        struct half *half =
            halves->next_to_check ? halves->next_to_check : TAILQ_FIRST(&halves->in_order);
        halves->next_to_check = TAILQ_NEXT(half, link);
        /* A store time that is still to come was taken from a wrong clock. */
        half->store_ms = MIN_OF(half->store_ms, wall_now_ms);
        if (!is_due(transactions->settings, half, wall_now_ms, steady_now_ms))
            continue;
        read_and_check(transactions, half);
        checks++;
    }
}

static void lead(void *arg)
{
    struct transactions *transactions = arg;
    transactions->leading_since_ms = steady_ms();
    halves_share_progress(&transactions->halves);
}

static void step_down(void *arg)
{
    struct transactions *transactions = arg;
    struct half *half = NULL;
    TAILQ_FOREACH (half, &transactions->halves.in_order, link)
        half->decided = false;
    orphans_clear(&transactions->orphans);
}

static const struct leader_calls leader_calls = {lead, step_down};

struct transactions *transactions_new(const struct journal *journal, struct access *access,
                                      const struct node_settings *settings,
                                      const struct metadata *metadata,
                                      const struct clients *clients)
{
    struct transactions *transactions = NEW(struct transactions);
    *transactions = (struct transactions){journal, access, settings, metadata, clients};
    halves_init(&transactions->halves, journal, metadata->offsets);
    resumed_init(&transactions->resumed, journal);
    transactions->orphans =
        (struct orphans){journal->store, metadata->deletions, &transactions->resumed};
    transactions->sweep_timer = timer_new(journal->loop, sweep, transactions);
    timer_every(transactions->sweep_timer, SWEEP_MS);
    leader_watch_add(journal->leader_watch, &leader_calls, transactions);
    return transactions;
}

void transactions_free(struct transactions *transactions)
{
    timer_free(transactions->sweep_timer);
    halves_clear(&transactions->halves);
    resumed_clear(&transactions->resumed);
    orphans_clear(&transactions->orphans);
    buffer_free(&transactions->properties);
    free(transactions);
}

bool transactions_check_soon(struct transactions *transactions, struct half_id id,
                             struct refusal *refusal)
{
    struct half *half = need_undecided(transactions, id, refusal);
    if (!half)
        return false;
    half->checks = 0;
    half->checked_ms = 0;
    half->immune_ms = 0;
    return true;
}

void transactions_each_closed(const struct transactions *transactions,
                              void (*visit)(void *arg, uint64_t offset), void *arg)
{
    const struct table *tables[] = {&transactions->resumed.applied, &transactions->orphans.offsets};
    uint64_t first = store_ends(transactions->journal->store).first;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        TABLE_FOREACH (at, tables[i])
            if (load_be64(at.key.data) >= first)
                visit(arg, load_be64(at.key.data));
}

static void uncount(void *arg, uint64_t offset)
{
    (void)offset;
    struct transaction_counts *counts = arg;
    counts->given_up -= counts->given_up > 0;
}

struct transaction_counts transactions_count(const struct transactions *transactions)
{
    struct store *store = transactions->journal->store;
    struct queue *queue = store_find_queue(store, BYTES(GIVEN_UP_TOPIC), 0);
    const struct half *oldest = TAILQ_FIRST(&transactions->halves.in_order);
    struct transaction_counts counts = {transactions->halves.count,
                                        queue_max_offset(queue) - queue_min_offset(queue),
                                        oldest ? oldest->store_ms : 0};
    transactions_each_closed(transactions, uncount, &counts);
    return counts;
}

const struct half *transactions_first_from(const struct transactions *transactions,
                                           uint64_t queue_offset)
{
    const struct halves *halves = &transactions->halves;
    const struct half *half = halves_find(halves, queue_offset);
    if (half && half->queue_offset == queue_offset)
        return half;
    half = TAILQ_FIRST(&halves->in_order);
    while (half && half->queue_offset < queue_offset)
        half = TAILQ_NEXT(half, link);
    return half;
}

void transactions_note_progress(struct transactions *transactions)
{
    halves_share_progress(&transactions->halves);
}
