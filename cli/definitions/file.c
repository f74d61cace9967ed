/* A key that the file does not have is an error, since a misspelt one would reset a setting. */
#include "cli/definitions/file.h"

#include <inttypes.h>

#include "admin/client/listing.h"
#include "common/auth/policy.h"
#include "common/memory.h"
#include "common/settings/spelling.h"
#include "common/table.h"
#include "common/yaml_file.h"
#include "node/broker/state/names.h"

/* An alias counts each time it is used. */
#define READ_MAX_BYTES (4 * (size_t)CLUSTER_FILE_MAX_BYTES)
#define NODE_COST_BYTES 32
#define KEYS_MAX 24

const char *const section_names[] = {"topics", "consumerGroups", "rights", "quotas", NULL};
const char *const rights_list_names[] = {"Custom", "Default"};

struct cluster_reading {
    struct cluster_file *file;
    yaml_document_t *document;
    struct error *err;
    size_t read_bytes;
    struct table names; /* Of all items, after their section and kind. */
    bool has_section;
    enum file_section section;
    struct bytes quota_kind;
    struct file_item *item;
    const struct trait_row *row;
    struct buffer text;
};

typedef bool (*member_reader)(struct cluster_reading *reading, const yaml_node_t *key,
                              const yaml_node_t *value);
typedef bool (*item_reader)(struct cluster_reading *reading, const yaml_node_t *item);

#define FAIL(reading, node, ...)                                                                   \
    (error_set((reading)->err, __VA_ARGS__), yaml_file_blame(node, (reading)->err))

static const yaml_node_t *node_at(struct cluster_reading *reading, int index)
{
    const yaml_node_t *node = yaml_document_get_node(reading->document, index);
    reading->read_bytes += NODE_COST_BYTES + yaml_file_scalar(node).size;
    if (reading->read_bytes <= READ_MAX_BYTES)
        return node;
    (void)FAIL(reading, node, "with its aliases written out, the file is too large");
    return NULL;
}

static bool read_map(struct cluster_reading *reading, const yaml_node_t *map, member_reader read)
{
    if (yaml_file_is_null(map))
        return true;
    if (map->type != YAML_MAPPING_NODE)
        return FAIL(reading, map, "expected lines of \"name: value\" here");
    struct table seen = {0};
    bool ok = true;
    for (const yaml_node_pair_t *pair = map->data.mapping.pairs.start;
         ok && pair < map->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(reading, pair->key);
        const yaml_node_t *value = key ? node_at(reading, pair->value) : NULL;
        struct bytes name = yaml_file_scalar(key);
        if (!value)
            ok = false;
        else if (name.size == 0 || memchr(name.data, 0, name.size))
            ok = FAIL(reading, key, "expected a name before the colon");
        else if (table_put(&seen, name, &seen))
            ok = FAIL(reading, key, "%.*s is given twice", BYTES_ARG(name));
        else
            ok = read(reading, key, value);
    }
    table_clear(&seen, NULL);
    return ok;
}

/* One value stands for a list of one. */
static bool read_list(struct cluster_reading *reading, const yaml_node_t *list, item_reader read)
{
    if (list->type != YAML_SEQUENCE_NODE)
        return yaml_file_is_null(list) || read(reading, list);
    for (const yaml_node_item_t *at = list->data.sequence.items.start;
         at < list->data.sequence.items.top; at++) {
        const yaml_node_t *item = node_at(reading, *at);
        if (!item || !read(reading, item))
            return false;
    }
    return true;
}

static bool need_scalar(struct cluster_reading *reading, const yaml_node_t *node,
                        struct bytes *text)
{
    *text = yaml_file_scalar(node);
    return (text->size && !yaml_file_is_null(node) && !memchr(text->data, 0, text->size)) ||
           FAIL(reading, node, "expected one value here");
}

/* Gives the index, or -1 with an error that lists the choices. */
static int choose(struct cluster_reading *reading, const yaml_node_t *node, const char *what,
                  const char *const *choices)
{
    struct spelling spelling = {yaml_file_scalar(node)};
    for (int i = 0; choices[i]; i++) {
        if (bytes_equal_ignoring_case(spelling.written, bytes_of(choices[i])))
            return i;
        spelling_consider(&spelling, bytes_of(choices[i]));
    }
    struct buffer list = {0};
    for (int i = 0; choices[i]; i++)
        buffer_printf(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    error_set(reading->err, "\"%.*s\" is no %s", (int)MIN_OF(spelling.written.size, 80),
              spelling.written.data ? (const char *)spelling.written.data : "", what);
    if (spelling.nearest.data)
        error_hint(reading->err, "did you mean %.*s?", BYTES_ARG(spelling.nearest));
    else
        error_hint(reading->err, "write %.*s", BYTES_ARG(buffer_bytes(&list)));
    buffer_free(&list);
    yaml_file_blame(node, reading->err);
    return -1;
}

static bool read_flag(struct cluster_reading *reading, const yaml_node_t *node, int64_t *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
    int index = choose(reading, node, "truth value", words);
    *value = index % 2;
    return index >= 0;
}

/* To YAML 1.1, a leading zero means octal. */
static bool read_number(struct cluster_reading *reading, const yaml_node_t *node, int64_t *value)
{
    struct bytes text = yaml_file_scalar(node);
    return (bytes_to_int(text, value) && *value >= 0 && *value <= reading->row->max &&
            (text.size == 1 || text.data[0] != '0')) ||
           FAIL(reading, node, "%s takes a whole number from 0 to %" PRId64 ", not \"%.*s\"",
                reading->row->key, reading->row->max, BYTES_ARG(text));
}

static bool add_number(struct cluster_reading *reading, const yaml_node_t *node)
{
    int64_t number;
    if (!read_number(reading, node, &number))
        return false;
    buffer_add(&reading->text, reading->text.size ? BYTES(", ") : NO_BYTES);
    buffer_add_decimal(&reading->text, number);
    return true;
}

static bool read_named_trait(struct cluster_reading *reading, const yaml_node_t *key,
                             const yaml_node_t *value)
{
    struct bytes name = yaml_file_scalar(key), text;
    struct refusal refusal;
    if (strcmp(reading->row->key, "pop") == 0 && !check_topic_name(name, &refusal))
        return FAIL(reading, key, "%s", refusal.why.text);
    reading->text.size = 0;
    if (reading->row->type == TRAIT_COUNTS) {
        if (!add_number(reading, value))
            return false;
        text = buffer_bytes(&reading->text);
    } else if (!need_scalar(reading, value, &text)) {
        return false;
    }
    if (memchr(name.data, ',', name.size) || memchr(name.data, '=', name.size) ||
        memchr(text.data, ',', text.size) || memchr(text.data, '=', text.size))
        return FAIL(reading, key, "an attribute can have no comma and no equals sign");
    char *prefix = text_format("%s.", reading->row->key);
    traits_put(&reading->item->traits, prefix, name, text);
    free(prefix);
    return true;
}

static bool read_trait(struct cluster_reading *reading, const yaml_node_t *value)
{
    const struct trait_row *row = reading->row;
    int64_t number = -1;
    reading->text.size = 0;
    switch (row->type) {
    case TRAIT_TEXTS:
    case TRAIT_COUNTS:
        return read_map(reading, value, read_named_trait);
    case TRAIT_NUMBERS:
        if (!read_list(reading, value, add_number))
            return false;
        if (reading->text.size)
            traits_put(&reading->item->traits, row->key, NO_BYTES, buffer_bytes(&reading->text));
        return true;
    case TRAIT_CHOICE:
        number = choose(reading, value, "choice here", row->choices);
        break;
    case TRAIT_FLAG:
    case TRAIT_NUMBER:
        if (!(row->type == TRAIT_FLAG ? read_flag : read_number)(reading, value, &number))
            return false;
    }
    if (number >= 0)
        traits_put_value(&reading->item->traits, row, number);
    return number >= 0;
}

static bool add_broker(struct cluster_reading *reading, const yaml_node_t *node)
{
    struct bytes name;
    if (!need_scalar(reading, node, &name))
        return false;
    name_list_add(&reading->item->brokers, name);
    return true;
}

static bool read_setting(struct cluster_reading *reading, const yaml_node_t *key,
                         const yaml_node_t *value)
{
    bool is_topic = reading->section == SECTION_TOPICS;
    const struct trait_row *rows = is_topic ? topic_rows : consumer_group_rows;
    const char *keys[KEYS_MAX] = {0};
    int count = 0;
    for (; rows[count].key; count++)
        keys[count] = rows[count].key;
    keys[count] = is_topic ? "brokers" : NULL;
    int index =
        choose(reading, key, is_topic ? "setting of a topic" : "setting of a consumer group", keys);
    if (index < 0)
        return false;
    reading->row = &rows[index];
    if (index < count)
        return read_trait(reading, value);
    return read_list(reading, value, add_broker) &&
           (reading->item->brokers.count ||
            FAIL(reading, key, "brokers needs a replica group; leave it out for all"));
}

static bool add_json_text(struct cluster_reading *reading, const yaml_node_t *node)
{
    struct bytes text;
    if (!need_scalar(reading, node, &text))
        return false;
    json_put_text(&reading->text, text);
    return true;
}

static bool read_entry_member(struct cluster_reading *reading, const yaml_node_t *key,
                              const yaml_node_t *value)
{
    static const char *const keys[] = {"actions",  "sourceIps", "resource",
                                       "decision", "default",   NULL};
    enum {
        LAST_LIST = 1,
        FLAG = 4
    };
    int index = choose(reading, key, "part of a right", keys);
    int64_t is_default;
    if (index < 0)
        return false;
    json_put_key(&reading->text, bytes_of(keys[index]));
    if (index == FLAG) {
        bool ok = read_flag(reading, value, &is_default);
        json_put_bool(&reading->text, is_default == 1);
        return ok;
    }
    if (index > LAST_LIST)
        return add_json_text(reading, value);
    /* Where the addresses are commented out, the right would hold for every address. */
    if (yaml_file_is_null(value))
        return FAIL(reading, key, "%s has no value", keys[index]);
    json_open_array(&reading->text);
    bool ok = read_list(reading, value, add_json_text);
    json_close_array(&reading->text);
    return ok;
}

/* Keeps it without the member that chose its list. */
static bool keep_entry(struct cluster_reading *reading, const struct json *entry)
{
    enum rights_list list =
        json_bool_field(entry, "default", false) ? RIGHTS_DEFAULT : RIGHTS_CUSTOM;
    struct bytes resource = json_text_field(entry, "resource");
    struct buffer kept = {0};
    json_open_object(&kept);
    JSON_FOREACH (member, entry) {
        if (bytes_equal(json_text(member->key), BYTES("default")))
            continue;
        json_put_key(&kept, json_text(member->key));
        json_put_value(&kept, member);
    }
    json_close_object(&kept);
    const struct json *checked = json_parse(buffer_bytes(&kept), reading->err);
    bool ok = checked && policy_check_entry(checked, reading->err);
    json_free(checked);
    size_t before = reading->item->traits.view.count;
    traits_put(&reading->item->traits, rights_list_names[list], resource, NO_BYTES);
    if (ok && reading->item->traits.view.count == before)
        ok = error_set(reading->err, "%.*s has an entry already, and can have only one",
                       BYTES_ARG(resource));
    struct buffer *entries = &reading->item->entries[list];
    buffer_add(entries, entries->size ? BYTES(",") : NO_BYTES);
    buffer_add(entries, buffer_bytes(&kept));
    buffer_free(&kept);
    return ok;
}

static bool read_entry(struct cluster_reading *reading, const yaml_node_t *node)
{
    reading->text.size = 0;
    json_open_object(&reading->text);
    if (!read_map(reading, node, read_entry_member))
        return false;
    json_close_object(&reading->text);
    const struct json *entry = json_parse(buffer_bytes(&reading->text), reading->err);
    bool ok = entry && keep_entry(reading, entry);
    json_free(entry);
    return ok || yaml_file_blame(node, reading->err);
}

static bool read_limit(struct cluster_reading *reading, const yaml_node_t *key,
                       const yaml_node_t *value)
{
    struct bytes text;
    return need_scalar(reading, value, &text) &&
           (quota_set_limit(reading->item->quota, yaml_file_scalar(key), text, reading->err) ||
            yaml_file_blame(key, reading->err));
}

static bool read_quota(struct cluster_reading *reading, const yaml_node_t *key,
                       const yaml_node_t *value)
{
    struct quota *quota = reading->item->quota = NEW(struct quota);
    if (!quota_init(quota, reading->quota_kind, yaml_file_scalar(key), reading->err))
        return yaml_file_blame(key, reading->err);
    if (!read_map(reading, value, read_limit))
        return false;
    quota_complete(quota, NULL);
    return true;
}

static bool add_item(struct cluster_reading *reading, const yaml_node_t *key)
{
    struct bytes name = yaml_file_scalar(key);
    reading->text.size = 0;
    buffer_printf(&reading->text, "%d %.*s %.*s", reading->section, BYTES_ARG(reading->quota_kind),
                  BYTES_ARG(name));
    if (table_put(&reading->names, buffer_bytes(&reading->text), reading))
        return FAIL(reading, key, "%.*s is given twice", BYTES_ARG(name));
    struct file_item **items = &reading->file->sections[reading->section].items;
    size_t count = ++reading->file->sections[reading->section].count;
    if ((count & (count - 1)) == 0)
        *items = reallocate(*items, 2 * count, sizeof **items);
    reading->item = &(*items)[count - 1];
    *reading->item = (struct file_item){bytes_duplicate(name), key->start_mark.line + 1};
    return true;
}

static bool read_item(struct cluster_reading *reading, const yaml_node_t *key,
                      const yaml_node_t *value)
{
    if (!add_item(reading, key))
        return false;
    if (reading->section == SECTION_RIGHTS)
        return read_list(reading, value, read_entry);
    if (reading->section == SECTION_QUOTAS)
        return read_quota(reading, key, value);
    bool is_topic = reading->section == SECTION_TOPICS;
    struct refusal refusal;
    if (!(is_topic ? check_topic_name : check_group_name)(yaml_file_scalar(key), &refusal))
        return FAIL(reading, key, "%s", refusal.why.text);
    if (!read_map(reading, value, read_setting))
        return false;
    if (is_topic)
        traits_complete_topic(&reading->item->traits);
    return is_topic || traits_complete_consumer_group(&reading->item->traits, reading->err) ||
           yaml_file_blame(key, reading->err);
}

static bool read_quota_kind(struct cluster_reading *reading, const yaml_node_t *key,
                            const yaml_node_t *value)
{
    const char *kinds[QUOTA_KIND_COUNT + 1] = {0};
    memcpy(kinds, quota_kind_names, sizeof quota_kind_names);
    int kind = choose(reading, key, "kind of quota", kinds);
    if (kind < 0)
        return false;
    reading->quota_kind = bytes_of(kinds[kind]);
    return read_map(reading, value, read_item);
}

static bool read_section(struct cluster_reading *reading, const yaml_node_t *key,
                         const yaml_node_t *value)
{
    int section = choose(reading, key, "section", section_names);
    if (section < 0)
        return false;
    reading->section = (enum file_section)section;
    reading->has_section = true;
    reading->quota_kind = NO_BYTES;
    return read_map(reading, value, section == SECTION_QUOTAS ? read_quota_kind : read_item);
}

static bool read_document(void *arg, yaml_document_t *document, struct error *err)
{
    struct cluster_reading *reading = arg;
    reading->document = document;
    reading->err = err;
    return read_map(reading, yaml_document_get_root_node(document), read_section);
}

bool cluster_file_read(struct bytes yaml, struct cluster_file *file, struct error *err)
{
    struct cluster_reading reading = {file};
    bool ok = yaml_file_read(yaml, read_document, &reading, err);
    table_clear(&reading.names, NULL);
    buffer_free(&reading.text);
    return ok && (reading.has_section ||
                  error_set(err, "line 1: the file is empty; did its export fail?"));
}

void cluster_file_free(struct cluster_file *file)
{
    for (size_t section = 0; section < SECTION_COUNT; section++) {
        for (size_t i = 0; i < file->sections[section].count; i++) {
            struct file_item *item = &file->sections[section].items[i];
            free(item->name);
            sorted_clear(&item->traits);
            name_list_free(&item->brokers);
            for (size_t list = 0; list < RIGHTS_LIST_COUNT; list++)
                buffer_free(&item->entries[list]);
            free(item->quota);
        }
        free(file->sections[section].items);
    }
    *file = (struct cluster_file){0};
}
