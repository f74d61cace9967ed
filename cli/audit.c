/* gantry audit. */
#include "admin/client/audit.h"

#include <inttypes.h>

#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "common/remoting/auditor.h"

struct audit_options {
    struct session_options session;
    const char *account;
    const char *since;
    const char *until;
    int64_t count;
};

#define AT(member) offsetof(struct audit_options, member)

static const struct option_row rows[] = {
    {"account", 'a', OPTION_TEXT, AT(account), "NAME", "Only what this account did"},
    {"since", 0, OPTION_TEXT, AT(since), "TIME", "Only from this time on"},
    {"until", 0, OPTION_TEXT, AT(until), "TIME", "Only up to this time"},
    {"count", 'c', OPTION_INT, AT(count), "N", "List the newest N", "50", 1, INT32_MAX},
    JSON_OPTION("One object an entry, with whole values"),
    SESSION_OPTION,
    {NULL},
};

/* Empties the line. */
static void print_line(const char *indent, struct buffer *line)
{
    struct buffer safe = {0};
    add_escaped(&safe, buffer_bytes(line), SIZE_MAX);
    if (safe.size)
        printf("%s%.*s\n", indent, BYTES_ARG(buffer_bytes(&safe)));
    buffer_free(&safe);
    buffer_free(line);
}

static void print_entry(const struct json *entry)
{
    struct buffer line = {0};
    struct bytes account = json_text_field(entry, "account");
    struct bytes user = json_text_field(json_field(entry, "arguments"), ON_BEHALF_FIELD);
    buffer_printf(&line, "%s  %.*s  %.*s  by %.*s from %.*s",
                  format_time(json_int_field(entry, "timeMs", 0)).text,
                  BYTES_ARG(json_text_field(entry, "operation")),
                  BYTES_ARG(json_text_field(entry, "outcome")),
                  BYTES_ARG(account.size ? account : BYTES("(no account)")),
                  BYTES_ARG(json_text_field(entry, "from")));
    if (user.size)
        buffer_printf(&line, " for %.*s", BYTES_ARG(user));
    buffer_printf(&line, " on %.*s", BYTES_ARG(json_text_field(entry, "server")));
    print_line("", &line);
    const struct json *changes = json_field(entry, "changes");
    if (!json_first(changes))
        audit_describe_arguments(entry, &line);
    print_line("    ", &line);
    JSON_FOREACH (change, changes) {
        audit_describe_change(change, &line);
        print_line("    ", &line);
    }
    buffer_add(&line, json_text_field(entry, "why"));
    print_line("    ", &line);
    if (json_field(entry, "omitted"))
        printf("    and %" PRId64 " more changes\n", json_int_field(entry, "omitted", 0));
    if (json_field(entry, "others"))
        printf("    and %" PRId64 " refusals just before it\n", json_int_field(entry, "others", 0));
}

static bool work(struct session *session, struct error *err)
{
    const struct audit_options *options = session->options;
    struct audit_search search = {0, INT64_MAX, options->account, .count = options->count};
    search.text = session->arguments.count ? session->arguments.items[0] : NULL;
    if (!parse_time_range(options->since, options->until, &search.since_ms, &search.until_ms, err))
        return session_misused(session);
    if (!session_need_cluster(session, err))
        return false;
    session_skip_missing(session, &session->cluster);
    struct audit_list list = {0};
    inquire_audit(session->asker, &session->cluster, &search, &list, &session->gap);
    for (size_t i = 0; i < list.count; i++) {
        struct buffer document = {0};
        if (session->json) {
            json_put_value(&document, list.items[i].entry);
            print_document(&document);
        } else {
            print_entry(list.items[i].entry);
        }
    }
    if (list.count == 0 && !session->json && !*session->gap.text)
        print_problem("No entry matches.");
    audit_list_free(&list);
    return true;
}

SESSION_RUNNER(run, work)

const struct command audit_command = {
    .name = "audit",
    .arguments = "[TEXT]",
    .summary = "List administrative changes and refusals: who, from where, and what",
    .details = "With TEXT, only the entries that hold it, such as a topic's name.\n"
               "An entry is done, refused, failed after it began, or unknown after a crash.\n"
               "A TIME is " TIME_FORMS ".\n",
    .examples = "gantry audit --since 1d\n"
                "gantry audit orders --account operator\n",
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct audit_options),
    .run = run,
};
