/* gantry group reset. */
#include <inttypes.h>

#include "admin/client/queues.h"
#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "common/clock.h"

struct reset_options {
    struct session_options session;
    const char *to;
    const char *broker_name;
    int64_t queue;
    int64_t offset;
    bool dry_run;
};

#define AT(member) offsetof(struct reset_options, member)

static const struct option_row rows[] = {
    {"to", 't', OPTION_TEXT, AT(to), "WHEN", "'start', 'end' or a TIME"},
    {"offset", 'o', OPTION_INT, AT(offset), "N", "In place of --to, for one queue; -1 for none",
     "-1", -1, INT64_MAX},
    {"queue", 'q', OPTION_INT, AT(queue), "N", "Only this queue; -1 for all", "-1", -1, INT32_MAX},
    {"broker", 'b', OPTION_TEXT, AT(broker_name), "NAME", "Only in this replica group"},
    {"dry-run", 'd', OPTION_FLAG, AT(dry_run), NULL, "Show the moves, and make none"},
    JSON_OPTION("An array of the moves"),
    SESSION_OPTION,
    {NULL},
};

static bool read_target(const struct reset_options *options, int64_t *time_ms, struct error *err)
{
    if ((options->to != NULL) == (options->offset >= 0))
        return error_set(err, "say where to, with either --to or --offset");
    if (options->offset >= 0)
        return options->queue >= 0 || error_set(err, "--offset needs --queue");
    if (strcmp(options->to, "end") == 0)
        *time_ms = RESET_TO_END;
    else if (strcmp(options->to, "start") != 0)
        return parse_time(options->to, wall_ms(), time_ms, err);
    return true;
}

static void print_moves(const struct reset *reset, const struct queue_list *moves)
{
    struct text_table table = {0};
    int64_t repeated = 0, skipped = 0, ahead = 0;
    text_table_row(&table, "BROKER\tQUEUE\tFROM\tTO\tLAG");
    for (size_t i = 0; i < moves->count; i++) {
        const struct queue_state *queue = &moves->queues[i];
        int64_t lag = MAX_OF(queue->end - queue->target, 0);
        repeated += MAX_OF(queue_lag_added(queue), 0);
        skipped += MAX_OF(-queue_lag_added(queue), 0);
        ahead += lag;
        text_table_row(&table, "%s\t%d\t%" PRId64 "\t%" PRId64 "\t%" PRId64, queue->broker_name,
                       queue->id, queue->committed, queue->target, lag);
    }
    text_table_print(&table, stdout);
    if (moves->queues[0].is_broadcast) {
        printf("%s broadcasts, so FROM is not where its consumers are. In each queue the first to "
               "pull\n"
               "%s be moved, to read the last %" PRId64 " message%s in all.%s\n",
               reset->group, reset->dry_run ? "would" : "will", ahead, plural(ahead),
               reset->dry_run ? " Nothing was changed." : "");
        return;
    }
    printf("%s %s get %" PRId64 " message%s again and skip %" PRId64 ".%s\n", reset->group,
           reset->dry_run ? "would" : "will", repeated, plural(repeated), skipped,
           reset->dry_run ? " Nothing was changed." : "");
}

static bool reset_group(struct session *session, struct error *err)
{
    const struct reset_options *options = session->options;
    struct reset reset = {.group = session->arguments.items[0],
                          .topic = session->arguments.items[1],
                          .broker_name = options->broker_name,
                          .queue_id = (int32_t)options->queue,
                          .offset = options->offset,
                          .dry_run = options->dry_run};
    if (!read_target(options, &reset.time_ms, err))
        return session_misused(session);
    struct queue_list moves = {0};
    bool ok = session_check_group(session, reset.group, err) &&
              session_need_route(session, reset.topic, err) &&
              reset_offsets(session->asker, &session->route, &reset, &moves, err);
    if (ok && session->json) {
        struct buffer out = {0};
        queue_list_put_reset(&moves, &out);
        print_document(&out);
    } else if (ok) {
        print_moves(&reset, &moves);
    }
    queue_list_free(&moves);
    return ok;
}

SESSION_RUNNER(run, reset_group)

const struct command group_reset_command = {
    .name = "group reset",
    .arguments = "GROUP TOPIC",
    .summary = "Move a consumer group back or forward in a topic",
    .details = "Running consumers follow by themselves. The column FROM tells how to undo it.\n"
               "A TIME is local, as in " TIME_FORMS ".\n",
    .examples = "gantry group reset billing orders --to 2h --dry-run\n"
                "gantry group reset billing orders --to end\n"
                "gantry group reset billing orders --queue 3 --offset 1042\n",
    .min_arguments = 2,
    .max_arguments = 2,
    .options = rows,
    .options_size = sizeof(struct reset_options),
    .run = run,
};
