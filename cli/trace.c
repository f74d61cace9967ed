/* gantry trace: one message's story. */
#include "admin/client/trace.h"

#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"

static const struct option_row rows[] = {
    JSON_OPTION("One object, with the events and the groups"),
    SESSION_OPTION,
    {NULL},
};

static void print_story(const struct story *story)
{
    struct text_table table = {0};
    text_table_row(&table, "TIME\tEVENT\tGROUP\tDETAIL");
    for (size_t i = 0; i < story->event_count; i++) {
        const struct story_event *event = &story->events[i];
        text_table_add(&table, "%s\t%s", format_time(event->time_ms).text, event->kind);
        text_table_add_cell(&table, bytes_of(event->group), SIZE_MAX);
        text_table_add_cell(&table, bytes_of(event->detail), SIZE_MAX);
        text_table_end_row(&table);
    }
    text_table_print(&table, stdout);
    if (story->reader_count == 0)
        return;
    printf("\n");
    text_table_row(&table, "GROUP\tTOPIC\tSTATE");
    for (size_t i = 0; i < story->reader_count; i++)
        text_table_row(&table, "%s\t%s\t%s", story->readers[i].group, story->readers[i].topic,
                       story->readers[i].state);
    text_table_print(&table, stdout);
}

static bool trace(struct session *session, struct error *err)
{
    const char *id = session->arguments.items[0];
    if (!*id) {
        error_set(err, "expected ID");
        return session_misused(session);
    }
    if (!session_need_cluster(session, err))
        return false;
    session_skip_missing(session, &session->cluster);
    struct story story = {0};
    bool ok = trace_message(session->asker, &session->cluster, id, &story, err);
    if (ok && story.event_count == 0) {
        session->failure = EXIT_NOT_FOUND;
        ok = error_set(err, "no message has this id; it may have expired");
    } else if (ok && session->json) {
        struct buffer out = {0};
        story_put_json(&story, &out);
        print_document(&out);
    } else if (ok) {
        print_story(&story);
    }
    story_free(&story);
    return ok;
}

SESSION_RUNNER(run, trace)

const struct command trace_command = {
    .name = "trace",
    .arguments = "ID",
    .summary = "Tell one message's story, and which consumer groups have passed it",
    .details = "ID is the id that applications see, or an offset id. A group that has passed a\n"
               "message has consumed it, filtered it out, sent it back, or been reset past it.\n"
               "Clients that have tracing on add events of their own, by their own clocks.\n",
    .examples = "gantry trace 7F00000100002A9F0000000000000315\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct session_options),
    .run = run,
};
