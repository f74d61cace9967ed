/* gantry broker drain. The group keeps its stage, so the command may be stopped and run again. */
#include <inttypes.h>

#include "admin/client/audit.h"
#include "admin/client/inventory/drift.h"
#include "admin/client/keeping.h"
#include "admin/client/leftovers.h"
#include "cli/brokers/brokers.h"
#include "cli/commands.h"
#include "cli/live/clocks.h"
#include "cli/shared/amounts.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "common/memory.h"
#include "store/record.h"

#define ROUND_MS 250
#define SHOWN_EVERY_MS 1000
/* A restart or a failover takes less. */
#define TROUBLE_MAX_MS 60000
#define PASS_EVERY_MS 60000

struct drain_options {
    struct session_options session;
    const char *target;
    struct option_list abandoned;
    int64_t grace_s;
    int64_t far_s;
    int64_t wait_s;
    bool reorder;
};

#define AT(member) offsetof(struct drain_options, member)

static const struct option_row rows[] = {
    {"to", 0, OPTION_TEXT, AT(target), "GROUP",
     "For its timers, and topics that no other has (default: the first open one)"},
    {"grace", 0, OPTION_INT, AT(grace_s), "SECONDS",
     "How long it still takes sends, while producers fetch new routes", "35", 0, 3600},
    {"far", 0, OPTION_INT, AT(far_s), "SECONDS", "Timers further ahead than this move", "60", 1,
     86400},
    {"abandon", 0, OPTION_LIST, AT(abandoned), "NAME",
     "A topic or consumer group whose unread or kept messages may be lost"},
    {"wait", 'w', OPTION_INT, AT(wait_s), "SECONDS", "Exit with 1 after this long; -1 for never",
     "-1", -1, INT32_MAX},
    REORDER_OPTION(AT(reorder)),
    SESSION_OPTION,
    {NULL},
};

struct draining {
    struct session *session;
    const struct drain_options *options;
    const char *name;
    char *target;
    struct inventories all;
    struct name_list abandoned;
    struct timer_moving moving;
    int64_t passed_ms;
    int64_t grace_end_ms;
    struct leftovers left;
    bool was_empty;
    struct buffer shown;
    int64_t shown_ms;
};

static bool is_successor(const struct inventory *other, const struct inventory *source)
{
    return other != source && other->is.intake == INTAKE_OPEN &&
           strcmp(other->group->cluster_name, source->group->cluster_name) == 0;
}

/* One of ours comes first, as only that can take timers. */
static struct inventory *choose_target(struct draining *draining, const struct inventory *source,
                                       struct error *err)
{
    const char *wanted = draining->options->target;
    struct inventory *chosen = NULL;
    for (size_t i = 0; i < draining->all.count; i++) {
        struct inventory *other = &draining->all.items[i];
        if (is_successor(other, source) &&
            (!wanted || strcmp(wanted, other->group->broker_name) == 0) &&
            (!chosen || (other->is.has_drain && !chosen->is.has_drain)))
            chosen = other;
    }
    if (!chosen && wanted)
        error_set(err, "%s is no other open group of its cluster; see 'gantry broker list'",
                  wanted);
    else if (!chosen)
        error_set(err, "%s is the last open group of its cluster; start another first",
                  draining->name);
    return chosen;
}

static bool has_other_home(const struct inventories *all, const struct inventory *source,
                           struct bytes topic)
{
    for (size_t i = 0; i < all->count; i++)
        if (is_successor(&all->items[i], source) && table_get(&all->items[i].topics, topic))
            return true;
    return false;
}

static bool tell_of_ordered_topics(const struct inventories *all, const struct inventory *source)
{
    bool reorders = false;
    TABLE_FOREACH (at, &source->topics) {
        const char *topic = (const char *)at.key.data;
        struct sorted_map traits = {0};
        inventory_topic(source, topic, &traits);
        int64_t before = count_open_queues(all, topic);
        int64_t leaving = has_other_home(all, source, at.key) ? traits_write_queues(&traits) : 0;
        reorders |= tell_of_reordering(topic, &traits, before, before - leaving);
        sorted_clear(&traits);
    }
    return reorders;
}

/* Producers must have somewhere to go before they are turned away. */
static bool rehome(struct draining *draining, const struct inventory *source,
                   struct inventory *target, bool *has_changed, struct error *err)
{
    struct inventories *all = &draining->all;
    TABLE_FOREACH (at, &source->topics) {
        const char *topic = (const char *)at.key.data;
        if (!inventories_define(all, at.key))
            continue;
        if (target && !inventory_finish_topic(draining->session->asker, all, target, topic, err))
            return false;
        if (has_other_home(all, source, at.key))
            continue;
        if (!spread_topic(draining->session, all, target, topic, err))
            return false;
        *has_changed = true;
    }
    return true;
}

/* Once the group is gone, nothing shows that a topic had other settings there. */
static void tell_of_drift(void *arg, const struct drift *drift)
{
    const char *name = ((const struct draining *)arg)->name;
    if (drift->is_topic && (strcmp(drift->model, name) == 0 || strcmp(drift->other, name) == 0))
        print_problem(
            "%s differs between %s and %s, and its settings in %s go with that group: %.*s",
            drift->name, drift->model, drift->other, name, BYTES_ARG(drift->difference));
}

/* A timer that moves keeps its time, and the target's clock then says when that has come. */
static bool check_clocks(const struct draining *draining, struct error *err)
{
    const struct inventory *source = inventories_find(&draining->all, draining->name);
    const struct inventory *target = inventories_find(&draining->all, draining->target);
    struct asker asker = draining->session->asker;
    struct group_clock from, to;
    if (!source->is.has_drain || !target->is.has_drain)
        return true;
    if (!read_group_clock(asker, source->group, &from, err))
        return false;
    if (!from.has_timers)
        return true;
    if (!read_group_clock(asker, target->group, &to, err))
        return false;
    int64_t lead_ms = group_clock_lead_ms(to, from);
    if (lead_ms == 0)
        return true;
    char *lead = describe_clock_lead(lead_ms, draining->name);
    error_set(err,
              "the clock of %s is %s, so timers that moved there would fire %s; set the wrong "
              "clock, or name another group with --to",
              draining->target, lead, lead_ms > 0 ? "early" : "late");
    free(lead);
    return false;
}

static bool plan(struct draining *draining, struct error *err)
{
    struct session *session = draining->session;
    struct inventories *all = &draining->all;
    const struct inventory *source = survey_inventories(session, all, err)
                                         ? need_inventory(session, all, draining->name, err)
                                         : NULL;
    struct inventory *target = source ? choose_target(draining, source, err) : NULL;
    if (!target || !need_listed_master(source->group, err))
        return false;
    draining->target = text_duplicate(target->group->broker_name);
    draining->moving =
        (struct timer_moving){draining->name, draining->target, draining->options->far_s * 1000};
    if (source->is.intake == INTAKE_OPEN && tell_of_ordered_topics(all, source) &&
        !draining->options->reorder)
        return refuse_reordering(err);
    return check_clocks(draining, err);
}

/* They get the messages that the group would have had, and must not let those expire sooner. */
static bool prepare_successors(struct draining *draining, struct error *err)
{
    struct session *session = draining->session;
    struct inventories *all = &draining->all;
    const struct inventory *source = inventories_find(all, draining->name);
    bool has_changed = false;
    for (size_t i = 0; i < all->count; i++) {
        struct inventory *other = &all->items[i];
        if (is_successor(other, source) &&
            (!spread_consumer_groups(session, all, other, err) ||
             !spread_retention(session, all, source, other, &has_changed, err)))
            return false;
    }
    return !has_changed || survey_inventories(session, all, err);
}

static bool begin(struct draining *draining, struct error *err)
{
    struct session *session = draining->session;
    struct inventories *all = &draining->all;
    if (!plan(draining, err) || !prepare_successors(draining, err))
        return false;
    const struct inventory *source = need_inventory(session, all, draining->name, err);
    struct inventory *target = source ? need_inventory(session, all, draining->target, err) : NULL;
    if (!target)
        return false;
    drift_find(all, tell_of_drift, draining);
    bool has_changed = false;
    if (!rehome(draining, source, target, &has_changed, err))
        return false;
    if (source->is.intake == INTAKE_CLOSED)
        return true;
    if (!set_intake(session, source, INTAKE_UNROUTED, err))
        return false;
    draining->grace_end_ms = steady_ms() + draining->options->grace_s * 1000;
    printf("%s has left producers' routes. They get %" PRId64 " s to notice.\n", draining->name,
           draining->options->grace_s);
    return true;
}

static void show(struct draining *draining, const char *text, bool is_urgent)
{
    if (bytes_equal(buffer_bytes(&draining->shown), bytes_of(text)) ||
        (!is_urgent && steady_ms() - draining->shown_ms < SHOWN_EVERY_MS))
        return;
    draining->shown.size = 0;
    buffer_add(&draining->shown, bytes_of(text));
    draining->shown_ms = steady_ms();
    struct text_table line = {0};
    text_table_row(&line, "%s", text);
    text_table_print(&line, stdout);
}

static void describe(const struct draining *draining, struct error *text)
{
    const struct leftovers *left = &draining->left;
    error_set(text,
              "%s has %" PRId64 " unread, %" PRId64 " in flight, %" PRId64 " delayed and %" PRId64
              " undecided",
              draining->name, left->unread, left->in_flight, left->delayed, left->undecided);
    if (*left->largest)
        error_hint(text, "most unread: %s", left->largest);
    else if (leftovers_are_none(left) && left->applied < left->appended)
        error_hint(text, "its last records wait for its replicas");
}

/* The first pass leaves the records of recalls, and the second takes them. */
static bool move_far_timers(struct draining *draining, struct error *err)
{
    struct timer_moving *moving = &draining->moving;
    if (moving->passes > 1 && steady_ms() - draining->passed_ms < PASS_EVERY_MS)
        return true;
    int64_t before = moving->moved;
    bool ok =
        check_clocks(draining, err) && move_timers(draining->session, &draining->all, moving, err);
    if (moving->moved > before)
        printf("Moved %" PRId64 " timer%s to %s\n", moving->moved - before,
               plural(moving->moved - before), draining->target);
    if (ok)
        draining->passed_ms = steady_ms();
    return ok;
}

/* Apache's next master may have been down when the others were told. */
static bool keep_closed(struct draining *draining, const struct inventory *source,
                        struct error *err)
{
    if (source->is.intake == INTAKE_OPEN)
        draining->grace_end_ms = steady_ms() + draining->options->grace_s * 1000;
    if (!source->is.has_drain)
        return source->is.intake != INTAKE_OPEN ||
               set_intake(draining->session, source, INTAKE_READ_ONLY, err);
    if (source->is.intake == INTAKE_CLOSED || steady_ms() < draining->grace_end_ms)
        return true;
    if (!set_intake(draining->session, source, INTAKE_CLOSED, err))
        return false;
    printf("%s refuses new messages.\n", draining->name);
    return true;
}

enum round_result {
    ROUND_GOES_ON,
    ROUND_TROUBLE,
    ROUND_REOPENED,
    ROUND_EMPTY,
};

static enum round_result take_round(struct draining *draining, struct error *err)
{
    struct session *session = draining->session;
    struct inventories *all = &draining->all;
    bool was_empty = draining->was_empty, has_changed = false;
    struct leftovers earlier = draining->left;
    draining->was_empty = false;
    if (!survey_inventories(session, all, err))
        return ROUND_TROUBLE;
    const struct inventory *source = inventories_find(all, draining->name);
    struct inventory *target = inventories_find(all, draining->target);
    if (!source || !target) {
        error_set(err, "no nameserver lists %s", source ? draining->target : draining->name);
        return ROUND_TROUBLE;
    }
    if (source->is.has_drain && source->is.intake < INTAKE_UNROUTED)
        return ROUND_REOPENED;
    bool is_closed =
        source->is.intake == (source->is.has_drain ? INTAKE_CLOSED : INTAKE_READ_ONLY) &&
        steady_ms() >= draining->grace_end_ms;
    if (!keep_closed(draining, source, err) ||
        !rehome(draining, source, target, &has_changed, err) ||
        !inquire_leftovers(session->asker, all->cluster, source->group, &draining->abandoned,
                           &draining->left, err))
        return ROUND_TROUBLE;
    if (is_closed && !has_changed && draining->left.timers && source->is.has_drain &&
        target->is.has_drain && !move_far_timers(draining, err))
        return ROUND_TROUBLE;
    draining->was_empty = is_closed && leftovers_are_none(&draining->left);
    bool is_done = was_empty && is_closed && leftovers_stay_none(&earlier, &draining->left);
    return is_done ? ROUND_EMPTY : ROUND_GOES_ON;
}

static bool wait_until_empty(struct draining *draining, struct error *err)
{
    int64_t wait_s = draining->options->wait_s, started_ms = steady_ms(), well_ms = started_ms;
    for (;;) {
        int64_t began_ms = steady_ms();
        enum round_result result = take_round(draining, err);
        int64_t now_ms = steady_ms();
        if (result == ROUND_EMPTY)
            return true;
        if (result == ROUND_REOPENED)
            return error_set(err, "%s was opened again", draining->name);
        if (result == ROUND_GOES_ON) {
            well_ms = now_ms;
            describe(draining, err);
        }
        bool is_late = wait_s >= 0 && now_ms - started_ms >= wait_s * 1000;
        bool may_end = draining->was_empty && now_ms - started_ms < (wait_s + 1) * 1000;
        if (now_ms - well_ms > TROUBLE_MAX_MS || (is_late && !may_end))
            return error_hint(err, "the drain is not over, so run this again");
        if (result == ROUND_TROUBLE)
            error_context(err, "Trying again");
        show(draining, err->text, result == ROUND_TROUBLE);
        (void)fflush(stdout);
        /* A large cluster is asked for at most half of the time. */
        remote_pause(
            draining->session->remote,
            MAX_OF(ROUND_MS, result == ROUND_TROUBLE ? 0 : MIN_OF(now_ms - began_ms, 5000)));
    }
}

static bool has_own_retention(const struct inventory *source, const char *topic)
{
    struct sorted_map traits = {0};
    inventory_topic(source, topic, &traits);
    bool has = traits_keep_ms(&traits) > 0;
    sorted_clear(&traits);
    return has;
}

/* A topic that was told to keep its messages needs them although they have been read. */
static bool check_nothing_kept(const struct draining *draining, struct error *err)
{
    const struct inventory *source = inventories_find(&draining->all, draining->name);
    bool keeps = false;
    TABLE_FOREACH (at, &source->topics) {
        const char *topic = (const char *)at.key.data;
        struct topic_usage usage;
        if (!source->is.has_drain || name_list_has(&draining->abandoned, topic) ||
            !has_own_retention(source, topic))
            continue;
        if (!inquire_topic_usage(draining->session->asker, source->group, topic, &usage, err))
            return false;
        if (usage.oldest_ms == 0)
            continue;
        keeps = true;
        print_problem("%s keeps %s in %s.", topic,
                      format_bytes(usage.local_bytes + usage.archived_bytes).text, draining->name);
    }
    return !keeps ||
           error_set(err,
                     "all is read, but that history would go with %s; run this again once it has "
                     "expired, or save it with 'gantry store backup' and add --abandon TOPIC",
                     draining->name);
}

/* No message depends on it, so a failure does not hold the drain up. */
static void save_audit(struct draining *draining)
{
    const struct inventory *source = inventories_find(&draining->all, draining->name);
    const struct inventory *target = inventories_find(&draining->all, draining->target);
    struct error err;
    if (source->is.has_drain &&
        !copy_audit(draining->session->asker, source->group, target->group, &err))
        print_problem(
            "The audit of %s is not copied to %s, so save it with 'gantry audit --json': %s",
            draining->name, draining->target, err.text);
}

static bool drain(struct session *session, struct error *err)
{
    struct draining draining = {session, session->options, session->arguments.items[0]};
    for (size_t i = 0; i < draining.options->abandoned.count; i++)
        name_list_add(&draining.abandoned, bytes_of(draining.options->abandoned.items[i]));
    name_list_sort(&draining.abandoned);
    bool ok = begin(&draining, err) && wait_until_empty(&draining, err) &&
              check_nothing_kept(&draining, err);
    if (ok)
        save_audit(&draining);
    if (ok)
        printf("%s is drained. Stop its nodes, then run: gantry broker forget %s\n", draining.name,
               draining.name);
    (void)fflush(stdout);
    inventories_free(&draining.all);
    name_list_free(&draining.abandoned);
    buffer_free(&draining.shown);
    free(draining.target);
    return ok;
}

SESSION_RUNNER(run, drain)

const struct command broker_drain_command = {
    .name = "broker drain",
    .arguments = "GROUP",
    .summary = "Close a replica group to producers, and wait until it holds nothing that is needed",
    .details =
        "It ends when nothing is unread, in flight, delayed or undecided. Dead letters, and\n"
        "messages that no consumer group reads, are unread. So are all those of a broadcasting\n"
        "group, whose progress no node knows. Given-up transactions are\n"
        "undecided, unless " GIVEN_UP_TOPIC " is abandoned. Far timers move to\n"
        "another group, where they cannot be recalled; those of Apache's brokers are waited\n"
        "for. The group stays closed until 'gantry broker add'. Running this again does no harm.\n"
        "Read messages do not move, so it fails while a topic with --keep still has some.\n",
    .examples = "gantry broker drain broker-b\n"
                "gantry broker drain broker-b --to broker-c --abandon old-reports --wait 600\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct drain_options),
    .run = run,
};
