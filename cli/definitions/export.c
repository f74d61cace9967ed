/* gantry export. The order is by name and what is as usual is left out, so that two exports of one
 * cluster are equal. */
#include <ctype.h>

#include "admin/client/inventory/drift.h"
#include "cli/commands.h"
#include "cli/definitions/present.h"
#include "cli/shared/text.h"

static const struct option_row rows[] = {
    SESSION_OPTION,
    {NULL},
};

static bool is_plain(struct bytes text)
{
    static const char *const reserved[] = {"null", "true", "false", "yes", "no", "on", "off"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (bytes_equal_ignoring_case(text, bytes_of(reserved[i])))
            return false;
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum(text.data[i]) && (i == 0 || !text.data[i] || !strchr("_-./", text.data[i])))
            return false;
    return text.size > 0;
}

/* A JSON string is a YAML string too. */
static void add_text(struct buffer *out, struct bytes text)
{
    if (is_plain(text)) {
        buffer_add(out, text);
        return;
    }
    struct buffer quoted = {0};
    json_put_text(&quoted, text);
    add_safe_json(out, buffer_bytes(&quoted));
    buffer_free(&quoted);
}

static void add_key(struct buffer *out, int depth, struct bytes key)
{
    buffer_printf(out, "\n%*s", 2 * depth, "");
    add_text(out, key);
    buffer_add(out, BYTES(":"));
}

static void add_named_traits(struct buffer *out, const struct trait_row *row,
                             const struct sorted_map *traits)
{
    struct bytes prefix = bytes_of(row->key);
    bool has_any = false;
    SORTED_FOREACH (entry, &traits->view) {
        if (!bytes_start_with(sorted_key(entry), prefix))
            continue;
        if (!has_any)
            add_key(out, 2, prefix);
        has_any = true;
        add_key(out, 3, bytes_after(sorted_key(entry), prefix.size + 1));
        buffer_add(out, BYTES(" "));
        add_text(out, sorted_value(entry));
    }
}

/* Leaves traits empty. */
static void add_item(struct buffer *out, const char *name, const struct trait_row *row,
                     struct sorted_map *traits)
{
    add_key(out, 1, bytes_of(name));
    buffer_add(out, traits->view.count ? NO_BYTES : BYTES(" {}"));
    for (; row->key; row++) {
        struct bytes text = traits_get(traits, bytes_of(row->key));
        if (row->type == TRAIT_TEXTS || row->type == TRAIT_COUNTS)
            add_named_traits(out, row, traits);
        if (!text.data)
            continue;
        add_key(out, 2, bytes_of(row->key));
        if (row->type == TRAIT_NUMBERS)
            buffer_printf(out, " [%.*s]", BYTES_ARG(text));
        else
            buffer_printf(out, " %.*s", BYTES_ARG(text));
    }
    sorted_clear(traits);
}

/* A group that is being drained is on its way out, and is named only for what it alone has. */
static void add_brokers(struct buffer *out, const struct inventories *all, const char *topic)
{
    bool is_model_leaving = inventories_model_of(all, topic)->is.intake > INTAKE_READ_ONLY;
    bool is_everywhere = true;
    struct buffer names = {0};
    for (size_t i = 0; i < all->count; i++) {
        const struct inventory *inventory = &all->items[i];
        if (inventory->is.intake > INTAKE_READ_ONLY && !is_model_leaving)
            continue;
        if (!table_get(&inventory->topics, bytes_of(topic))) {
            is_everywhere = false;
            continue;
        }
        buffer_add(&names, names.size ? BYTES(", ") : NO_BYTES);
        add_text(&names, bytes_of(inventory->group->broker_name));
    }
    if (!is_everywhere) {
        add_key(out, 2, BYTES("brokers"));
        buffer_printf(out, " [%.*s]", BYTES_ARG(buffer_bytes(&names)));
    }
    buffer_free(&names);
}

static void add_heading(struct buffer *out, enum file_section section, size_t count)
{
    add_key(out, 0, bytes_of(section_names[section]));
    buffer_add(out, count ? NO_BYTES : BYTES(" {}"));
}

static void add_topics(struct buffer *out, const struct inventories *all)
{
    struct name_list names = {0};
    inventories_list_topics(all, &names);
    add_heading(out, SECTION_TOPICS, names.count);
    for (size_t i = 0; i < names.count; i++) {
        struct sorted_map traits = {0};
        inventory_topic(inventories_model_of(all, names.names[i]), names.names[i], &traits);
        add_item(out, names.names[i], topic_rows, &traits);
        add_brokers(out, all, names.names[i]);
    }
    name_list_free(&names);
}

/* Each replica group says how its own topics are read. */
static void add_consumer_groups(struct buffer *out, const struct inventories *all)
{
    struct name_list names = {0};
    inventories_list_consumer_groups(all, &names);
    add_heading(out, SECTION_CONSUMER_GROUPS, names.count);
    for (size_t n = 0; n < names.count; n++) {
        struct sorted_map traits = {0};
        for (size_t i = 0; i < all->count; i++)
            inventory_pops(&all->items[i], names.names[n], &traits);
        inventory_consumer_group(drift_model_of_consumer_group(all, names.names[n]), names.names[n],
                                 &traits);
        add_item(out, names.names[n], consumer_group_rows, &traits);
    }
    name_list_free(&names);
}

static void add_list(struct buffer *out, const struct json *entry, const char *key)
{
    const struct json *first = json_first(json_field(entry, key));
    if (!first)
        return;
    add_key(out, 3, bytes_of(key));
    for (const struct json *item = first; item; item = item->next) {
        buffer_add(out, item == first ? BYTES(" [") : BYTES(", "));
        add_text(out, json_text(item));
    }
    buffer_add(out, BYTES("]"));
}

static void add_entry(struct buffer *out, const struct json *entry, enum rights_list list)
{
    buffer_add(out, BYTES("\n    - resource: "));
    add_text(out, json_text_field(entry, "resource"));
    add_list(out, entry, "actions");
    add_list(out, entry, "sourceIps");
    buffer_add(out, BYTES("\n      decision: "));
    add_text(out, json_text_field(entry, "decision"));
    if (list == RIGHTS_DEFAULT)
        buffer_add(out, BYTES("\n      default: true"));
}

static void add_rights(struct buffer *out, const struct table *policies)
{
    struct name_list names = {0};
    TABLE_FOREACH (at, policies)
        name_list_add(&names, at.key);
    name_list_sort(&names);
    add_heading(out, SECTION_RIGHTS, names.count);
    for (size_t i = 0; i < names.count; i++) {
        const struct json *acl = table_get(policies, bytes_of(names.names[i]));
        add_key(out, 1, bytes_of(names.names[i]));
        for (enum rights_list list = 0; list < RIGHTS_LIST_COUNT; list++)
            JSON_FOREACH (entry, entries_of(acl, list))
                add_entry(out, entry, list);
    }
    name_list_free(&names);
}

static void add_quota(struct buffer *out, const struct quota *quota)
{
    add_key(out, 2, bytes_of(quota->name));
    for (enum quota_limit limit = 0; limit < QUOTA_LIMIT_COUNT; limit++) {
        if (quota->limits[limit] <= 0)
            continue;
        add_key(out, 3, bytes_of(quota_limit_names[limit]));
        buffer_add(out, BYTES(" "));
        quota_add_limit_text(quota, limit, out);
    }
}

static void add_quotas(struct buffer *out, const struct quota_list *quotas)
{
    add_heading(out, SECTION_QUOTAS, quotas->count);
    for (enum quota_kind kind = 0; kind < QUOTA_KIND_COUNT; kind++) {
        bool has_any = false;
        for (size_t i = 0; i < quotas->count; i++) {
            if (quotas->items[i].kind != kind)
                continue;
            if (!has_any)
                add_key(out, 1, bytes_of(quota_kind_names[kind]));
            has_any = true;
            add_quota(out, &quotas->items[i]);
        }
    }
}

static void note_drift(void *out, const struct drift *drift)
{
    struct buffer line = {0};
    buffer_printf(&line, "%s %s differs between %s and %s: %.*s",
                  drift->is_topic ? "topic" : "consumer group", drift->name, drift->model,
                  drift->other, BYTES_ARG(drift->difference));
    buffer_add(out, BYTES("\n# Check: "));
    add_escaped(out, buffer_bytes(&line), SIZE_MAX);
    buffer_free(&line);
}

static bool export(struct session *session, struct error *err)
{
    struct present present = {0};
    bool ok = present_read(session, &present, err);
    if (ok) {
        struct buffer out = {0};
        drift_find(&present.inventories, note_drift, &out);
        if (out.size)
            (void)fprintf(stderr, "The replica groups differ: see the file's first lines.\n");
        add_topics(&out, &present.inventories);
        add_consumer_groups(&out, &present.inventories);
        add_rights(&out, &present.policies);
        add_quotas(&out, &present.quotas);
        ok = (printf("%.*s\n", BYTES_ARG(bytes_after(buffer_bytes(&out), 1))) >= 0 &&
              fflush(stdout) == 0) ||
             error_set(err, "cannot write the file");
        buffer_free(&out);
    }
    present_free(&present);
    return ok;
}

SESSION_RUNNER(run, export)

const struct command export_command = {
    .name = "export",
    .summary = "Print the topics, consumer groups, rights and quotas as YAML",
    .details =
        "It reads Apache's brokers too. The file has no secret, no offset, and nothing from\n"
        "account files. Where replica groups differ, a comment at its top says how.\n",
    .examples = "gantry export > cluster.yaml\n",
    .options = rows,
    .options_size = sizeof(struct session_options),
    .run = run,
};
