/* gantry produce: each line of the input, or all of it, becomes a message. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/messages/json_input.h"
#include "cli/messages/lines.h"
#include "cli/messages/sender.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "common/clock.h"
#include "store/properties.h"

#define LABEL_MAX_BYTES 8192
/* JSON spells a control character as in \u0000. */
#define JSON_BYTES_A_BYTE 6
#define JSON_HEAD_BYTES (256u << 10)

struct produce_options {
    const char *nameservers;
    const char *tag;
    struct option_list keys;
    struct option_list properties;
    const char *delay;
    const char *queue;
    int64_t retry_seconds;
    int64_t max_line_bytes;
    bool whole;
    bool json;
    bool spread;
    bool keep_empty;
};

#define AT(member) offsetof(struct produce_options, member)

static const struct option_row rows[] = {
    {"tag", 't', OPTION_TEXT, AT(tag), "TAG", "A tag for every message"},
    {"key", 'k', OPTION_LIST, AT(keys), "KEY", "A key to find the messages by; repeat it for more"},
    {"properties", 'p', OPTION_LIST, AT(properties), "LIST", "Properties, as in 'a=1,b=two'"},
    {"delay", 'd', OPTION_TEXT, AT(delay), "WHEN",
     "Deliver after a span such as 90s, or at a time"},
    {"whole", 'w', OPTION_FLAG, AT(whole), NULL, "All of the input is one message, byte for byte"},
    {"json", 'j', OPTION_FLAG, AT(json), NULL, "Each line is an object as from 'consume --json'"},
    {"queue", 'q', OPTION_TEXT, AT(queue), "N",
     "The queue to send to (default: 0, or with --json the message's)"},
    {"spread", 's', OPTION_FLAG, AT(spread), NULL, "Use all queues in turn, giving up the order"},
    {"keep-empty", 0, OPTION_FLAG, AT(keep_empty), NULL, "Send empty lines too"},
    {"max-line-bytes", 0, OPTION_INT, AT(max_line_bytes), "N", "Stop at a longer body", "4194304",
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
    if (properties_get(buffer_bytes(out), name).data)
        return error_set(err, "property '%.*s' is given twice", BYTES_ARG(name));
    properties_add(out, name, value);
    return true;
}

static bool add_pairs(struct buffer *out, struct bytes rest, struct error *err)
{
    for (struct bytes pair; bytes_split(&rest, ',', &pair);) {
        struct bytes name = NO_BYTES;
        bytes_split(&pair, '=', &name);
        if (!add_property(out, bytes_trim(name), pair, err))
            return false;
    }
    return true;
}

static bool add_delay(struct buffer *out, const char *text, struct error *err)
{
    int64_t ms, now_ms = wall_ms();
    bool is_span = parse_span(text, &ms);
    if (!is_span && !parse_time(text, now_ms, &ms, err))
        return error_set(err,
                         "--delay takes a span in s, m, h or d, or a time such as "
                         "'2030-01-31 14:00', not '%s'",
                         text);
    if (!is_span && ms < now_ms)
        return error_set(err, "--delay names %s, which has passed", format_time(ms).text);
    properties_add_int(out, is_span ? BYTES("TIMER_DELAY_MS") : BYTES("TIMER_DELIVER_MS"), ms);
    return true;
}

static bool check_label(struct bytes text, struct error *err)
{
    if (text.size == 0)
        return true;
    return (text.size <= LABEL_MAX_BYTES && !memchr(text.data, 1, text.size) &&
            !memchr(text.data, 2, text.size)) ||
           error_set(err, "--tag, --key and --properties take up to %d bytes of text each",
                     LABEL_MAX_BYTES);
}

static struct buffer join(const struct option_list *list, const char *separator)
{
    struct buffer all = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&all, "%s%s", i ? separator : "", list->items[i]);
    return all;
}

static bool make_properties(const struct produce_options *options, struct buffer *out,
                            struct error *err)
{
    struct buffer keys = join(&options->keys, " "), pairs = join(&options->properties, ",");
    struct bytes tag = bytes_of(options->tag);
    bool ok =
        check_label(tag, err) && check_label(buffer_bytes(&keys), err) &&
        check_label(buffer_bytes(&pairs), err) &&
        (!options->delay || add_delay(out, options->delay, err)) &&
        (!options->tag || add_property(out, BYTES("TAGS"), tag, err)) &&
        (!options->keys.count || add_property(out, BYTES("KEYS"), buffer_bytes(&keys), err)) &&
        add_pairs(out, buffer_bytes(&pairs), err);
    buffer_free(&keys);
    buffer_free(&pairs);
    return ok;
}

struct production {
    const struct produce_options *options;
    struct buffer properties;
    struct sender_options sending;
    struct line_reader reader;
    struct json_input json;
    struct sender *sender;
    int64_t skipped;
};

static bool take_line(struct production *run, struct bytes line, struct error *err)
{
    const struct produce_options *options = run->options;
    struct outgoing_message message = {line, buffer_bytes(&run->properties), run->reader.number};
    if (options->json && bytes_trim(line).size == 0)
        return true;
    if (line.size == 0 && !options->keep_empty) {
        run->skipped += !options->whole;
        return !options->whole || error_set(err, "the input is empty; --keep-empty sends it");
    }
    if (options->json && !json_input_read(&run->json, line, &message, err))
        return error_context(err, "line %" PRId64, message.line);
    if (message.body.size > (size_t)options->max_line_bytes)
        return error_set(err,
                         "line %" PRId64 " has a body of %zu bytes; raise --max-line-bytes and the "
                         "nodes' maxMessageSize",
                         message.line, message.body.size);
    sender_add(run->sender, &message);
    return true;
}

/* Waits for input only while no answer is due. */
static enum line_result fill_sender(struct production *run, struct error *err)
{
    enum line_result result = LINE_READ;
    while (result == LINE_READ && sender_has_room(run->sender)) {
        struct bytes line;
        result = run->options->whole
                     ? line_read_whole(&run->reader, &line, err)
                     : line_read(&run->reader, sender_is_idle(run->sender), &line, err);
        if (result == LINE_READ && !take_line(run, line, err))
            return LINE_FAILED;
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

static bool produce(struct production *run, int fd, struct error *err)
{
    const struct produce_options *options = run->options;
    struct remote *remote = remote_new(options->nameservers);
    size_t max_bytes = (size_t)options->max_line_bytes;
    run->reader = (struct line_reader){
        fd, options->json ? JSON_BYTES_A_BYTE * max_bytes + JSON_HEAD_BYTES : max_bytes};
    run->sender = sender_new(remote, &run->sending, err);
    if (run->sender && isatty(fd))
        print_problem("Type %s. Ctrl-D ends.",
                      options->whole ? "the message" : "one message a line");
    bool ok = run->sender && send_lines(run, err);
    remote_free(remote);
    if (run->sender) {
        report(run, run->sending.topic);
        sender_free(run->sender);
    }
    line_reader_free(&run->reader);
    json_input_free(&run->json);
    return ok;
}

static enum exit_code produce_from(const char *path, struct production *run, struct error *err)
{
    int fd = strcmp(path, "-") == 0 ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, errno, "cannot open %s", path);
        error_hint(err, "to send a text, pipe it in: echo TEXT | gantry produce %s",
                   run->sending.topic);
        return EXIT_FAILED;
    }
    bool ok = produce(run, fd, err);
    if (fd != STDIN_FILENO)
        close(fd);
    return ok ? EXIT_OK : exit_code_of(err);
}

static bool read_choice(const struct produce_options *options, struct sender_options *sending,
                        struct error *err)
{
    if (options->whole && options->json)
        return error_set(err, "choose either --whole or --json");
    if (options->queue &&
        (!bytes_to_int(bytes_of(options->queue), &sending->queue) || sending->queue < 0))
        return error_set(err, "--queue takes a number from 0, not '%s'", options->queue);
    if (options->spread && sending->queue)
        return error_set(err, "choose either --spread or --queue");
    if (options->spread)
        sending->choice = TO_QUEUES_IN_TURN;
    else if (options->json && !options->queue)
        sending->choice = TO_OWN_QUEUE;
    return true;
}

static enum exit_code run_produce(const void *values, struct arguments arguments, struct error *err)
{
    const struct produce_options *options = values;
    struct production run = {
        options, .sending = {arguments.items[0], .retry_ms = options->retry_seconds * 1000}};
    enum exit_code code = EXIT_USAGE;
    if (read_choice(options, &run.sending, err) && check_topic_argument(arguments.items[0], err) &&
        make_properties(options, &run.properties, err))
        code = produce_from(arguments.count > 1 ? arguments.items[1] : "-", &run, err);
    buffer_free(&run.properties);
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
                "gantry produce invoices invoice.pdf --whole --key 1042 --delay 10m\n"
                "gantry consume orders --json | gantry produce orders-copy --json\n"
                "tail -f app.log | gantry produce logs --spread\n",
    .min_arguments = 1,
    .max_arguments = 2,
    .options = rows,
    .options_size = sizeof(struct produce_options),
    .run = run_produce,
};
