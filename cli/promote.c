/* gantry promote: makes a slave the master of its group. */
#include "admin/client/promotion.h"
#include "cli/commands.h"
#include "cli/shared/notice.h"
#include "cli/shared/text_table.h"

struct promote_options {
    const char *nameservers;
    bool force;
};

static const struct option_row option_rows[] = {
    NAMESERVER_OPTION(struct promote_options, nameservers),
    {"force", 'f', OPTION_FLAG, offsetof(struct promote_options, force), NULL,
     "Go on even if acknowledged messages may be lost, or deleted ones return"},
    {NULL},
};

static bool promote(struct survey *survey, bool force, struct error *err)
{
    struct surveyed_node *target = &survey->nodes[0];
    survey->tell = print_notice;
    if (is_promoted(survey) && !(force && has_nodes_apart(survey))) {
        printf("%s is already the master of %s.\n", target->address, survey->broker_name);
        return true;
    }
    if (!survey->listed)
        print_problem("warning: going by what the nodes know: %s", survey->unlisted.text);
    if (!promote_first_node(survey, force, err))
        return false;
    survey_await_route(survey, target);
    printf("%s is now the master of %s.\n", target->address, survey->broker_name);
    return true;
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct promote_options *options = values;
    struct remote *remote = remote_new(options->nameservers);
    struct survey *survey = survey_around(remote, arguments.items[0], err);
    bool ok = survey && promote(survey, options->force, err);
    survey_release(survey);
    remote_free(remote);
    return ok ? EXIT_OK : exit_code_of(err);
}

const struct command promote_command = {
    .name = "promote",
    .arguments = "NODE",
    .summary = "Make a slave the master of its group",
    .details = "NODE is HOST:PORT or GROUP/ID, as `gantry status` shows them. A live master steps\n"
               "down. On fixed roles NODE first catches up from the longest replica, and the\n"
               "command refuses when too few replicas answer to be sure of every acknowledged\n"
               "message. In controller mode it is a planned handover to an in-sync member.\n",
    .examples = "gantry promote 10.0.0.2:10911\ngantry promote broker-a/1\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = option_rows,
    .options_size = sizeof(struct promote_options),
    .run = run,
};
