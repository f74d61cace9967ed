/* gantry transactions. */
#include "admin/client/transactions.h"

#include <inttypes.h>

#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "store/properties.h"

#define KEYS_SHOWN 40

struct transactions_options {
    struct session_options session;
    const char *ids[3]; /* By enum settlement. */
    int64_t count;
};

#define AT(member) offsetof(struct transactions_options, member)

static const struct option_row rows[] = {
    {"check", 0, OPTION_TEXT, AT(ids[SETTLE_CHECK]), "ID", "Ask its producer group again"},
    {"commit", 0, OPTION_TEXT, AT(ids[SETTLE_COMMIT]), "ID", "Deliver its message"},
    {"roll-back", 0, OPTION_TEXT, AT(ids[SETTLE_ROLL_BACK]), "ID", "Drop its message"},
    {"count", 'c', OPTION_INT, AT(count), "N", "List the oldest N", "100", 1, INT32_MAX},
    JSON_OPTION("One object a transaction, with its message"),
    SESSION_OPTION,
    {NULL},
};

static void add_row(struct text_table *table, const struct found_message *transaction)
{
    const struct record *record = &transaction->record;
    struct transaction_facts facts = transaction_facts(record);
    char room[MESSAGE_ID_MAX_BYTES];
    text_table_add(table, "%s", facts.is_given_up ? "given up" : "undecided");
    text_table_add_cell(table, message_id(record, room), SIZE_MAX);
    text_table_add_cell(table, facts.topic, SIZE_MAX);
    text_table_add_cell(table, facts.producer_group, SIZE_MAX);
    text_table_add(table, "\t%s", format_age(record->store_ms).text);
    if (facts.is_given_up)
        text_table_add(table, "\t-");
    else
        text_table_add(table, "\t%" PRId64, facts.checks);
    text_table_add_cell(table, properties_get(record->properties, BYTES("KEYS")), KEYS_SHOWN);
    text_table_end_row(table);
}

static void print_list(const struct session *session, const struct open_transactions *open)
{
    struct text_table table = {0};
    if (open->oldest.count && !session->json)
        text_table_row(&table, "STATE\tID\tTOPIC\tPRODUCER GROUP\tFOR\tCHECKS\tKEYS");
    for (size_t i = 0; i < open->oldest.count; i++) {
        struct buffer out = {0};
        if (session->json) {
            transaction_put_json(&out, &open->oldest.messages[i], SIZE_MAX);
            print_document(&out);
        } else {
            add_row(&table, &open->oldest.messages[i]);
        }
    }
    text_table_print(&table, stdout);
    const struct transactions_options *options = session->options;
    bool more = open->undecided + open->given_up > options->count;
    if ((more || !session->json) && fflush(stdout) == 0)
        print_problem("%" PRId64 " undecided, %" PRId64 " given up.%s", open->undecided,
                      open->given_up, more ? " --count shows more." : "");
}

static bool settle(struct session *session, const char *id, enum settlement settlement,
                   struct error *err)
{
    static const char *const outcomes[] = {"is due for a check, which needs a connected producer",
                                           "is committed", "is rolled back"};
    struct message_list open = {0};
    bool ok = find_open_transactions(session->asker, &session->cluster, id, &open, err);
    if (ok && open.count == 0) {
        session->failure = EXIT_NOT_FOUND;
        ok = error_set(err, "no open transaction has this id; 'gantry trace' tells its outcome");
    }
    ok =
        ok && settle_transaction(session->asker, &session->cluster, open.messages, settlement, err);
    if (ok) {
        session->gap = (struct error){0};
        printf("%s %s\n", id, outcomes[settlement]);
    }
    if (ok && open.count > 1)
        print_problem("It was sent %zu times, and that was the first. The others stay open.",
                      open.count);
    message_list_free(&open);
    return ok;
}

static bool work(struct session *session, struct error *err)
{
    const struct transactions_options *options = session->options;
    const char *id = NULL;
    enum settlement settlement = SETTLE_CHECK;
    for (size_t i = 0; i < COUNT_OF(options->ids); i++) {
        if (!options->ids[i])
            continue;
        if (id || !*options->ids[i]) {
            error_set(err, "give one id, to one of --check, --commit and --roll-back");
            return session_misused(session);
        }
        id = options->ids[i];
        settlement = (enum settlement)i;
    }
    if (!session_need_cluster(session, err))
        return false;
    session_skip_missing(session, &session->cluster);
    if (id)
        return settle(session, id, settlement, err);
    struct open_transactions open = {0};
    bool ok =
        inquire_transactions(session->asker, &session->cluster, (size_t)options->count, &open, err);
    if (ok)
        print_list(session, &open);
    message_list_free(&open.oldest);
    return ok;
}

SESSION_RUNNER(run, work)

const struct command transactions_command = {
    .name = "transactions",
    .summary = "List undecided and given-up transactions, or settle one",
    .details =
        "A node gives a transaction up after transactionCheckMax checks without a decision.\n"
        "Commit or roll back only once you know what the producer's own transaction did:\n"
        "neither can be undone.\n",
    .examples = "gantry transactions\n"
                "gantry transactions --commit 7F00000100002A9F0000000000000315\n",
    .options = rows,
    .options_size = sizeof(struct transactions_options),
    .run = run,
};
