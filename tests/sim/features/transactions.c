/* Producers repeat and contradict their decisions. The first one that is kept stands. */
#include "tests/sim/features/model.h"

#define TOPIC "Transacted"

static struct transaction {
    bool acknowledged;
    int64_t queue_offset;
    int64_t log_offset;
    bool commit_asked;
    bool rollback_asked;
    int accepted; /* The decision that was answered with success, or 0. */
} transactions[STEPS];
static int count;

static void reset(void)
{
    memset(transactions, 0, sizeof transactions);
    count = 0;
}

static void sent(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)pair;
    if (code != RES_SUCCESS)
        return;
    struct bytes id = frame_field(response, "msgId");
    char offset_digits[17] = {0};
    memcpy(offset_digits, id.data + id.size - 16, 16);
    transactions[number] = (struct transaction){true, frame_int(response, "queueOffset", -1),
                                                strtoll(offset_digits, NULL, 16)};
}

static void note_decision(struct pair *pair, int number, int code, int decision)
{
    if (code != RES_SUCCESS)
        return;
    EXPECT(pair, !transactions[number].accepted, "a transaction was decided twice");
    transactions[number].accepted = decision;
}

static void committed(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)response;
    note_decision(pair, number, code, SYS_TRANSACTION_COMMIT);
}

static void rolled_back(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)response;
    note_decision(pair, number, code, SYS_TRANSACTION_ROLLBACK);
}

static void decide(struct pair *pair, int number, bool commit)
{
    struct transaction *transaction = &transactions[number];
    transaction->commit_asked |= commit;
    transaction->rollback_asked |= !commit;
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES(GROUP));
    fields_add_int(&fields, "tranStateTableOffset", transaction->queue_offset);
    fields_add_int(&fields, "commitLogOffset", transaction->log_offset);
    fields_add_int(&fields, "commitOrRollback",
                   commit ? SYS_TRANSACTION_COMMIT : SYS_TRANSACTION_ROLLBACK);
    ask(pair, REQ_END_TRANSACTION, &fields, "", number, commit ? committed : rolled_back);
}

static void act(struct pair *pair)
{
    int recent = count - 1 - pair_draw(pair, 5);
    if (recent >= 0 && transactions[recent].acknowledged && pair_draw(pair, 4))
        decide(pair, recent, pair_draw(pair, 4));
    else
        send_numbered(pair, TOPIC, count++, "TRAN_MSG\001true\002", sent);
}

static int finish(struct pair *pair)
{
    for (int i = 0; i < count; i++)
        if (transactions[i].acknowledged)
            decide(pair, i, true);
    run_healthy(pair, 1);
    struct stored stored[STEPS];
    read_stored(pair, TOPIC, stored);
    int decided = 0;
    for (int i = 0; i < count; i++) {
        const struct transaction *transaction = &transactions[i];
        bool must_arrive = transaction->accepted == SYS_TRANSACTION_COMMIT ||
                           (transaction->commit_asked && !transaction->rollback_asked);
        bool may_arrive =
            transaction->commit_asked && transaction->accepted != SYS_TRANSACTION_ROLLBACK;
        EXPECT(pair, stored[i].copies >= must_arrive, "a committed message was lost");
        EXPECT(pair, stored[i].copies <= may_arrive, "a message arrived twice, or uncommitted");
        decided += transaction->accepted != 0;
    }
    return decided;
}

const struct model transaction_model = {TOPIC, "", reset, act, finish};
