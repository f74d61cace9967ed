/* gantry quarantine list and resend. */
#include "cli/commands.h"

#include <inttypes.h>

#include "cli/messages/printer.h"
#include "cli/quarantine/resend.h"
#include "cli/quarantine/stranded.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"

struct quarantine_options {
    struct session_options session;
    const char *commitlog;
    int64_t count;
    bool all;
    bool full;
    bool deleted;
};

#define AT(member) offsetof(struct quarantine_options, member)
#define COMMITLOG_OPTION                                                                           \
    {                                                                                              \
        "commitlog", 0, OPTION_TEXT, AT(commitlog), "FOLDER", "The storePathCommitLog, if set"     \
    }

static const struct option_row list_rows[] = {
    {"count", 'c', OPTION_INT, AT(count), "N", "Show the oldest N", "20", 1, 100000},
    {"all", 'a', OPTION_FLAG, AT(all), NULL, "Those that were resent too"},
    {"full", 'f', OPTION_FLAG, AT(full), NULL, "Every property and the whole body"},
    JSON_OPTION("One object a message"),
    COMMITLOG_OPTION,
    {NULL},
};

static const struct option_row resend_rows[] = {
    {"deleted", 0, OPTION_FLAG, AT(deleted), NULL, "Those that were deleted or purged since, too"},
    COMMITLOG_OPTION,
    SESSION_OPTION,
    {NULL},
};

struct quarantine_listing {
    struct message_list shown;
    size_t most;
    size_t total;
    int64_t recalls;
};

static bool add_to_listing(void *arg, struct stranded *stranded, struct error *err)
{
    struct quarantine_listing *listing = arg;
    (void)err;
    if (listing->total++ < listing->most)
        message_list_add(&listing->shown, "", stranded->record);
    return true;
}

static bool count_recall(void *arg, struct stranded *stranded, struct error *err)
{
    struct quarantine_listing *listing = arg;
    (void)err;
    listing->recalls += recalled_time(stranded->record) > wall_ms();
    return true;
}

static enum exit_code run_list(const void *values, struct arguments arguments, struct error *err)
{
    const struct quarantine_options *options = values;
    struct quarantine_listing listing = {.most = (size_t)options->count};
    struct stranded_walk walk = {
        arguments.items[0],      options->commitlog,           options->all,
        .visit = add_to_listing, .visit_recall = count_recall, .arg = &listing};
    bool ok = stranded_walk(&walk, err);
    if (ok && options->session.json)
        print_messages_as_json(&listing.shown);
    else if (ok && listing.total == 0)
        print_problem("No message waits in the quarantine of %s.", walk.root);
    else if (ok && options->full)
        print_message_details(&listing.shown);
    else if (ok)
        print_message_table(&listing.shown, PLACE_TOPIC);
    if (ok && listing.total > listing.most && fflush(stdout) == 0)
        print_problem("These are the oldest %zu of %zu; --count shows more.", listing.most,
                      listing.total);
    if (ok && listing.recalls > 0 && !options->all && fflush(stdout) == 0)
        print_problem("It has %" PRId64 " recall%s too. Run 'gantry quarantine resend' before the "
                      "recalled timers are due.",
                      listing.recalls, plural(listing.recalls));
    message_list_free(&listing.shown);
    return ok ? EXIT_OK : EXIT_FAILED;
}

static bool resend(struct session *session, struct error *err)
{
    const struct quarantine_options *options = session->options;
    struct resend_wish wish = {session->arguments.items[0], options->commitlog, options->deleted};
    return quarantine_resend(session, &wish, err);
}

SESSION_RUNNER(run_resend, resend)

#define OF_ONE_STORE                                                                               \
    .arguments = "FOLDER", .min_arguments = 1, .max_arguments = 1,                                 \
    .options_size = sizeof(struct quarantine_options)

const struct command quarantine_list_command = {
    .name = "quarantine list",
    .summary = "List the messages that were cut from a node's log",
    .details = "FOLDER is the node's storePathRootDir. The node may be running.\n",
    .examples = "gantry quarantine list ~/store\n",
    .options = list_rows,
    .local = true,
    .run = run_list,
    OF_ONE_STORE,
};

const struct command quarantine_resend_command = {
    .name = "quarantine resend",
    .summary = "Send the messages that were cut from a node's log again",
    .details =
        "Each keeps its id, topic and queue, and leaves the list. One that the cluster has\n"
        "under its id is left out. If the command is interrupted, the next run goes on.\n"
        "A topic that was created in the cut comes back as it was, and recalls are repeated.\n"
        "Messages that were purged since, or whose topic was deleted, stay listed, and it\n"
        "exits with 1.\n",
    .examples = "gantry quarantine resend ~/store\n",
    .options = resend_rows,
    .run = run_resend,
    OF_ONE_STORE,
};
