/* gantry stats: the nodes' running figures. */
#include "cli/commands.h"
#include "cli/live/readings.h"

static const struct option_row rows[] = {
    ONLY_OPTION,
    JSON_OPTION("One object a node"),
    SESSION_OPTION,
    {NULL},
};

static bool show(struct session *session, struct error *err)
{
    struct comparison comparison = {read_figures, REQ_GET_BROKER_RUNTIME_INFO,
                                    session->arguments.count ? session->arguments.items[0] : NULL};
    return print_comparison(session, &comparison, err);
}

SESSION_RUNNER(run, show)

const struct command stats_command = {
    .name = "stats",
    .arguments = "[WORD]",
    .summary = "Show the nodes' rates, counts and disk use",
    .details = "The names are those of mqadmin's brokerStatus. A rate has three figures: messages\n"
               "a second over the last 10 seconds, minute and 10 minutes.\n",
    .examples = "gantry stats tps\n"
                "gantry stats disk --only broker-a\n",
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct server_choice),
    .run = run,
};
