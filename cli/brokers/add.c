/* gantry broker add. */
#include <inttypes.h>

#include "cli/brokers/brokers.h"
#include "cli/commands.h"
#include "cli/shared/text_table.h"

struct add_options {
    struct session_options session;
    bool all;
    bool reorder;
    bool dry_run;
};

#define AT(member) offsetof(struct add_options, member)

static const struct option_row rows[] = {
    {"all", 'a', OPTION_FLAG, AT(all), NULL, "Every topic of its cluster"},
    REORDER_OPTION(AT(reorder)),
    {"dry-run", 0, OPTION_FLAG, AT(dry_run), NULL, "Only say what would happen"},
    SESSION_OPTION,
    {NULL},
};

static bool is_drained(const struct inventory *inventory)
{
    return inventory->is.intake > (inventory->is.has_drain ? INTAKE_READ_ONLY : INTAKE_OPEN);
}

/* Those that the target lacks. Any of its topics may fail into a failure topic, so those always
 * come. */
static bool choose_topics(struct session *session, const struct inventories *all,
                          const struct inventory *target, struct name_list *chosen,
                          struct error *err)
{
    const struct add_options *options = session->options;
    for (size_t i = 0; i < all->count; i++)
        TABLE_FOREACH (at, &all->items[i].topics)
            if (strcmp(all->items[i].group->cluster_name, target->group->cluster_name) == 0 &&
                (options->all || is_failure_topic(at.key)) && inventories_define(all, at.key) &&
                !table_get(&target->topics, at.key))
                name_list_add(chosen, at.key);
    for (size_t i = 1; i < session->arguments.count; i++) {
        const char *topic = session->arguments.items[i];
        if (!check_topic_argument(topic, err))
            return session_misused(session);
        if (!inventories_define(all, bytes_of(topic)))
            return error_set(err, "each group makes %s by itself, so nothing was changed", topic);
        if (!inventories_model_of(all, topic)) {
            session->failure = EXIT_NOT_FOUND;
            return error_set(err, "there is no topic '%s', so nothing was changed", topic);
        }
        if (table_get(&target->topics, bytes_of(topic)))
            printf("%s is already in %s\n", topic, target->group->broker_name);
        else
            name_list_add(chosen, bytes_of(topic));
    }
    name_list_sort(chosen);
    return true;
}

static bool tell_of_topic(const struct inventories *all, const struct inventory *model,
                          const char *topic, bool is_dry)
{
    struct sorted_map traits = {0};
    inventory_topic(model, topic, &traits);
    int64_t before = count_open_queues(all, topic), after = before + traits_write_queues(&traits);
    bool is_ordered = tell_of_reordering(topic, &traits, before, after);
    if (is_dry && !is_ordered)
        printf("%s goes from %" PRId64 " to %" PRId64 " queues.\n", topic, before, after);
    sorted_clear(&traits);
    return is_ordered;
}

/* Returns whether an ordered topic is among them. */
static bool tell_of_topics(const struct inventories *all, const struct inventory *target,
                           const struct name_list *chosen, bool is_dry)
{
    bool reorders = false;
    for (size_t i = 0; i < chosen->count; i++)
        reorders |= tell_of_topic(all, inventories_model_of(all, chosen->names[i]),
                                  chosen->names[i], is_dry);
    TABLE_FOREACH (at, &target->topics)
        if (is_drained(target) && !is_own_topic(at.key, all->cluster))
            reorders |= tell_of_topic(all, target, (const char *)at.key.data, is_dry);
    return reorders;
}

/* An earlier command may have ended between a topic and its consumers. */
static bool finish_topics(struct session *session, const struct inventories *all,
                          struct inventory *target, struct error *err)
{
    const struct add_options *options = session->options;
    bool ok = true;
    TABLE_FOREACH (at, &target->topics)
        if (ok && options->all && !is_own_topic(at.key, all->cluster))
            ok =
                inventory_finish_topic(session->asker, all, target, (const char *)at.key.data, err);
    for (size_t i = 1; ok && i < session->arguments.count; i++)
        ok = inventory_finish_topic(session->asker, all, target, session->arguments.items[i], err);
    return ok;
}

static bool reopen(struct session *session, struct inventories *all, struct error *err)
{
    const char *name = session->arguments.items[0];
    const struct inventory *target = inventories_find(all, name);
    bool has_drain = target->is.has_drain, was_drained = is_drained(target);
    if (was_drained && !set_intake(session, target, INTAKE_OPEN, err))
        return false;
    if (was_drained)
        printf("%s is open to producers again\n", name);
    return !has_drain || move_timers(session, all, &(struct timer_moving){name}, err);
}

static bool add_to(struct session *session, struct inventories *all, struct name_list *chosen,
                   struct error *err)
{
    const struct add_options *options = session->options;
    struct inventory *target = need_inventory(session, all, session->arguments.items[0], err);
    if (!target || !need_listed_master(target->group, err) ||
        !choose_topics(session, all, target, chosen, err))
        return false;
    bool reorders = tell_of_topics(all, target, chosen, options->dry_run);
    if (options->dry_run)
        return true;
    if (reorders && !options->reorder)
        return refuse_reordering(err);
    bool ok = spread_consumer_groups(session, all, target, err) &&
              finish_topics(session, all, target, err);
    for (size_t i = 0; ok && i < chosen->count; i++)
        ok = spread_topic(session, all, target, chosen->names[i], err);
    if (ok && !is_drained(target) && !options->all && session->arguments.count == 1)
        printf("%s is open. Name the topics that it is to have, or add --all.\n",
               target->group->broker_name);
    return ok && reopen(session, all, err);
}

static bool add(struct session *session, struct error *err)
{
    struct inventories all = {0};
    struct name_list chosen = {0};
    bool ok = survey_inventories(session, &all, err) && add_to(session, &all, &chosen, err);
    name_list_free(&chosen);
    inventories_free(&all);
    return ok;
}

SESSION_RUNNER(run, add)

const struct command broker_add_command = {
    .name = "broker add",
    .arguments = "GROUP [TOPIC ...]",
    .summary = "Spread topics to a running replica group, or open a drained one again",
    .details = "Each topic comes with its queues and policy, and its consumer groups start at the\n"
               "beginning of the new queues. Producers that choose a queue by key then choose\n"
               "another. For a topic marked as ordered or FIFO, that needs --reorder.\n",
    .examples = "gantry broker add broker-b orders\ngantry broker add broker-b --all --dry-run\n",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .options = rows,
    .options_size = sizeof(struct add_options),
    .run = run,
};
