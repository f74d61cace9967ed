/* Definitions that differ between replica groups. */
#include "admin/client/inventory/drift.h"
#include "admin/client/accounts.h"
#include "admin/client/quotas.h"
#include "cli/doctor/checks.h"
#include "common/memory.h"

static void note_drift(void *arg, const struct drift *drift)
{
    struct findings *findings = arg;
    note_cause(findings, TROUBLE_DRIFT, drift->name,
               "this %s differs between %s and %s, so what clients get depends on the queue: %.*s",
               drift->is_topic ? "topic" : "consumer group", drift->model, drift->other,
               BYTES_ARG(drift->difference));
    bool is_closed = drift->is_topic && table_get(&findings->closed_topics, bytes_of(drift->name));
    note_cure(findings, "%srun 'gantry export', correct the file, and give it to 'gantry apply'",
              is_closed ? "finish its restore, if it has one; else " : "");
}

/* Only a node of ours is asked, so no document has a secret. */
static void add_documents(const struct json *list, const char *what, const char *name_member,
                          struct sorted_map *shared)
{
    JSON_FOREACH (item, list) {
        struct buffer text = {0};
        json_put_value(&text, item);
        traits_put(shared, what, json_text_field(item, name_member), buffer_bytes(&text));
        buffer_free(&text);
    }
    json_free(list);
}

static bool read_shared(struct asker asker, const struct inventory *inventory,
                        struct sorted_map *shared)
{
    struct listed_group group = *inventory->group;
    struct group_list one = {&group, 1};
    struct quota_list quotas = {0};
    struct error ignored;
    bool ok = inventory->is.has_drain && inquire_quotas(asker, &one, &quotas, &ignored);
    for (size_t i = 0; i < quotas.count; i++) {
        struct buffer text = {0};
        char *what = text_format("the quota of %s ", quota_kind_names[quotas.items[i].kind]);
        quota_write(&quotas.items[i], &text);
        traits_put(shared, what, bytes_of(quotas.items[i].name), buffer_bytes(&text));
        buffer_free(&text);
        free(what);
    }
    free(quotas.items);
    if (ok && inventory->is.has_policies) {
        add_documents(inquire_accounts(asker, &one, &ignored), "the account ", "username", shared);
        add_documents(inquire_policies(asker, &one, &ignored), "the policy of ", "subject", shared);
    }
    return ok;
}

static struct bytes first_difference(const struct sorted_map *a, const struct sorted_map *b)
{
    const struct sorted_map *sides[] = {a, b};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        SORTED_FOREACH (entry, &sides[i]->view)
            if (!bytes_equal(sorted_value(entry), traits_get(sides[1 - i], sorted_key(entry))))
                return sorted_key(entry);
    return NO_BYTES;
}

/* The nameservers spread these, so a difference shows that they do not reach a group. */
static void examine_shared(struct findings *findings, struct asker asker,
                           const struct inventories *all, const char *cluster)
{
    struct sorted_map first = {0};
    const char *model = NULL;
    for (size_t i = 0; i < all->count; i++) {
        if (strcmp(all->items[i].group->cluster_name, cluster) != 0)
            continue;
        const char *name = all->items[i].group->broker_name;
        struct sorted_map own = {0};
        bool is_read = read_shared(asker, &all->items[i], &own);
        struct bytes differing = is_read && model ? first_difference(&first, &own) : NO_BYTES;
        if (differing.data) {
            note_cause(findings, TROUBLE_DRIFT, name, "%.*s is not as in %s", BYTES_ARG(differing),
                       model);
            note_cure(findings, "make that change again; to have changes spread, use GantryMQ's "
                                "nameservers, with access control on all servers or on none");
        }
        if (is_read && !model) {
            model = name;
            sorted_move(&first, &own);
        }
        sorted_clear(&own);
    }
    sorted_clear(&first);
}

static void examine_clusters(struct findings *findings, struct asker asker,
                             const struct inventories *all)
{
    struct table seen = {0};
    for (size_t i = 0; i < all->count; i++) {
        const char *cluster = all->items[i].group->cluster_name;
        if (!table_put(&seen, bytes_of(cluster), &seen))
            examine_shared(findings, asker, all, cluster);
    }
    table_clear(&seen, NULL);
}

/* A group that does not answer has a finding of its own. */
void examine_drift(struct findings *findings, struct session *session)
{
    const struct group_list *cluster = &session->cluster;
    if (cluster->count < 2 || findings->ignored[TROUBLE_DRIFT])
        return;
    struct group_list present = {allocate_zeroed(cluster->count, sizeof *cluster->groups)};
    for (size_t i = 0; i < cluster->count; i++)
        if (cluster->groups[i].node_count)
            present.groups[present.count++] = cluster->groups[i];
    struct inventories all;
    struct error ignored;
    if (inquire_inventories(session->asker, &present, &all, &ignored)) {
        all.cluster = cluster;
        drift_find(&all, note_drift, findings);
        examine_clusters(findings, session->asker, &all);
    }
    inventories_free(&all);
    free(present.groups);
}
