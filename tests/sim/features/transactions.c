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

static void sent(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)pair;
    if (!answer->ok)
        return;
    transactions[number] = (struct transaction){true, answer->queue_offset, answer->log_offset};
}

static void note_decision(struct pair *pair, int number, const struct sim_answer *answer,
                          int decision)
{
    if (!answer->ok)
        return;
    EXPECT(pair, !transactions[number].accepted, "a transaction was decided twice");
    transactions[number].accepted = decision;
}

static void committed(struct pair *pair, int number, const struct sim_answer *answer)
{
    note_decision(pair, number, answer, SYS_TRANSACTION_COMMIT);
}

static void rolled_back(struct pair *pair, int number, const struct sim_answer *answer)
{
    note_decision(pair, number, answer, SYS_TRANSACTION_ROLLBACK);
}

static void decide(struct pair *pair, int number, bool commit)
{
    struct transaction *transaction = &transactions[number];
    transaction->commit_asked |= commit;
    transaction->rollback_asked |= !commit;
    ask_end_transaction((struct sim_call){pair, number, commit ? committed : rolled_back},
                        transaction->queue_offset, transaction->log_offset, commit);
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
