#include "node/broker/transaction/transactions.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/access/claims.h"
#include "node/broker/transaction/halves.h"
#include "node/broker/transaction/resumed.h"
#include "node/requests.h"
#include "store/properties.h"
#include "store/read.h"

#define SWEEP_MS 100
#define CHECKS_A_SWEEP 256
#define GIVEN_UP_TOPIC "TRANS_CHECK_MAX_TIME_TOPIC"
/* Producers find a new master within 30 s, and send it a heartbeat within 30 more. */
#define PRODUCERS_BACK_MS 60000
/* A half pins the log, so it cannot wait for a producer for ever. */
#define UNASKED_MAX_MS (72 * 3600 * 1000LL)
#define PRODUCER_GROUP_MAX_BYTES 255
#define OFFSET_HEX_DIGITS 16

struct transactions {
    const struct metadata *metadata;
    const struct clients *clients;
    struct halves halves;
    struct resumed resumed;
    struct timer *sweep_timer;
    struct buffer properties;
    bool leading;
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
           refuse(refusal, RES_INVALID_PARAMETER,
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
           refuse(refusal, RES_SERVICE_NOT_AVAILABLE,
                  "overloaded: %d transactions are waiting for a decision", UNDECIDED_MAX);
}

static bool park(void *module, struct send *send, struct refusal *refusal)
{
    struct transactions *transactions = module;
    struct record *record = &send->records[0];
    if (transactions->metadata->settings->reject_transactions)
        return refuse(refusal, RES_NO_PERMISSION, "no permission: rejectTransactionMessage is on");
    if (send->traits & 1u << SEND_DEFERRED)
        return refuse(refusal, RES_MESSAGE_ILLEGAL, "a transactional message cannot be delayed");
    if (!check_room(transactions, refusal) || !check_producer_group(send->producer_group, refusal))
        return false;
    struct buffer *properties = plain_properties(transactions, record);
    if (!properties_get(record->properties, BYTES("PGROUP")).size)
        properties_add(properties, BYTES("PGROUP"), send->producer_group);
    address_half(record, properties);
    send->answer_key = "transactionId";
    send->answer_value = properties_get(record->properties, BYTES("UNIQ_KEY"));
    return true;
}

static bool is_undecided(void *module, const struct record *record)
{
    const struct transactions *transactions = module;
    const struct half *half = halves_find(&transactions->halves, record->queue_offset);
    return record->offset >= store_ends(transactions->metadata->journal->store).applied ||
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
    half->decided =
        journal_append(transactions->metadata->journal, records, outcome ? 2 : 1, refusal);
    return half->decided;
}

static bool end_transaction(struct transactions *transactions, struct half *half,
                            const struct record *parked, const struct frame *frame,
                            struct refusal *refusal)
{
    if (!bytes_equal(frame_field(frame, "producerGroup"),
                     properties_get(parked->properties, BYTES("PGROUP"))))
        return refuse(refusal, RES_SYSTEM_ERROR, "the transaction is another producer group's");
    /* A stale decision may name a place that a lost tail has left to another half. */
    struct bytes id = frame_field(frame, "transactionId");
    if (id.size && !bytes_equal(id, properties_get(parked->properties, BYTES("UNIQ_KEY"))))
        return refuse(refusal, RES_SYSTEM_ERROR, "another transaction is at that offset");
    if (frame_int(frame, "commitOrRollback", 0) == SYS_TRANSACTION_ROLLBACK ||
        deletions_cover(transactions->metadata->deletions, parked))
        return decide(transactions, half, NULL, refusal);
    struct record real = unparked(transactions, parked);
    real.sys_flag = (real.sys_flag & ~SYS_TRANSACTION_MASK) | SYS_TRANSACTION_COMMIT;
    real.prepared_offset = parked->offset;
    return decide(transactions, half, &real, refusal);
}

static void handle_end(void *module, struct request *request)
{
    struct transactions *transactions = module;
    const struct journal *journal = transactions->metadata->journal;
    struct field_reader reader = {&request->frame};
    int64_t queue_offset = need_int(&reader, "tranStateTableOffset", 0, INT64_MAX);
    int64_t offset = need_int(&reader, "commitLogOffset", 0, INT64_MAX);
    int64_t decision = need_int(&reader, "commitOrRollback", 0, SYS_TRANSACTION_ROLLBACK);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct half *half = halves_find(&transactions->halves, (uint64_t)queue_offset);
    struct record parked;
    struct slice slice;
    struct refusal refusal;
    if (decision != SYS_TRANSACTION_COMMIT && decision != SYS_TRANSACTION_ROLLBACK) {
        reply_ok(request);
    } else if (!half || half->decided || half->offset != (uint64_t)offset) {
        reply_error(request, RES_ILLEGAL_OPERATION,
                    "no undecided transaction is at that offset, so nothing was changed");
    } else if (need_record(journal->store, request, half->offset, &parked, &slice)) {
        struct bytes topic = properties_get(parked.properties, BYTES("REAL_TOPIC"));
        if (need_topic_right(journal, request, topic, RIGHT_PUB, &refusal) &&
            end_transaction(transactions, half, &parked, &request->frame, &refusal))
            journal_reply_when_applied(journal, request);
        else
            reply_refusal(request, &refusal);
        slice_release(&slice);
    }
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
        return refuse(refusal, RES_ILLEGAL_OPERATION,
                      "that is no transaction that was given up; those are in " GIVEN_UP_TOPIC);
    if (resumed_has(&transactions->resumed, kept->offset))
        return true;
    struct record half = unparked(transactions, kept);
    if (!check_topic_name(half.topic, refusal) || !check_room(transactions, refusal))
        return false;
    if (topic_is_closed(half.topic) || half.queue_id < 0)
        return refuse(refusal, RES_MESSAGE_ILLEGAL, "its REAL_TOPIC or REAL_QID is wrong");
    if (deletions_cover(metadata->deletions, kept))
        return refuse(refusal, RES_TOPIC_NOT_EXIST, "its topic %.*s has been deleted since",
                      BYTES_ARG(half.topic));
    properties_add_int(&transactions->properties, BYTES(RESUMED_FROM), (int64_t)kept->offset);
    address_half(&half, &transactions->properties);
    half.prepared_offset = 0;
    if (!journal_append(metadata->journal, &half, 1, refusal))
        return false;
    resumed_note(&transactions->resumed, kept->offset);
    return true;
}

/* An offset message id is a host and then the log offset, in hex. */
static bool offset_of_id(struct bytes id, uint64_t *offset)
{
    char digits[OFFSET_HEX_DIGITS + 1] = {0};
    if (id.size != 2 * OFFSET_HEX_DIGITS && id.size != MESSAGE_ID_MAX_BYTES)
        return false;
    memcpy(digits, id.data + id.size - OFFSET_HEX_DIGITS, OFFSET_HEX_DIGITS);
    *offset = strtoull(digits, NULL, 16);
    return strspn(digits, "0123456789ABCDEFabcdef") == OFFSET_HEX_DIGITS && *offset <= INT64_MAX;
}

static void handle_resume(void *module, struct request *request)
{
    struct transactions *transactions = module;
    const struct journal *journal = transactions->metadata->journal;
    uint64_t offset = 0;
    struct record kept;
    struct slice slice;
    struct refusal refusal;
    if (!offset_of_id(frame_field(&request->frame, "msgId"), &offset)) {
        reply_error(request, RES_INVALID_PARAMETER, "msgId is not an offset message id");
    } else if (need_record(journal->store, request, offset, &kept, &slice)) {
        if (resume(transactions, &kept, &refusal))
            journal_reply_when_applied(journal, request);
        else
            reply_refusal(request, &refusal);
        slice_release(&slice);
    }
}

static void ask(struct transactions *transactions, const struct half *half,
                const struct record *parked, struct peer *producer)
{
    struct record real = unparked(transactions, parked);
    properties_add_int(&transactions->properties, BYTES("TRANSACTION_CHECK_TIMES"), half->checks);
    if (record_stored_properties_size(buffer_bytes(&transactions->properties)) <=
        PROPERTIES_MAX_BYTES)
        real.properties = buffer_bytes(&transactions->properties);
    real.properties.data = transactions->properties.data;
    struct bytes key = properties_get(parked->properties, BYTES("UNIQ_KEY"));
    char id[MESSAGE_ID_MAX_BYTES];
    size_t id_size = record_message_id(&parked->store_host, parked->offset, id);

    struct fields fields = {0};
    fields_add(&fields, "topic", real.topic);
    fields_add_int(&fields, "tranStateTableOffset", (int64_t)half->queue_offset);
    fields_add_int(&fields, "commitLogOffset", (int64_t)half->offset);
    fields_add(&fields, "msgId", key);
    fields_add(&fields, "transactionId", key);
    fields_add(&fields, "offsetMsgId", (struct bytes){(uint8_t *)id, id_size});
    struct buffer body = {0};
    record_add_encoded(&body, &real);
    peer_notify(producer, REQ_CHECK_TRANSACTION_STATE, &fields, buffer_bytes(&body));
    buffer_free(&body);
}

/* Successive checks go to different producers of the group. */
static struct peer *choose_producer(const struct transactions *transactions,
                                    const struct half *half, const struct record *parked)
{
    const struct table *members =
        client_registry_members(clients_producers(transactions->clients),
                                properties_get(parked->properties, BYTES("PGROUP")));
    uint64_t skip =
        members->count ? (half->queue_offset + (uint64_t)half->checks) % members->count : 0;
    struct bytes topic = properties_get(parked->properties, BYTES("REAL_TOPIC"));
    struct peer *chosen = NULL;
    TABLE_FOREACH (at, members) {
        const struct group_member *member = at.value;
        if (!member_may_publish(transactions->metadata->journal, member, topic))
            continue;
        chosen = member->peer;
        if (skip-- == 0)
            break;
    }
    return chosen;
}

static bool has_waited_too_long(const struct transactions *transactions, const struct half *half)
{
    return wall_ms() - half->store_ms > UNASKED_MAX_MS &&
           steady_ms() - transactions->leading_since_ms > PRODUCERS_BACK_MS &&
           replica_trusts_clock(transactions->metadata->journal->replica);
}

static void check(struct transactions *transactions, struct half *half, const struct record *parked)
{
    const struct metadata *metadata = transactions->metadata;
    struct peer *producer = choose_producer(transactions, half, parked);
    struct refusal refusal;
    if (deletions_cover(metadata->deletions, parked)) {
        (void)decide(transactions, half, NULL, &refusal);
    } else if (half->checks >= metadata->settings->transaction_max_checks ||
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

static void wait_for_next_sweep(void *arg)
{
    (void)arg;
}

static void sweep(void *arg)
{
    struct transactions *transactions = arg;
    const struct metadata *metadata = transactions->metadata;
    struct refusal refusal;
    halves_share_progress(&transactions->halves);
    if (transactions->halves.count == 0 || !journal_admits(metadata->journal, &refusal))
        return;
    int64_t wall_now_ms = wall_ms();
    int64_t steady_now_ms = steady_ms();
    size_t budget = CHECKS_A_SWEEP;
    for (struct half *half = TAILQ_FIRST(&transactions->halves.in_order); half && budget;
         half = TAILQ_NEXT(half, link)) {
        /* A store time that is still to come was taken from a wrong clock. */
        half->store_ms = MIN_OF(half->store_ms, wall_now_ms);
        if (!is_due(metadata->settings, half, wall_now_ms, steady_now_ms))
            continue;
        struct record parked;
        struct slice slice;
        enum read_status status = store_read_record(metadata->journal->store, half->offset, 0,
                                                    &parked, &slice, &refusal.why);
        budget--;
        if (status == READ_COLD) {
            store_warm(metadata->journal->store, wait_for_next_sweep, NULL);
            continue;
        }
        half->checked_ms = steady_now_ms;
        if (status == READ_OK) {
            check(transactions, half, &parked);
            slice_release(&slice);
        } else if (status == READ_DAMAGED) {
            log_error("cannot check a transaction: %s", refusal.why.text);
        } else {
            log_error("the half message at offset %llu was deleted undecided",
                      (unsigned long long)half->offset);
            (void)decide(transactions, half, NULL, &refusal);
        }
    }
}

/* A decision that was appended but not applied may now be cut from the log. */
static void role_changed(void *arg)
{
    struct transactions *transactions = arg;
    bool leading = journal_is_master(transactions->metadata->journal);
    if (leading == transactions->leading)
        return;
    transactions->leading = leading;
    transactions->leading_since_ms = steady_ms();
    halves_share_progress(&transactions->halves);
    struct half *half = NULL;
    TAILQ_FOREACH (half, &transactions->halves.in_order, link)
        half->decided = false;
}

static const struct request_type requests[] = {
    {REQ_END_TRANSACTION, "end transaction", NEEDS_PUB, REQUEST_WRITES, handle_end},
    {REQ_RESUME_CHECK_HALF_MESSAGE, "check transaction again", NEEDS_ADMIN, REQUEST_WRITES,
     handle_resume},
    {0},
};

struct transactions *transactions_new(const struct metadata *metadata, struct produce *produce,
                                      const struct clients *clients, struct server *server)
{
    struct transactions *transactions = NEW(struct transactions);
    transactions->metadata = metadata;
    transactions->clients = clients;
    halves_init(&transactions->halves, metadata);
    resumed_init(&transactions->resumed, metadata->journal);
    transactions->sweep_timer = timer_new(metadata->journal->loop, sweep, transactions);
    timer_every(transactions->sweep_timer, SWEEP_MS);
    produce_set_rewriter(produce, SEND_TRANSACTION, park, transactions);
    produce_set_undecided_check(produce, is_undecided);
    replica_watch(metadata->journal->replica, role_changed, transactions);
    server_add_handlers(server, requests, transactions);
    return transactions;
}

void transactions_free(struct transactions *transactions)
{
    timer_free(transactions->sweep_timer);
    halves_clear(&transactions->halves);
    resumed_clear(&transactions->resumed);
    buffer_free(&transactions->properties);
    free(transactions);
}

void transactions_note_progress(struct transactions *transactions)
{
    halves_share_progress(&transactions->halves);
}
