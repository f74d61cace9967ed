/* Which replica groups have a topic, and which take its messages. */
#include <inttypes.h>
#include <stdlib.h>

#include "admin/client/keeping.h"
#include "cli/brokers/brokers.h"
#include "cli/shared/amounts.h"
#include "cli/shared/text_table.h"

bool survey_inventories(struct session *session, struct inventories *all, struct error *err)
{
    inventories_free(all);
    group_list_free(&session->cluster);
    return remote_cluster(session->remote, &session->cluster, err) &&
           inquire_inventories(session->asker, &session->cluster, all, err);
}

struct inventory *need_inventory(struct session *session, const struct inventories *all,
                                 const char *name, struct error *err)
{
    struct inventory *inventory = inventories_find(all, name);
    if (!inventory) {
        session->failure = EXIT_NOT_FOUND;
        error_set(err, "there is no group '%s'; 'gantry broker list' shows those that exist", name);
    }
    return inventory;
}

int64_t count_open_queues(const struct inventories *all, const char *topic)
{
    int64_t count = 0;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].is.intake == INTAKE_OPEN)
            count += json_int_field(table_get(&all->items[i].topics, bytes_of(topic)),
                                    "writeQueueNums", 0);
    return count;
}

bool tell_of_reordering(const char *topic, const struct sorted_map *traits, int64_t before,
                        int64_t after)
{
    if (!traits_are_ordered(traits))
        return false;
    printf("%s is ordered, and goes from %" PRId64 " to %" PRId64 " queues. Its keys move to other "
           "queues, so a key's new messages can overtake its unread ones.\n",
           topic, before, after);
    return true;
}

bool refuse_reordering(struct error *err)
{
    (void)fflush(stdout);
    return error_set(err, "nothing was changed. To keep the order, stop those topics' producers "
                          "and let consumers catch up; then add --reorder");
}

bool spread_topic(struct session *session, const struct inventories *all, struct inventory *target,
                  const char *topic, struct error *err)
{
    const struct inventory *model = inventories_model_of(all, topic);
    if (!model)
        return error_set(err, "there is no topic '%s'", topic);
    struct sorted_map traits = {0};
    inventory_topic(model, topic, &traits);
    bool ok = inventory_put_topic(session->asker, all, target, topic, &traits, err);
    int64_t queues = traits_number(&traits, "queues", 0);
    if (ok)
        printf("Created %s with %" PRId64 " queue%s in %s, as it is in %s\n", topic, queues,
               plural(queues), target->group->broker_name, model->group->broker_name);
    sorted_clear(&traits);
    return ok;
}

static bool lengthen(struct session *session, const struct inventories *all,
                     struct inventory *target, const char *topic, const struct sorted_map *model,
                     bool *has_changed, struct error *err)
{
    struct sorted_map traits = {0};
    struct topic_usage usage = {.keep_ms = INT64_MAX};
    bool lacks_time = inventory_topic(target, topic, &traits) && traits_keep_ms(&traits) == 0;
    bool ok = !lacks_time || inquire_topic_usage(session->asker, target->group, topic, &usage, err);
    if (ok && usage.keep_ms < traits_keep_ms(model)) {
        traits_copy_keep_time(model, &traits);
        ok = inventory_put_topic(session->asker, all, target, topic, &traits, err);
        if (ok)
            printf("Gave %s in %s its retention: %s\n", topic, target->group->broker_name,
                   format_span(traits_keep_ms(model)).text);
        *has_changed = true;
    }
    sorted_clear(&traits);
    return ok;
}

bool spread_retention(struct session *session, const struct inventories *all,
                      const struct inventory *source, struct inventory *target, bool *has_changed,
                      struct error *err)
{
    bool ok = true;
    TABLE_FOREACH (at, &source->topics) {
        const char *topic = (const char *)at.key.data;
        struct sorted_map model = {0};
        inventory_topic(source, topic, &model);
        if (ok && target->is.has_drain && traits_keep_ms(&model) > 0)
            ok = lengthen(session, all, target, topic, &model, has_changed, err);
        sorted_clear(&model);
    }
    return ok;
}

bool spread_consumer_groups(struct session *session, const struct inventories *all,
                            const struct inventory *target, struct error *err)
{
    int64_t count = 0;
    bool ok = inventory_fill_consumer_groups(session->asker, all, target, &count, err);
    if (count)
        printf("Gave %s the settings of %" PRId64 " consumer group%s\n", target->group->broker_name,
               count, plural(count));
    return ok;
}

/* Each of Apache's brokers keeps the change in its own file, and any may be the next master. */
static bool set_permission(struct session *session, const struct listed_group *group, bool is_open,
                           struct error *err)
{
    struct bytes text = bytes_of(is_open ? "brokerPermission=6\n" : "brokerPermission=4\n");
    for (size_t i = 0; i < group->node_count; i++) {
        struct frame *response =
            ask(session->asker, group->nodes[i].address, REQ_UPDATE_BROKER_CONFIG, NULL, text, err);
        if (!response)
            return false;
        free(response);
    }
    return true;
}

static bool set_stage(struct session *session, const struct listed_group *group,
                      enum openness intake, bool *lasts, struct error *err)
{
    struct fields fields = {0};
    struct bytes text =
        bytes_of(intake == INTAKE_CLOSED ? "brokerDrain=closed\n" : "brokerDrain=unrouted\n");
    if (intake == INTAKE_OPEN)
        fields_add(&fields, "unset", BYTES("brokerDrain"));
    struct frame *response = ask(session->asker, listed_master(group), REQ_UPDATE_BROKER_CONFIG,
                                 &fields, intake == INTAKE_OPEN ? NO_BYTES : text, err);
    *lasts = response && frame_bool(response, "lasts", false);
    free(response);
    return response != NULL;
}

bool set_intake(struct session *session, const struct inventory *inventory, enum openness intake,
                struct error *err)
{
    const struct listed_group *group = inventory->group;
    bool lasts;
    if (!need_listed_master(group, err))
        return false;
    if (!inventory->is.has_drain)
        return set_permission(session, group, intake == INTAKE_OPEN, err);
    if (!set_stage(session, group, intake, &lasts, err))
        return false;
    if (lasts)
        return true;
    return set_stage(session, group, INTAKE_OPEN, &lasts, err) &&
           error_set(err,
                     "%s cannot keep the change, as its master has changed or not all its nodes "
                     "run this release",
                     group->broker_name);
}
