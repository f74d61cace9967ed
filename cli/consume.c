/* gantry consume: prints a topic's messages. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/messages/printer.h"
#include "cli/messages/reader.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"

struct consume_options {
    const char *nameservers;
    const char *group;
    const char *tags;
    const char *sql;
    const char *since;
    const char *until;
    const char *queue;
    int64_t offset;
    int64_t count;
    bool follow;
    bool from_end;
    bool json;
};

#define AT(member) offsetof(struct consume_options, member)

static const struct option_row rows[] = {
    {"follow", 'f', OPTION_FLAG, AT(follow), NULL, "Wait for more messages, until Ctrl-C"},
    {"group", 'g', OPTION_TEXT, AT(group), "NAME",
     "Go on from this group's offsets, and save them"},
    {"from-end", 'e', OPTION_FLAG, AT(from_end), NULL, "Without saved offsets, skip what is there"},
    {"count", 'c', OPTION_INT, AT(count), "N", "Stop after N messages", NULL, 1, INT64_MAX},
    {"since", 0, OPTION_TEXT, AT(since), "TIME", "Stored at or after this time"},
    {"until", 0, OPTION_TEXT, AT(until), "TIME", "Stored at or before this time"},
    {"queue", 'q', OPTION_TEXT, AT(queue), "QUEUE", "Only this queue, as [BROKER/]N"},
    {"offset", 'o', OPTION_INT, AT(offset), "N", "Start that queue here; -1 for its start", "-1",
     -1, INT64_MAX},
    {"tag", 't', OPTION_TEXT, AT(tags), "TAGS", "Only these tags, as in 'paid || sent'"},
    {"sql", 's', OPTION_TEXT, AT(sql), "FILTER", "Only messages whose properties match"},
    {"json", 'j', OPTION_FLAG, AT(json), NULL,
     "One object a message, with position and properties"},
    NAMESERVER_OPTION(struct consume_options, nameservers),
    {NULL},
};

static bool check_options(const struct consume_options *options, struct error *err)
{
    if (options->tags && options->sql)
        return error_set(err, "choose either --tag or --sql; a filter can say TAGS = 'paid'");
    if (options->from_end && !options->follow && !options->group)
        return error_set(err, "--from-end would print nothing; add --follow");
    if (options->group && !*options->group)
        return error_set(err, "--group needs a name");
    int starts = !!options->since + (options->offset >= 0);
    if (starts + options->from_end > 1)
        return error_set(err, "choose one of --since, --offset and --from-end");
    if (starts && options->group)
        return error_set(err, "a group starts from its offsets; 'gantry group reset' moves them");
    if (options->until && options->follow)
        return error_set(err, "choose either --until or --follow");
    return options->offset < 0 || options->queue || error_set(err, "--offset needs --queue");
}

static bool read_range(const struct consume_options *options, struct reader_options *reading,
                       struct queue_wish *only, struct error *err)
{
    int64_t until_ms = INT64_MAX;
    if (!parse_time_range(options->since, options->until, &reading->since_ms, &until_ms, err))
        return false;
    reading->until_ms = MAX_OF(until_ms, 1);
    if (!options->queue)
        return true;
    const char *slash = strrchr(options->queue, '/');
    *only = (struct queue_wish){
        {(const uint8_t *)options->queue, slash ? (size_t)(slash - options->queue) : 0},
        .offset = options->offset};
    reading->only = only;
    return (bytes_to_int(bytes_of(slash ? slash + 1 : options->queue), &only->id) &&
            only->id >= 0) ||
           error_set(err, "'%s' is no queue; write it as in broker-a/3, or 3", options->queue);
}

static enum exit_code run_consume(const void *values, struct arguments arguments, struct error *err)
{
    const struct consume_options *options = values;
    if (!check_topic_argument(arguments.items[0], err) || !check_options(options, err))
        return EXIT_USAGE;

    struct printer printer = {.style = options->json ? STYLE_JSON : STYLE_BODY};
    const char *tags = options->tags ? options->tags : "*";
    struct reader_options reading = {
        .topic = arguments.items[0],
        .group = options->group,
        .expression = options->sql ? options->sql : tags,
        .sql = options->sql != NULL,
        .from_end = options->from_end,
        .follow = options->follow,
        .max_messages = options->count,
        .deliver = print_message,
        .flush = flush_output,
        .arg = &printer,
    };
    struct queue_wish only;
    if (!read_range(options, &reading, &only, err))
        return EXIT_USAGE;
    bool ok = read_topic(options->nameservers, &reading, err);
    printer_free(&printer);

    /* A reader such as head has had all it wants. */
    if (!ok && ferror(stdout) && err->system_code == EPIPE)
        return EXIT_OK;
    if (ok && printer.unreadable)
        ok = error_set(err, "skipped %" PRId64 " unreadable message%s", printer.unreadable,
                       plural(printer.unreadable));
    if (ok && printer.printed == 0 && isatty(STDOUT_FILENO) && !options->follow)
        print_problem("No messages. --follow waits for some.");
    return ok ? EXIT_OK : exit_code_of(err);
}

const struct command consume_command = {
    .name = "consume",
    .arguments = "TOPIC",
    .summary = "Print a topic's messages, one a line",
    .details = "Prints each queue from its start to its present end, then stops. Messages stay in\n"
               "the topic. It reads every queue, so give it a group that no application is using.\n"
               "A TIME is local, as in " TIME_FORMS ".\n",
    .examples = "gantry consume orders\n"
                "gantry consume orders --follow --from-end --json\n"
                "gantry consume orders --group billing --count 100\n"
                "gantry consume orders --since 2h --until 1h\n"
                "gantry consume orders --sql \"region = 'eu' AND amount > 100\"\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct consume_options),
    .run = run_consume,
};
