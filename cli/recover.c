/* gantry recover: the last resort for a group in controller mode that cannot elect a master. */
#include <inttypes.h>

#include "admin/client/survey.h"
#include "cli/commands.h"
#include "cli/shared/notice.h"
#include "cli/shared/text_table.h"

#define RECOVER_TIMEOUT_MS 30000

struct recover_options {
    const char *nameservers;
    bool yes;
};

static const struct option_row option_rows[] = {
    NAMESERVER_OPTION(struct recover_options, nameservers),
    {"yes", 'y', OPTION_FLAG, offsetof(struct recover_options, yes), NULL,
     "Go ahead. Without it the command only says what would be lost"},
    {NULL},
};

/* A winner that nobody vouches for, or a node that will not follow the master, waits for this. */
static bool is_asked_for(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct surveyed_node *node = &survey->nodes[i];
        if (node->report && !node->unrelated && strstr(node->report->why, "gantry recover"))
            return true;
    }
    return false;
}

static bool check_is_down(struct survey *survey, struct error *err)
{
    const struct surveyed_node *longest = survey_longest(survey);
    const struct surveyed_node *master = survey_master(survey);
    if (!longest)
        return error_set(err, "no node of %s answers", survey->broker_name);
    if (!longest->report->hello.controller_mode)
        return error_set(err, "%s is on fixed roles; use `gantry promote`", survey->broker_name);
    /* A fence would keep it out of the group that it does belong to. */
    if (strstr(longest->report->why, "correct brokerName"))
        return error_set(err, "%s: %s", longest->address, longest->report->why);
    /* A master that has lost its record store writes on, but can never change its set again. */
    if (master && master->report->reaches_record && !is_asked_for(survey))
        return error_set(err, "%s has a master, %s, so there is nothing to recover%s%s",
                         survey->broker_name, master->address, *master->report->why ? "; " : "",
                         master->report->why);
    return true;
}

static bool any_knows_of_loss(const struct survey *survey, const struct history *kept)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        if (report && !survey->nodes[i].unrelated &&
            report->confirm > history_in_common(&report->hello.history, kept).end)
            return true;
    }
    return false;
}

/* Returns how many members answer with their data. */
static size_t describe_members(struct text_table *lines, struct survey *survey)
{
    const struct group_record *record = survey_record(survey);
    size_t intact = 0;
    for (size_t i = 0; record && i < record->member_count; i++) {
        if (survey_find_member(survey, &record->members[i]))
            intact++;
        else
            text_table_row(lines, "  %s was in sync, and is silent or has lost data.",
                           record->members[i].address);
    }
    return intact;
}

static void describe_risk(struct text_table *lines, struct survey *survey,
                          const struct history *kept)
{
    const struct witness *witness = &survey->witness;
    bool is_witnessed = witness_is_of(witness, kept);
    bool lacks = is_witnessed && witness->confirmed.end > kept->first &&
                 !history_holds(kept, witness->confirmed);
    if (is_witnessed && !witness->group_id && !lacks) {
        text_table_row(lines,
                       "  The group last ran on fixed roles, and that log holds all that the "
                       "nameserver knows was acknowledged.");
        return;
    }
    size_t intact = describe_members(lines, survey);
    if (lacks)
        text_table_row(lines,
                       "  The nameserver knows of messages acknowledged up to offset %" PRIu64
                       " in epoch %" PRIu64 ". Those that this log lacks are lost.",
                       witness->confirmed.end, witness->confirmed.epoch.term);
    if (intact == 0)
        text_table_row(lines,
                       "  No node that answers is known to have been in sync: whatever was "
                       "acknowledged beyond that end is lost, and there is no telling how much.");
    else if (!lacks && !any_knows_of_loss(survey, kept))
        text_table_row(lines,
                       "  Nothing acknowledged up to epoch %" PRIu64 " is lost. If silent nodes "
                       "went on to a later one, what they acknowledged is.",
                       survey_record(survey)->epoch);
}

static void describe_other(struct text_table *lines, const struct surveyed_node *node,
                           const struct history *kept)
{
    if (!node->report) {
        text_table_row(lines, "  %s cannot be fenced (%s). Make sure that it is not running.",
                       node->address, node->problem.text);
        return;
    }
    const struct history *history = &node->report->hello.history;
    uint64_t shared = history_in_common(history, kept).end;
    if (history->end > MAX_OF(shared, history->first))
        text_table_row(lines,
                       "  %s would move %" PRIu64 " bytes, from offset %" PRIu64 ", to quarantine.",
                       node->address, history->end - shared, shared);
    if (node->report->confirm > shared)
        text_table_row(lines,
                       "  %s knows that %" PRIu64 " bytes which would be lost were acknowledged.",
                       node->address, node->report->confirm - shared);
}

static void describe_loss(struct survey *survey)
{
    const struct surveyed_node *longest = survey_longest(survey);
    const struct history *kept = &longest->report->hello.history;
    struct text_table lines = {0};
    text_table_row(&lines,
                   "%s would go on from the log of %s, which ends at offset %" PRIu64
                   " in epoch %" PRIu64 ".",
                   survey->broker_name, longest->address, kept->end, history_last_epoch(kept).term);
    describe_risk(&lines, survey, kept);
    if (witness_has_later_deletion(&survey->witness, kept))
        text_table_row(&lines, "  That log lacks a deletion or purge, so deleted messages would be "
                               "served again.");
    for (size_t i = 0; i < survey->count; i++)
        if (&survey->nodes[i] != longest)
            describe_other(&lines, &survey->nodes[i], kept);
    text_table_print(&lines, stdout);
    fflush(stdout);
}

static bool recover(struct survey *survey, bool yes, struct error *err)
{
    if (!check_is_down(survey, err))
        return false;
    describe_loss(survey);
    if (!yes)
        return error_set(err, "nothing has changed; add --yes to go ahead");
    const struct surveyed_node *announced = survey_longest(survey);
    int64_t term = survey_next_term(survey);
    survey_fence(survey, term);
    if (!announced->report) {
        *err = announced->problem;
        return error_hint(err, "the group stays down until `gantry recover` succeeds");
    }
    struct surveyed_node *longest = survey_longest(survey);
    if (!survey_command(survey, longest, REQ_REPLICA_RECOVER, term, NULL, RECOVER_TIMEOUT_MS, err))
        return error_hint(err, "the group stays down until `gantry recover` succeeds");
    printf("%s leads %s in epoch %" PRIu64 ". Sends resume once the in-sync set has %" PRIu32
           " members.\n",
           longest->address, survey->broker_name, longest->report->hello.promised.term,
           longest->report->hello.copies);
    return true;
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct recover_options *options = values;
    struct remote *remote = remote_new(options->nameservers);
    struct survey *survey = survey_named(remote, arguments.items[0], err);
    if (survey)
        survey->tell = print_notice;
    bool ok = survey && recover(survey, options->yes, err);
    survey_release(survey);
    remote_free(remote);
    return ok ? EXIT_OK : exit_code_of(err);
}

const struct command recover_command = {
    .name = "recover",
    .arguments = "GROUP | NODE",
    .summary = "Bring back a group that cannot elect a master, at a loss",
    .details = "For controller mode, when no member of the in-sync set can return, or the group's\n"
               "record is lost. The group goes on from the longest log among the nodes that\n"
               "answer, so start every node that you can first.\n",
    .examples = "gantry recover broker-a\ngantry recover --yes broker-a\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = option_rows,
    .options_size = sizeof(struct recover_options),
    .run = run,
};
