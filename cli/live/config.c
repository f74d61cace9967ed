/* gantry config show, set and unset. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/live/readings.h"
#include "cli/shared/text_table.h"
#include "common/memory.h"
#include "common/settings/properties.h"
#include "node/config.h"

struct config_options {
    struct server_choice choice;
    bool all;
};

#define NAMESERVERS_OPTION                                                                         \
    {                                                                                              \
        "nameservers", 0, OPTION_FLAG, offsetof(struct server_choice, nameservers), NULL,          \
            "The nameservers, in place of the nodes"                                               \
    }

static const struct option_row show_rows[] = {
    {"all", 'a', OPTION_FLAG, offsetof(struct config_options, all), NULL,
     "Those at their default too"},
    ONLY_OPTION,
    NAMESERVERS_OPTION,
    JSON_OPTION("One object a server"),
    SESSION_OPTION,
    {NULL},
};

static const struct option_row set_rows[] = {
    ONLY_OPTION,
    NAMESERVERS_OPTION,
    SESSION_OPTION,
    {NULL},
};

static const struct option_row unset_rows[] = {
    ONLY_OPTION,
    SESSION_OPTION,
    {NULL},
};

static bool read_defaults(struct table *defaults, struct error *err)
{
    struct node_config config;
    struct buffer text = {0};
    node_config_init(&config);
    settings_dump(config.table, &text);
    bool ok = take_properties(buffer_bytes(&text), defaults, err);
    buffer_free(&text);
    node_config_free(&config);
    return ok;
}

static bool show(struct session *session, struct error *err)
{
    const struct config_options *options = session->options;
    bool of_nodes = !options->choice.nameservers;
    struct table defaults = {0};
    struct comparison comparison = {
        read_settings, of_nodes ? REQ_GET_BROKER_CONFIG : REQ_GET_NAMESRV_CONFIG,
        session->arguments.count ? session->arguments.items[0] : NULL, of_nodes, &defaults};
    bool ok = (!of_nodes || options->all || comparison.word || read_defaults(&defaults, err)) &&
              print_comparison(session, &comparison, err);
    table_clear(&defaults, free);
    return ok;
}

static void write_changes(struct arguments changes, struct buffer *out)
{
    for (size_t i = 0; i < changes.count; i++) {
        struct bytes value = bytes_of(changes.items[i]), key;
        bytes_split(&value, '=', &key);
        char *name = bytes_duplicate(key);
        properties_file_add(out, name, value);
        free(name);
    }
}

/* A node that is down gets the change from its master's log. A group that is down would come back
 * with other settings than the rest. */
static bool check_reach(struct session *session, const struct name_list *servers, struct error *err)
{
    const struct server_choice *choice = session->options;
    int code = choice->nameservers ? REQ_GET_NAMESRV_CONFIG : REQ_GET_BROKER_CONFIG;
    if (!choice->only && !group_list_drop_missing(&session->cluster, err))
        return error_context(err, "nothing was changed");
    for (size_t i = 0; servers->count > 1 && i < servers->count; i++) {
        struct frame *response = ask(session->asker, servers->names[i], code, NULL, NO_BYTES, err);
        if (!response)
            return error_context(err, "nothing was changed");
        free(response);
    }
    if (*session->gap.text)
        print_problem("warning: %s, and gets what lasts when it is back", session->gap.text);
    session->gap = (struct error){0};
    return true;
}

static const struct listed_group *group_of(const struct session *session, const char *address)
{
    for (size_t i = 0; i < session->cluster.count; i++)
        for (size_t n = 0; n < session->cluster.groups[i].node_count; n++)
            if (strcmp(session->cluster.groups[i].nodes[n].address, address) == 0)
                return &session->cluster.groups[i];
    return NULL;
}

/* lasts says, for each of the first count servers, whether it put the change in its group's log. */
static void print_changed(const struct session *session, const struct name_list *servers,
                          const bool *lasts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct listed_group *group = group_of(session, servers->names[i]);
        bool is_kept = lasts[i];
        for (size_t other = 0; group && other < count; other++)
            is_kept |= lasts[other] && group_of(session, servers->names[other]) == group;
        printf("Changed on %s, %s\n", servers->names[i],
               is_kept ? "to last for its whole group" : "until its next start");
    }
}

/* Slaves are told too, for a group that cannot keep the change in its log. */
static bool change(struct session *session, const struct fields *fields, struct bytes body,
                   struct error *err)
{
    const struct config_options *options = session->options;
    int code = options->choice.nameservers ? REQ_UPDATE_NAMESRV_CONFIG : REQ_UPDATE_BROKER_CONFIG;
    struct name_list servers = {0};
    bool ok = choose_servers(session, &servers, err) && check_reach(session, &servers, err);
    bool *lasts = allocate_zeroed(servers.count + 1, sizeof *lasts);
    size_t done = 0;
    while (ok && done < servers.count) {
        struct frame *response = ask(session->asker, servers.names[done], code, fields, body, err);
        ok = response != NULL;
        if (ok)
            lasts[done++] = frame_field(response, "lasts").size > 0;
        else if (done > 0)
            error_hint(err, "only %zu of %zu have the change", done, servers.count);
        free(response);
    }
    print_changed(session, &servers, lasts, done);
    free(lasts);
    name_list_free(&servers);
    return ok;
}

static bool set(struct session *session, struct error *err)
{
    if (!arguments_are_settings(session->arguments, err))
        return session_misused(session);
    struct buffer changes = {0};
    write_changes(session->arguments, &changes);
    bool ok = change(session, NULL, buffer_bytes(&changes), err);
    buffer_free(&changes);
    return ok;
}

static bool unset(struct session *session, struct error *err)
{
    struct buffer keys = {0};
    struct fields fields = {0};
    for (size_t i = 0; i < session->arguments.count; i++)
        properties_file_add(&keys, session->arguments.items[i], NO_BYTES);
    fields_add(&fields, "unset", buffer_bytes(&keys));
    bool ok = change(session, &fields, NO_BYTES, err);
    buffer_free(&keys);
    return ok;
}

SESSION_RUNNER(run_show, show)
SESSION_RUNNER(run_set, set)
SESSION_RUNNER(run_unset, unset)

const struct command config_show_command = {
    .name = "config show",
    .arguments = "[WORD]",
    .summary = "Show the settings that running nodes have, and where from",
    .details = "Without a WORD to look for in the keys, it leaves out what is at its default.\n",
    .examples = "gantry config show\n"
                "gantry config show flush --only broker-a\n",
    .max_arguments = 1,
    .options = show_rows,
    .options_size = sizeof(struct config_options),
    .run = run_show,
};

const struct command config_set_command = {
    .name = "config set",
    .arguments = "KEY=VALUE ...",
    .summary = "Change settings in running nodes",
    .details = "Only the keys that 'gantry settings' marks as live can change. A master keeps the\n"
               "change for its whole group, and it outranks the files until 'config unset'. On a\n"
               "slave alone, or a nameserver, it lasts until the next start.\n",
    .examples = "gantry config set fileReservedTime=24\n"
                "gantry config set brokerPermission=4 --only broker-a\n",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options = set_rows,
    .options_size = sizeof(struct config_options),
    .run = run_set,
};

const struct command config_unset_command = {
    .name = "config unset",
    .arguments = "KEY ...",
    .summary = "Return settings to what each node's file says",
    .examples = "gantry config unset fileReservedTime\n",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options = unset_rows,
    .options_size = sizeof(struct config_options),
    .run = run_unset,
};
