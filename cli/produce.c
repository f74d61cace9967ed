/* gantry produce: each line of the input becomes a message. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/messages/lines.h"
#include "cli/messages/sender.h"
#include "cli/shared/text_table.h"
#include "store/properties.h"

#define LABEL_MAX_BYTES 8192

struct produce_options {
    const char *nameservers;
    const char *tag;
    const char *key;
    const char *properties;
    int64_t queue;
    int64_t retry_seconds;
    int64_t max_line_bytes;
    bool spread;
    bool keep_empty;
};

#define AT(member) offsetof(struct produce_options, member)

static const struct option_row rows[] = {
    {"tag", 't', OPTION_TEXT, AT(tag), "TAG", "A tag for every message"},
    {"key", 'k', OPTION_TEXT, AT(key), "KEY", "A key to find the messages by"},
    {"properties", 'p', OPTION_TEXT, AT(properties), "LIST", "Properties, as in 'a=1,b=two'"},
    {"queue", 'q', OPTION_INT, AT(queue), "N", "The queue to send to", "0", 0, INT32_MAX},
    {"spread", 's', OPTION_FLAG, AT(spread), NULL, "Use all queues in turn, giving up the order"},
    {"keep-empty", 0, OPTION_FLAG, AT(keep_empty), NULL, "Send empty lines too"},
    {"max-line-bytes", 0, OPTION_INT, AT(max_line_bytes), "N", "Stop at a longer line", "4194304",
     1, FRAME_MAX_BYTES - (1 << 20)},
    {"retry", 0, OPTION_INT, AT(retry_seconds), "SECONDS", "How long to wait out a lost master",
     "10", 0, 86400},
    NAMESERVER_OPTION(struct produce_options, nameservers),
    {NULL},
};

static bool add_property(struct buffer *out, struct bytes name, struct bytes value,
                         struct error *err)
{
    if (name.size == 0 || value.size == 0)
        return error_set(err, "property '%.*s' needs a name and a value", BYTES_ARG(name));
    properties_add(out, name, value);
    return true;
}

static bool make_properties(const struct produce_options *options, struct buffer *out,
                            struct error *err)
{
    const char *labels[] = {options->tag, options->key, options->properties};
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (labels[i] && (strlen(labels[i]) > LABEL_MAX_BYTES || strpbrk(labels[i], "\1\2")))
            return error_set(err, "--tag, --key and --properties take up to %d bytes of text each",
                             LABEL_MAX_BYTES);

    if (options->tag && !add_property(out, BYTES("TAGS"), bytes_of(options->tag), err))
        return false;
    if (options->key && !add_property(out, BYTES("KEYS"), bytes_of(options->key), err))
        return false;
    struct bytes rest = bytes_of(options->properties), pair;
    while (bytes_split(&rest, ',', &pair)) {
        struct bytes name = NO_BYTES;
        bytes_split(&pair, '=', &name);
        if (!add_property(out, bytes_trim(name), pair, err))
            return false;
    }
    return true;
}

struct production {
    const struct produce_options *options;
    struct line_reader reader;
    struct sender *sender;
    int64_t skipped;
};

/* Waits for input only while no answer is due. */
static enum line_result fill_sender(struct production *run, struct error *err)
{
    enum line_result result = LINE_READ;
    while (result == LINE_READ && sender_has_room(run->sender)) {
        struct bytes line;
        result = line_read(&run->reader, sender_is_idle(run->sender), &line, err);
        if (result != LINE_READ)
            break;
        if (line.size || run->options->keep_empty)
            sender_add(run->sender, line, run->reader.number);
        else
            run->skipped++;
    }
    return result;
}

/* The lines before a bad one are still sent, so that the user knows where to go on. */
static bool send_lines(struct production *run, struct error *err)
{
    enum line_result input = LINE_READ;
    for (;;) {
        if (input == LINE_READ || input == LINE_WOULD_WAIT)
            input = fill_sender(run, err);
        if (sender_is_idle(run->sender))
            return input == LINE_END;
        if (!sender_step(run->sender, err))
            return false;
    }
}

static void report(const struct production *run, const char *topic)
{
    int64_t count = sender_acknowledged(run->sender);
    printf("%" PRId64 " message%s acknowledged by %s", count, plural(count), topic);
    if (run->skipped)
        printf(" (%" PRId64 " empty line%s skipped; see --keep-empty)", run->skipped,
               plural(run->skipped));
    printf("\n");
    if (run->reader.inner_crs)
        print_problem("%" PRId64 " line%s kept a CR inside. If CR should end a line, pipe the "
                      "input through: tr '\\r' '\\n'",
                      run->reader.inner_crs, plural(run->reader.inner_crs));
}

static bool produce(const struct produce_options *options, const struct sender_options *sending,
                    int fd, struct error *err)
{
    struct remote *remote = remote_new(options->nameservers);
    struct production run = {
        .options = options,
        .reader = {.fd = fd, .max_bytes = (size_t)options->max_line_bytes},
        .sender = sender_new(remote, sending, err),
    };
    if (run.sender && isatty(fd))
        print_problem("Type one message a line. Ctrl-D ends.");
    bool ok = run.sender && send_lines(&run, err);
    remote_free(remote);
    if (run.sender) {
        report(&run, sending->topic);
        sender_free(run.sender);
    }
    line_reader_free(&run.reader);
    return ok;
}

static enum exit_code produce_from(const char *path, const struct produce_options *options,
                                   const struct sender_options *sending, struct error *err)
{
    int fd = strcmp(path, "-") == 0 ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, errno, "cannot open %s", path);
        error_hint(err, "to send a text, pipe it in: echo TEXT | gantry produce %s",
                   sending->topic);
        return EXIT_FAILED;
    }
    bool ok = produce(options, sending, fd, err);
    if (fd != STDIN_FILENO)
        close(fd);
    return ok ? EXIT_OK : exit_code_of(err);
}

static enum exit_code run_produce(const void *values, struct arguments arguments, struct error *err)
{
    const struct produce_options *options = values;
    struct buffer properties = {0};
    enum exit_code code = EXIT_USAGE;
    if (options->spread && options->queue) {
        error_set(err, "choose either --spread or --queue");
    } else if (check_topic_argument(arguments.items[0], err) &&
               make_properties(options, &properties, err)) {
        struct sender_options sending = {
            .topic = arguments.items[0],
            .properties = buffer_bytes(&properties),
            .queue = options->queue,
            .spread = options->spread,
            .retry_ms = options->retry_seconds * 1000,
        };
        code = produce_from(arguments.count > 1 ? arguments.items[1] : "-", options, &sending, err);
    }
    buffer_free(&properties);
    return code;
}

const struct command produce_command = {
    .name = "produce",
    .arguments = "TOPIC [FILE]",
    .summary = "Send each line of a file, or of standard input, as a message",
    .details = "The lines go to one queue, so they keep their order. Only SEND_OK counts as\n"
               "acknowledged; on anything else the command stops and names the line.\n",
    .examples = "echo hello | gantry produce orders\n"
                "gantry produce orders orders.txt --tag paid --properties region=eu\n"
                "tail -f app.log | gantry produce logs --spread\n",
    .min_arguments = 1,
    .max_arguments = 2,
    .options = rows,
    .options_size = sizeof(struct produce_options),
    .run = run_produce,
};
