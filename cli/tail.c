/* gantry tail: a topic's latest messages, and those that follow. */
#include <errno.h>

#include "cli/commands.h"
#include "cli/messages/printer.h"
#include "cli/messages/reader.h"
#include "cli/shared/session.h"

struct tail_options {
    struct session_options session;
    int64_t count;
    bool follow;
};

#define AT(member) offsetof(struct tail_options, member)

static const struct option_row rows[] = {
    {"count", 'c', OPTION_INT, AT(count), "N", "Start with the last N messages", "10", 0, 10000},
    {"follow", 'f', OPTION_FLAG, AT(follow), NULL, "Wait for more messages, until Ctrl-C"},
    JSON_OPTION("One object a message"),
    SESSION_OPTION,
    {NULL},
};

struct tail {
    struct printer printer;
    size_t count;
    struct message_list latest; /* Gathered from every queue before any is printed. */
    bool caught_up;
};

static bool take_message(void *arg, const char *broker_name, const struct record *record,
                         struct error *err)
{
    struct tail *tail = arg;
    if (tail->caught_up)
        return print_message(&tail->printer, broker_name, record, err);
    message_list_add(&tail->latest, broker_name, record);
    if (tail->latest.count > 2 * tail->count)
        message_list_keep(&tail->latest, tail->count, true);
    return true;
}

static bool print_latest(void *arg, struct error *err)
{
    struct tail *tail = arg;
    tail->caught_up = true;
    message_list_keep(&tail->latest, tail->count, true);
    for (size_t i = 0; i < tail->latest.count; i++) {
        const struct found_message *message = &tail->latest.messages[i];
        if (!print_message(&tail->printer, message->broker_name, &message->record, err))
            return false;
    }
    return flush_output(NULL, err);
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct tail_options *options = values;
    if (!check_topic_argument(arguments.items[0], err))
        return EXIT_USAGE;
    struct tail tail = {{options->session.json ? STYLE_JSON : STYLE_LINE}, (size_t)options->count};
    struct reader_options reading = {
        .topic = arguments.items[0],
        .expression = "*",
        .from_end = true,
        .back = options->count,
        .follow = options->follow,
        .deliver = take_message,
        .flush = flush_output,
        .caught_up = print_latest,
        .arg = &tail,
    };
    bool ok = read_topic(options->session.nameservers, &reading, err);
    message_list_free(&tail.latest);
    printer_free(&tail.printer);
    return ok || (ferror(stdout) && err->system_code == EPIPE) ? EXIT_OK : exit_code_of(err);
}

const struct command tail_command = {
    .name = "tail",
    .arguments = "TOPIC",
    .summary = "Show a topic's latest messages, with their time and place",
    .details = "A place reads BROKER/QUEUE@OFFSET. No consumer group is moved.\n",
    .examples = "gantry tail orders\n"
                "gantry tail orders --follow --count 0\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct tail_options),
    .run = run,
};
