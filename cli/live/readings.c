#include "cli/live/readings.h"

#include "admin/client/consumers.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "common/memory.h"
#include "common/settings/properties.h"

struct live_reading {
    const char *address;
    struct table values;
    struct table sources;
    bool has_sources; /* Release 0.1 tells none. */
};

static void note_missing(struct error *gap, const struct listed_group *group)
{
    for (size_t i = 0; i < group->missing.count; i++)
        (*gap->text ? error_hint : error_set)(gap, "%s of %s is missing", group->missing.names[i],
                                              group->broker_name);
    if (group->node_count == 0 && !*gap->text)
        error_missing_group(gap, group->broker_name);
    gap->system_code = CAUSE_GROUP_MISSING;
}

bool choose_servers(struct session *session, struct name_list *out, struct error *err)
{
    const struct server_choice *choice = session->options;
    if (choice->only && strchr(choice->only, ':')) {
        name_list_add(out, bytes_of(choice->only));
        return true;
    }
    for (size_t i = 0; choice->nameservers && i < remote_nameserver_count(session->remote); i++)
        name_list_add(out, bytes_of(remote_nameserver(session->remote, i)));
    if (choice->nameservers)
        return !choice->only || error_set(err, "--only takes a nameserver as HOST:PORT");
    if (!session_need_cluster(session, err))
        return false;
    for (size_t i = 0; i < session->cluster.count; i++) {
        const struct listed_group *group = &session->cluster.groups[i];
        if (choice->only && strcmp(choice->only, group->broker_name) != 0)
            continue;
        note_missing(&session->gap, group);
        for (size_t n = 0; n < group->node_count; n++)
            name_list_add(out, bytes_of(group->nodes[n].address));
    }
    name_list_sort(out);
    if (out->count == 0 && *session->gap.text) {
        *err = session->gap;
        return false;
    }
    return out->count || error_set(err, "no node of that name is up; see 'gantry status'");
}

static bool take_property(void *values, struct bytes key, struct bytes value, size_t line,
                          struct error *err)
{
    (void)line;
    (void)err;
    free(table_put(values, key, bytes_duplicate(value)));
    return true;
}

bool take_properties(struct bytes text, struct table *values, struct error *err)
{
    return properties_file_parse(text, take_property, values, err);
}

bool read_settings(struct asker asker, const char *address, int code, struct table *values,
                   struct error *err)
{
    struct frame *response = ask(asker, address, code, NULL, NO_BYTES, err);
    bool ok = response && take_properties(response->body, values, err);
    free(response);
    return ok;
}

static bool read_sources(struct asker asker, struct live_reading *reading, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "sources", BYTES("true"));
    struct frame *response =
        ask(asker, reading->address, REQ_GET_BROKER_CONFIG, &fields, NO_BYTES, err);
    struct bytes sources = response ? frame_field(response, "sources") : NO_BYTES;
    reading->has_sources = sources.data != NULL;
    bool ok = response && (!sources.size || take_properties(sources, &reading->sources, err));
    free(response);
    return ok;
}

static const char *source_of(const struct live_reading *reading, const char *key)
{
    const char *source = table_get(&reading->sources, bytes_of(key));
    return source ? source : reading->has_sources ? "default" : "unknown";
}

bool read_figures(struct asker asker, const char *address, int code, struct table *values,
                  struct error *err)
{
    const struct json *body =
        json_of_answer(address, ask(asker, address, code, NULL, NO_BYTES, err), err);
    if (!body)
        return false;
    JSON_FOREACH (member, json_field(body, "table"))
        take_property(values, json_text(member->key), json_text(member), 0, err);
    json_free(body);
    return true;
}

static bool has_value(const struct table *values, const char *key, const char *value)
{
    const char *found = table_get(values, bytes_of(key));
    return found && strcmp(found, value) == 0;
}

static void choose_keys(const struct live_reading *readings, size_t count,
                        const struct comparison *comparison, struct name_list *keys)
{
    for (size_t i = 0; i < count; i++) {
        TABLE_FOREACH (at, &readings[i].values) {
            const char *key = (const char *)at.key.data;
            if ((!comparison->word || strcasestr(key, comparison->word)) &&
                (!comparison->hidden || !has_value(comparison->hidden, key, at.value) ||
                 has_value(&readings[i].sources, key, "group")))
                name_list_add(keys, at.key);
        }
    }
    name_list_sort(keys);
}

/* One row for each value that the key has, and each source of that. */
static void add_rows(struct text_table *table, const struct live_reading *readings, size_t count,
                     const char *key, bool shows_sources)
{
    const char *label = key;
    for (size_t i = 0; i < count; i++) {
        const char *value = table_get(&readings[i].values, bytes_of(key));
        size_t sharing = 0, earlier = 0;
        for (size_t other = 0; value && other < count; other++) {
            bool same = has_value(&readings[other].values, key, value) &&
                        strcmp(source_of(&readings[other], key), source_of(&readings[i], key)) == 0;
            sharing += same;
            earlier += same && other < i;
        }
        if (!value || earlier)
            continue;
        text_table_add(table, "%s\t%s", label,
                       sharing == count && count > 1 ? "all" : readings[i].address);
        if (sharing > 1 && sharing < count)
            text_table_add(table, " and %zu more", sharing - 1);
        if (shows_sources)
            text_table_add_cell(table, bytes_of(source_of(&readings[i], key)), SIZE_MAX);
        text_table_add_cell(table, bytes_of(value), SIZE_MAX);
        text_table_end_row(table);
        label = "";
    }
}

static void print_json(const struct live_reading *reading, const struct name_list *keys)
{
    struct buffer out = {0};
    json_open_object(&out);
    json_put_text_field(&out, "address", bytes_of(reading->address));
    json_open_object_field(&out, "values");
    for (size_t i = 0; i < keys->count; i++) {
        const char *value = table_get(&reading->values, bytes_of(keys->names[i]));
        if (value)
            json_put_text_field(&out, keys->names[i], bytes_of(value));
    }
    json_close_object(&out);
    if (reading->has_sources) {
        json_open_object_field(&out, "sources");
        for (size_t i = 0; i < keys->count; i++)
            json_put_text_field(&out, keys->names[i], bytes_of(source_of(reading, keys->names[i])));
        json_close_object(&out);
    }
    json_close_object(&out);
    print_document(&out);
}

static bool print_readings(struct session *session, const struct live_reading *readings,
                           size_t count, const struct comparison *comparison)
{
    struct name_list keys = {0};
    struct text_table table = {0};
    choose_keys(readings, count, comparison, &keys);
    for (size_t i = 0; session->json && i < count; i++)
        print_json(&readings[i], &keys);
    for (size_t i = 0; !session->json && i < keys.count; i++) {
        if (i == 0)
            text_table_row(&table, "KEY\tON\t%sVALUE", comparison->shows_sources ? "FROM\t" : "");
        add_rows(&table, readings, count, keys.names[i], comparison->shows_sources);
    }
    text_table_print(&table, stdout);
    bool found = keys.count > 0;
    name_list_free(&keys);
    return found;
}

bool print_comparison(struct session *session, const struct comparison *comparison,
                      struct error *err)
{
    struct name_list servers = {0};
    bool ok = choose_servers(session, &servers, err);
    struct live_reading *readings = allocate_zeroed(servers.count + 1, sizeof *readings);
    size_t count = 0;
    for (size_t i = 0, chosen = ok ? servers.count : 0; i < chosen; i++) {
        struct error why;
        readings[count].address = servers.names[i];
        if (comparison->read(session->asker, servers.names[i], comparison->code,
                             &readings[count].values, &why) &&
            (!comparison->shows_sources || read_sources(session->asker, &readings[count], &why))) {
            count++;
            continue;
        }
        table_clear(&readings[count].values, free);
        table_clear(&readings[count].sources, free);
        if (!ok)
            print_problem("%s", err->text);
        *err = why;
        ok = false;
    }
    if (!print_readings(session, readings, count, comparison) && ok && comparison->word) {
        session->failure = EXIT_NOT_FOUND;
        ok = error_set(err, "no key contains \"%s\"", comparison->word);
    }
    for (size_t i = 0; i < count; i++) {
        table_clear(&readings[i].values, free);
        table_clear(&readings[i].sources, free);
    }
    free(readings);
    name_list_free(&servers);
    return ok;
}
