/* gantry dead-letters list, resend and drop. */
#include <inttypes.h>
#include <stdlib.h>

#include "admin/client/masters.h"
#include "admin/client/search.h"
#include "cli/commands.h"
#include "cli/consumers/groups.h"
#include "cli/consumers/letters.h"
#include "cli/messages/printer.h"
#include "cli/shared/progress_bar.h"
#include "cli/shared/text_table.h"

struct letter_options {
    struct session_options session;
    const char *id;
    int64_t count;
    bool all;
    bool full;
};

#define AT(member) offsetof(struct letter_options, member)

static const struct option_row list_rows[] = {
    {"count", 'c', OPTION_INT, AT(count), "N", "Show the oldest N", "20", 1, 100000},
    {"all", 'a', OPTION_FLAG, AT(all), NULL, "Those that were resent or dropped too"},
    {"full", 'f', OPTION_FLAG, AT(full), NULL, "Every property and the whole body"},
    JSON_OPTION("One object a message"),
    SESSION_OPTION,
    {NULL},
};

static const struct option_row resend_rows[] = {
    {"count", 'c', OPTION_INT, AT(count), "N", "Stop after N", NULL, 1, INT64_MAX},
    {"id", 'i', OPTION_TEXT, AT(id), "ID", "Only this message, which stays on the list"},
    SESSION_OPTION,
    {NULL},
};

static const struct option_row drop_rows[] = {
    {"count", 'c', OPTION_INT, AT(count), "N", "Stop after N", NULL, 1, INT64_MAX},
    SESSION_OPTION,
    {NULL},
};

struct dead_letter_job {
    struct session *session;
    const struct letter_options *options;
    const char *group;
    struct letters letters;
    int64_t done;
    int64_t total;
    struct progress_bar bar;
};

static bool list(struct dead_letter_job *job, struct error *err)
{
    const struct letter_options *options = job->options;
    const struct queue_list *queues = &job->letters.queues;
    struct message_list found = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < queues->count; i++) {
        struct queue_cursor cursor = letters_start(&job->letters, &queues->queues[i], options->all);
        for (size_t most = found.count + (size_t)options->count;
             ok && !cursor.at_end && found.count < most;)
            ok = read_from_queue(job->session->asker, &cursor, most - found.count, &found, err);
        message_list_keep(&found, (size_t)options->count, false);
    }
    int64_t total = options->all ? queue_list_messages(queues) : queue_list_lag(queues);
    if (ok && job->session->json)
        print_messages_as_json(&found);
    else if (ok && found.count == 0)
        print_problem("No dead letters wait for %s%s.", job->group,
                      job->letters.partial ? " in the replica groups that are up" : "");
    else if (ok && options->full)
        print_message_details(&found);
    else if (ok)
        print_message_table(&found, PLACE_ORIGIN);
    if (ok && total > (int64_t)found.count && fflush(stdout) == 0)
        print_problem("These are the oldest %zu of %" PRId64 "; --count shows more.", found.count,
                      total);
    message_list_free(&found);
    return ok;
}

static bool resend_by_id(struct dead_letter_job *job, struct error *err)
{
    struct search search = {job->letters.topic, job->options->id, .until_ms = INT64_MAX,
                            .limit = 1};
    struct message_list found = {0};
    bool ok = search_messages(job->session->asker, &job->letters.route, &search, &found, err);
    if (ok &&
        (!found.count || !bytes_equal(found.messages->record.topic, bytes_of(search.topic)))) {
        job->session->failure = EXIT_NOT_FOUND;
        ok = error_set(err, "no dead letter of %s has this id", job->group);
    }
    ok = ok && letters_resend_one(job->session->asker, &job->letters, found.messages, err);
    job->done = ok;
    if (ok)
        job->session->gap = (struct error){0};
    message_list_free(&found);
    return ok;
}

static bool need_masters(const struct dead_letter_job *job, struct error *err)
{
    if (!job->letters.partial)
        return check_masters(job->session->asker, &job->letters.route, NULL, err);
    *err = job->session->gap;
    return error_context(err, "nothing was changed");
}

static void show_progress(void *arg)
{
    struct dead_letter_job *job = arg;
    progress_bar_show(&job->bar, job->done, job->total);
}

static bool resend(struct dead_letter_job *job, struct error *err)
{
    job->letters.progress = show_progress;
    job->letters.arg = job;
    bool ok = job->options->id ? resend_by_id(job, err) : need_masters(job, err);
    /* Letters that die again meanwhile lie past the ends, and wait for the next run. */
    for (size_t i = 0; ok && !job->options->id && i < job->letters.queues.count; i++) {
        const struct queue_state *queue = &job->letters.queues.queues[i];
        struct queue_cursor cursor = letters_start(&job->letters, queue, false);
        while (ok && !cursor.at_end && cursor.next < queue->end && job->done < job->total)
            ok = letters_resend_batch(job->session->asker, &job->letters, queue, &cursor,
                                      job->total - job->done, &job->done, err);
    }
    progress_bar_clear(&job->bar);
    if (ok || job->done)
        printf("Resent %" PRId64 " dead letter%s to %s\n", job->done, plural(job->done),
               job->group);
    return ok;
}

static bool drop(struct dead_letter_job *job, struct error *err)
{
    if (!need_masters(job, err))
        return false;
    for (size_t i = 0; i < job->letters.queues.count; i++) {
        const struct queue_state *queue = &job->letters.queues.queues[i];
        int64_t count = MIN_OF(queue->lag, job->total - job->done);
        if (count && !letters_move_mark(job->session->asker, &job->letters, queue,
                                        queue->end - queue->lag + count, err))
            return false;
        job->done += count;
    }
    printf("Dropped %" PRId64 " dead letter%s of %s\n", job->done, plural(job->done), job->group);
    return true;
}

static bool run_job(struct session *session,
                    bool (*work)(struct dead_letter_job *job, struct error *err), struct error *err)
{
    struct dead_letter_job job = {session, session->options, session->arguments.items[0],
                                  .bar = {"dead letters"}};
    if (!session_check_group(session, job.group, err))
        return false;
    bool ok = letters_open(session, job.group, &job.letters, err) &&
              (job.letters.route.count || job.letters.partial ||
               need_consumer_group(session, job.group, err));
    job.total = queue_list_lag(&job.letters.queues);
    if (job.options->count)
        job.total = MIN_OF(job.total, job.options->count);
    ok = ok && work(&job, err);
    letters_free(&job.letters);
    return ok;
}

static bool list_letters(struct session *session, struct error *err)
{
    return run_job(session, list, err);
}

static bool resend_letters(struct session *session, struct error *err)
{
    return run_job(session, resend, err);
}

static bool drop_letters(struct session *session, struct error *err)
{
    return run_job(session, drop, err);
}

SESSION_RUNNER(run_list, list_letters)
SESSION_RUNNER(run_resend, resend_letters)
SESSION_RUNNER(run_drop, drop_letters)

#define OF_ONE_GROUP                                                                               \
    .arguments = "GROUP", .min_arguments = 1, .max_arguments = 1,                                  \
    .options_size = sizeof(struct letter_options)

const struct command dead_letters_list_command = {
    .name = "dead-letters list",
    .summary = "List the messages that a consumer group has given up on",
    .examples = "gantry dead-letters list billing\n",
    .options = list_rows,
    .run = run_list,
    OF_ONE_GROUP,
};

const struct command dead_letters_resend_command = {
    .name = "dead-letters resend",
    .summary = "Deliver dead letters to their group again",
    .details = "No other group gets them. Each keeps its id, has all its retries anew, and leaves\n"
               "the list. If the command is interrupted, the next run may repeat up to 32.\n",
    .examples = "gantry dead-letters resend billing --count 1\n"
                "gantry dead-letters resend billing\n",
    .options = resend_rows,
    .run = run_resend,
    OF_ONE_GROUP,
};

const struct command dead_letters_drop_command = {
    .name = "dead-letters drop",
    .summary = "Take dead letters off the list without delivering them",
    .details = "Until they expire, 'list --all' still shows them and 'resend --id' finds them.\n",
    .examples = "gantry dead-letters drop billing\n",
    .options = drop_rows,
    .run = run_drop,
    OF_ONE_GROUP,
};
