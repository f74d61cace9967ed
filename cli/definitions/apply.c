/* gantry apply. */
#include "cli/definitions/apply.h"

#include <inttypes.h>
#include <stdarg.h>

#include "admin/client/consumers.h"
#include "admin/client/masters.h"
#include "cli/brokers/brokers.h"
#include "cli/commands.h"
#include "common/memory.h"
#include "node/broker/state/attributes.h"

struct apply_options {
    struct session_options session;
    bool dry_run;
    bool reorder;
    bool shorten;
};

#define AT(member) offsetof(struct apply_options, member)

static const struct option_row rows[] = {
    {"dry-run", 0, OPTION_FLAG, AT(dry_run), NULL, "Only show the difference"},
    REORDER_OPTION(AT(reorder)),
    {"delete-messages", 0, OPTION_FLAG, AT(shorten), NULL,
     "Go on although a topic may then keep less"},
    SESSION_OPTION,
    {NULL},
};

void note_change(struct application *application, const char *format, ...)
{
    if (application->makes)
        return;
    char *line;
    va_list arguments;
    va_start(arguments, format);
    INVARIANT(vasprintf(&line, format, arguments) >= 0);
    va_end(arguments);
    text_table_row(&application->plan, "%s", line);
    application->changes++;
    free(line);
}

/* A group that is being drained gets no new topic, unless the file names it. */
static bool is_home(const struct inventory *inventory, const struct file_item *topic)
{
    return table_get(&inventory->topics, bytes_of(topic->name)) ||
           (topic->brokers.count ? name_list_has(&topic->brokers, inventory->group->broker_name)
                                 : inventory->is.intake == INTAKE_OPEN);
}

static bool check_topic(const struct inventory *inventory, const struct file_item *topic,
                        const struct sorted_map *old, struct error *err)
{
    int64_t had = traits_number(old, "queues", 0);
    if (traits_number(&topic->traits, "queues", 0) < had)
        return error_set(err,
                         "%s has %" PRId64 " queues in %s, and fewer would hide their messages",
                         topic->name, had, inventory->group->broker_name);
    struct buffer changes = {0};
    struct refusal refusal;
    traits_add_attribute_changes(old, &topic->traits, true, &changes);
    bool ok = !inventory->is.has_drain || attributes_check(buffer_bytes(&changes), &refusal) ||
              error_set(err, "%s: %s", topic->name, refusal.why.text);
    buffer_free(&changes);
    return ok;
}

/* Only a limit that rises is sure to delete nothing. Without one, the group's own limit holds. */
static bool may_keep_less(const struct sorted_map *old, const struct sorted_map *wanted)
{
    static const char *const limits[] = {TRAIT_ATTRIBUTES "reserve.time",
                                         TRAIT_ATTRIBUTES "reserve.ms",
                                         TRAIT_ATTRIBUTES "reserve.bytes"};
    struct bytes enforced = BYTES(TRAIT_ENFORCED);
    bool may = !bytes_equal(traits_get(old, enforced), traits_get(wanted, enforced));
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct bytes key = bytes_of(limits[i]);
        int64_t before = traits_number(old, limits[i], -1),
                after = traits_number(wanted, limits[i], -1);
        may |= !bytes_equal(traits_get(old, key), traits_get(wanted, key)) &&
               !(before > 0 && after > before);
    }
    return may;
}

static bool apply_topic_in(struct application *application, struct inventory *inventory,
                           const struct file_item *topic, struct error *err)
{
    struct sorted_map old = {0};
    struct buffer difference = {0};
    bool is_there = inventory_topic(inventory, topic->name, &old), ok = true;
    if (traits_describe_change(topic_rows, &old, &topic->traits, &difference)) {
        note_change(application, "%c topic %s in %s: %.*s", is_there ? '~' : '+', topic->name,
                    inventory->group->broker_name, BYTES_ARG(buffer_bytes(&difference)));
        application->shortens |= is_there && may_keep_less(&old, &topic->traits);
        ok = application->makes ? inventory_put_topic(application->session->asker,
                                                      &application->present.inventories, inventory,
                                                      topic->name, &topic->traits, err)
                                : check_topic(inventory, topic, &old, err);
    }
    buffer_free(&difference);
    sorted_clear(&old);
    return ok;
}

/* A file that leaves the mark out does not make the stored messages unordered. */
static bool tell_if_reordered(const struct inventories *all, const struct file_item *topic,
                              int64_t before, int64_t after)
{
    struct sorted_map old = {0};
    inventory_topic(inventories_model_of(all, topic->name), topic->name, &old);
    bool reorders = tell_of_reordering(topic->name, &old, before, after) ||
                    tell_of_reordering(topic->name, &topic->traits, before, after);
    sorted_clear(&old);
    return reorders;
}

static bool apply_topic(struct application *application, const struct file_item *topic,
                        struct error *err)
{
    const struct inventories *all = &application->present.inventories;
    struct bytes name = bytes_of(topic->name);
    if (is_own_topic(name, all->cluster) && !is_failure_topic(name))
        return error_set(err, "brokers make %s by themselves", topic->name);
    for (size_t i = 0; i < topic->brokers.count; i++)
        if (!inventories_find(all, topic->brokers.names[i]))
            return error_set(err, "%s is to be in %s, and 'gantry broker list' shows no such group",
                             topic->name, topic->brokers.names[i]);
    int64_t before = count_open_queues(all, topic->name), after = 0;
    size_t homes = 0;
    for (size_t i = 0; i < all->count; i++) {
        if (!is_home(&all->items[i], topic))
            continue;
        homes++;
        after += all->items[i].is.intake == INTAKE_OPEN ? traits_write_queues(&topic->traits) : 0;
        if (!apply_topic_in(application, &all->items[i], topic, err))
            return false;
    }
    if (!application->makes && before && before != after)
        application->reorders |= tell_if_reordered(all, topic, before, after);
    return homes || error_set(err, "no replica group is open for %s", topic->name);
}

/* Where consumers create their group, one with the usual settings need only exist somewhere. */
static bool needs_consumer_group(const struct inventories *all, const struct inventory *inventory,
                                 const char *name)
{
    if (table_get(&inventory->consumer_groups, bytes_of(name)))
        return false;
    for (size_t i = 0; i < all->count && inventory->is.creates_consumer_groups; i++)
        if (table_get(&all->items[i].consumer_groups, bytes_of(name)))
            return false;
    return true;
}

/* It does not matter how a group would read a topic that is only elsewhere. */
static bool assume_pops(const struct application *application, const struct inventory *inventory,
                        const struct file_item *group, struct sorted_map *old, struct error *err)
{
    SORTED_FOREACH (entry, &group->traits.view) {
        if (!bytes_start_with(sorted_key(entry), BYTES(TRAIT_POP)))
            continue;
        struct bytes name = bytes_after(sorted_key(entry), strlen(TRAIT_POP));
        const struct file_item *topic = table_get(&application->topics, name);
        if (table_get(&inventory->topics, name) || (topic && is_home(inventory, topic)))
            continue;
        char *text = bytes_duplicate(name);
        bool exists = topic || inventories_model_of(&application->present.inventories, text);
        free(text);
        if (!exists)
            return error_set(err, "%s pops %.*s, and there is no such topic", group->name,
                             BYTES_ARG(name));
        traits_put(old, "", sorted_key(entry), sorted_value(entry));
    }
    return true;
}

static bool apply_consumer_group(struct application *application, const struct file_item *group,
                                 struct error *err)
{
    const struct inventories *all = &application->present.inventories;
    if (is_built_in_group(group->name))
        return error_set(err, "brokers make %s by themselves", group->name);
    bool ok = true;
    for (size_t i = 0; ok && i < all->count; i++) {
        const struct inventory *inventory = &all->items[i];
        struct sorted_map old = {0};
        struct buffer difference = {0};
        bool is_there = inventory_consumer_group(inventory, group->name, &old);
        ok = assume_pops(application, inventory, group, &old, err);
        if (ok && (traits_describe_change(consumer_group_rows, &old, &group->traits, &difference) ||
                   needs_consumer_group(all, inventory, group->name))) {
            note_change(application, "%c consumer group %s in %s%s%.*s", is_there ? '~' : '+',
                        group->name, inventory->group->broker_name, difference.size ? ": " : "",
                        BYTES_ARG(buffer_bytes(&difference)));
            ok = !application->makes ||
                 inventory_put_consumer_group(application->session->asker, inventory, group->name,
                                              &group->traits, err);
        }
        buffer_free(&difference);
        sorted_clear(&old);
    }
    return ok;
}

/* Consumer groups come before topics, so that a paused one gets nothing from a new queue. */
static bool go_through(struct application *application, const struct cluster_file *file,
                       struct error *err)
{
    static const struct {
        enum file_section section;
        bool (*apply)(struct application *, const struct file_item *, struct error *);
    } steps[] = {{SECTION_CONSUMER_GROUPS, apply_consumer_group},
                 {SECTION_TOPICS, apply_topic},
                 {SECTION_RIGHTS, apply_rights},
                 {SECTION_QUOTAS, apply_quota}};
    for (size_t step = 0; step < COUNT_OF(steps); step++)
        for (size_t i = 0; i < file->sections[steps[step].section].count; i++) {
            const struct file_item *item = &file->sections[steps[step].section].items[i];
            if (!steps[step].apply(application, item, err))
                return error_context(err, "%s: line %zu", application->session->arguments.items[0],
                                     item->line);
        }
    return true;
}

/* How a group reads a topic can be set only once the topic is there, so there are two rounds. */
static bool make(struct application *application, const struct cluster_file *file,
                 struct error *err)
{
    application->makes = true;
    if (!go_through(application, file, err))
        return false;
    present_free(&application->present);
    application->present = (struct present){0};
    return present_read(application->session, &application->present, err) &&
           go_through(application, file, err);
}

static bool apply_file(struct application *application, const struct cluster_file *file,
                       struct error *err)
{
    struct session *session = application->session;
    const struct apply_options *options = session->options;
    for (size_t i = 0; i < file->sections[SECTION_TOPICS].count; i++) {
        struct file_item *topic = &file->sections[SECTION_TOPICS].items[i];
        table_put(&application->topics, bytes_of(topic->name), topic);
    }
    if (!present_read(session, &application->present, err) || !go_through(application, file, err))
        return error_hint(err, "nothing was changed");
    text_table_print(&application->plan, stdout);
    (void)fflush(stdout);
    if (application->changes == 0)
        printf("The cluster is as the file says.\n");
    if (application->changes == 0 || options->dry_run)
        return true;
    if (application->reorders && !options->reorder)
        return refuse_reordering(err);
    if (application->shortens && !options->shorten)
        return error_set(err, "nothing was changed, since that change of reserve.* can delete "
                              "messages; add --delete-messages to make it");
    if (!check_masters(session->asker, &session->cluster, NULL, err))
        return false;
    if (!make(application, file, err))
        return error_hint(err, "some changes may be made; run this again to finish");
    printf("Made %" PRId64 " change%s.\n", application->changes, plural(application->changes));
    return true;
}

static bool apply(struct session *session, struct error *err)
{
    const char *path = session->arguments.items[0];
    struct application application = {session};
    struct cluster_file file = {0};
    struct buffer yaml = {0};
    bool ok =
        file_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, CLUSTER_FILE_MAX_BYTES, &yaml,
                  err) &&
        (cluster_file_read(buffer_bytes(&yaml), &file, err) || error_context(err, "%s", path)) &&
        apply_file(&application, &file, err);
    buffer_free(&yaml);
    buffer_free(&application.plan.text);
    table_clear(&application.topics, NULL);
    table_clear(&application.accounts, NULL);
    present_free(&application.present);
    cluster_file_free(&file);
    return ok;
}

SESSION_RUNNER(run, apply)

const struct command apply_command = {
    .name = "apply",
    .arguments = "FILE",
    .summary =
        "Show how the cluster differs from a file of 'gantry export', and change it to match",
    .details =
        "What the file does not name stays. What it names gets the usual value of each setting\n"
        "that it leaves out. FILE may be '-'. Running it twice does no harm.\n"
        "\n"
        "topics: NAME:          queues (8), writeQueues, allow (read, write, both, none),\n"
        "                       ordered, attributes, brokers (all), template, multiTag, sysFlag\n"
        "consumerGroups: NAME:  paused, retries (16), fifo, broadcast, retryDelaysMs,\n"
        "                       backoff (initial, max, multiplier), pop (TOPIC: share),\n"
        "                       retryQueues, timeoutMinutes, fromStart, notify, brokerId,\n"
        "                       brokerIdWhenSlow, sysFlag, attributes\n"
        "rights: ACCOUNT:       a list of resource, actions, sourceIps, decision, default\n"
        "quotas: KIND: NAME:    the limits of 'gantry quota set'\n",
    .examples = "gantry apply cluster.yaml --dry-run\ngantry apply cluster.yaml\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct apply_options),
    .run = run,
};
