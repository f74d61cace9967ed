/* Apache's plain_acl.yml. A key that it does not have is an error, since a misspelt list of
 * permissions could otherwise drop a DENY. */
#include <yaml.h>

#include "common/auth/rules.h"
#include "common/settings/properties.h"
#include "common/unicode.h"

/* libyaml takes time by the square of the depth, and the file needs four levels. */
#define MAX_DEPTH 16

struct acl_reading {
    yaml_document_t *document;
    struct rules *rules;
    size_t entries; /* An alias counts each time it is used. */
    struct error *err;
};

enum top_key {
    GLOBAL_ADDRESSES,
    ACCOUNTS,
    DATA_VERSION,
    TOP_KEY_COUNT
};
static const char *const top_keys[] = {"globalWhiteRemoteAddresses", "accounts", "dataVersion",
                                       NULL};

enum account_key {
    ACCESS_KEY,
    SECRET_KEY,
    ADDRESSES,
    ADMIN,
    DEFAULT_TOPIC,
    DEFAULT_GROUP,
    TOPICS,
    GROUPS,
    ACCOUNT_KEY_COUNT
};
static const char *const account_keys[] = {"accessKey",  "secretKey",        "whiteRemoteAddress",
                                           "admin",      "defaultTopicPerm", "defaultGroupPerm",
                                           "topicPerms", "groupPerms",       NULL};

static bool blame(const struct acl_reading *reading, const yaml_node_t *node)
{
    return error_context(reading->err, "line %zu", node->start_mark.line + 1);
}

static bool fail(const struct acl_reading *reading, const yaml_node_t *node, const char *problem)
{
    error_set(reading->err, "%s", problem);
    return blame(reading, node);
}

static struct bytes scalar_of(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SCALAR_NODE)
        return NO_BYTES;
    struct bytes text = {node->data.scalar.value, node->data.scalar.length};
    return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? properties_file_trim(text) : text;
}

static bool is_null(const yaml_node_t *node)
{
    struct bytes text = scalar_of(node);
    return !node || (text.data && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                     (text.size == 0 || bytes_equal(text, BYTES("~")) ||
                      bytes_equal_ignoring_case(text, BYTES("null"))));
}

/* Long text counts as several entries, so that aliases cannot multiply it. */
static bool count_entry(struct acl_reading *reading, const yaml_node_t *node)
{
    reading->entries += 1 + scalar_of(node).size / 64;
    if (reading->entries <= RULES_MAX_ENTRIES)
        return true;
    error_set(reading->err, "the file has over %d entries", RULES_MAX_ENTRIES);
    return blame(reading, node);
}

static bool refuse_key(const struct acl_reading *reading, const yaml_node_t *node,
                       const char *const *keys)
{
    struct buffer list = {0};
    for (; *keys; keys++)
        buffer_printf(&list, "%s%s", list.size ? ", " : "", *keys);
    error_set(reading->err, "expected one of these, and then a colon and a space: %.*s",
              BYTES_ARG(buffer_bytes(&list)));
    buffer_free(&list);
    return blame(reading, node);
}

/* Sets values[i] to the value of keys[i], and leaves it NULL where that is absent or null. */
static bool read_members(const struct acl_reading *reading, const yaml_node_t *map,
                         const char *const *keys, const yaml_node_t **values)
{
    if (map->type != YAML_MAPPING_NODE)
        return refuse_key(reading, map, keys);
    unsigned seen = 0;
    for (const yaml_node_pair_t *pair = map->data.mapping.pairs.start;
         pair < map->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(reading->document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(reading->document, pair->value);
        size_t i = 0;
        while (keys[i] && !bytes_equal(scalar_of(key), bytes_of(keys[i])))
            i++;
        if (!keys[i])
            return refuse_key(reading, key, keys);
        if (seen & 1U << i) {
            error_set(reading->err, "%s is given twice", keys[i]);
            return blame(reading, key);
        }
        seen |= 1U << i;
        values[i] = is_null(value) ? NULL : value;
    }
    return true;
}

typedef bool item_reader(struct acl_reading *reading, const yaml_node_t *item, void *into);

/* A lone value stands for a list of one. */
static bool read_list(struct acl_reading *reading, const yaml_node_t *list, item_reader *read,
                      void *into)
{
    if (!list)
        return true;
    if (list->type != YAML_SEQUENCE_NODE)
        return count_entry(reading, list) && read(reading, list, into);
    for (const yaml_node_item_t *at = list->data.sequence.items.start;
         at < list->data.sequence.items.top; at++) {
        const yaml_node_t *item = yaml_document_get_node(reading->document, *at);
        if (!count_entry(reading, item) || (!is_null(item) && !read(reading, item, into)))
            return false;
    }
    return true;
}

static bool read_addresses(struct acl_reading *reading, const yaml_node_t *item, void *list)
{
    struct bytes text = scalar_of(item);
    if (!text.data)
        return fail(reading, item, "expected an address");
    return address_list_add(list, text, reading->err) || blame(reading, item);
}

static bool parse_rights(const struct acl_reading *reading, const yaml_node_t *node,
                         struct bytes text, unsigned *rights)
{
    *rights = 0;
    text = properties_file_trim(text);
    if (bytes_equal_ignoring_case(text, BYTES("DENY")))
        return true;
    struct bytes word;
    bool known = text.size > 0;
    while (known && bytes_split(&text, '|', &word)) {
        if (bytes_equal_ignoring_case(bytes_trim(word), BYTES("PUB")))
            *rights |= RIGHT_PUB;
        else if (bytes_equal_ignoring_case(bytes_trim(word), BYTES("SUB")))
            *rights |= RIGHT_SUB;
        else
            known = false;
    }
    return known || fail(reading, node, "a permission is DENY, PUB, SUB or PUB|SUB");
}

static bool read_grant(struct acl_reading *reading, const yaml_node_t *item, void *grants)
{
    struct bytes rest = scalar_of(item);
    struct bytes name = NO_BYTES;
    unsigned rights;
    bytes_split(&rest, '=', &name);
    name = properties_file_trim(name);
    if (name.size == 0 || rest.size == 0)
        return fail(reading, item, "expected NAME=PERMISSION, such as orders=PUB|SUB");
    if (memchr(name.data, '*', name.size))
        return fail(reading, item,
                    "a name has no wildcards; use defaultTopicPerm or defaultGroupPerm");
    return parse_rights(reading, item, rest, &rights) &&
           (grants_add(grants, name, rights) || fail(reading, item, "this name is listed twice"));
}

static bool read_grants(struct acl_reading *reading, const yaml_node_t *otherwise,
                        const yaml_node_t *list, struct grants *grants)
{
    return (!otherwise ||
            parse_rights(reading, otherwise, scalar_of(otherwise), &grants->otherwise)) &&
           read_list(reading, list, read_grant, grants);
}

static bool read_flag(const struct acl_reading *reading, const yaml_node_t *node, bool *flag)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *flag = i % 2;
        if (!node || bytes_equal_ignoring_case(scalar_of(node), bytes_of(words[i])))
            return true;
    }
    return fail(reading, node, "admin is true or false");
}

static bool read_account(struct acl_reading *reading, const yaml_node_t *item, void *rules)
{
    const yaml_node_t *values[ACCOUNT_KEY_COUNT] = {0};
    bool admin;
    if (!read_members(reading, item, account_keys, values) ||
        !read_flag(reading, values[ADMIN], &admin))
        return false;
    struct account *account = rules_add_account(rules, scalar_of(values[ACCESS_KEY]),
                                                scalar_of(values[SECRET_KEY]), admin, reading->err);
    if (!account)
        return blame(reading, item);
    if (!read_list(reading, values[ADDRESSES], read_addresses, &account->trusted) ||
        !read_grants(reading, values[DEFAULT_TOPIC], values[TOPICS], &account->topics) ||
        !read_grants(reading, values[DEFAULT_GROUP], values[GROUPS], &account->groups))
        return false;
    /* As in Apache, only lists bind an admin. */
    if (admin && account->topics.by_name.count + account->groups.by_name.count == 0)
        account->topics.otherwise = account->groups.otherwise = ALL_RIGHTS;
    return true;
}

static bool read_document(struct acl_reading *reading)
{
    const yaml_node_t *root = yaml_document_get_root_node(reading->document);
    const yaml_node_t *values[TOP_KEY_COUNT] = {0};
    return is_null(root) || (read_members(reading, root, top_keys, values) &&
                             read_list(reading, values[GLOBAL_ADDRESSES], read_addresses,
                                       &reading->rules->trusted) &&
                             read_list(reading, values[ACCOUNTS], read_account, reading->rules));
}

static bool report_syntax(const yaml_parser_t *parser, struct error *err)
{
    if (parser->error == YAML_READER_ERROR)
        return error_set(err, "byte %zu: %s; save the file as UTF-8", parser->problem_offset + 1,
                         parser->problem);
    return error_set(err, "line %zu: not valid YAML: %s", parser->problem_mark.line + 1,
                     parser->problem ? parser->problem : "out of memory");
}

static void begin_parsing(yaml_parser_t *parser, struct bytes yaml)
{
    INVARIANT(yaml_parser_initialize(parser));
    yaml_parser_set_input_string(parser, yaml.data ? yaml.data : (const uint8_t *)"", yaml.size);
}

static bool check_syntax(struct bytes yaml, struct error *err)
{
    yaml_parser_t parser;
    begin_parsing(&parser, yaml);
    bool ok = true;
    int depth = 0;
    for (yaml_event_type_t type = YAML_NO_EVENT; ok && type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            ok = report_syntax(&parser, err);
            break;
        }
        type = event.type;
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        if (depth > MAX_DEPTH)
            ok = error_set(err, "line %zu: nested more than %d deep", event.start_mark.line + 1,
                           MAX_DEPTH);
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool rules_add_plain_acl(struct rules *rules, struct bytes yaml, struct error *err)
{
    yaml = utf8_skip_bom(yaml);
    if (!check_syntax(yaml, err))
        return false;
    yaml_parser_t parser;
    yaml_document_t document;
    struct acl_reading reading = {&document, rules, 0, err};
    begin_parsing(&parser, yaml);
    bool ok = true;
    for (bool more = true; ok && more;) {
        if (!yaml_parser_load(&parser, &document)) {
            ok = report_syntax(&parser, err);
            break;
        }
        more = yaml_document_get_root_node(&document) != NULL;
        ok = read_document(&reading);
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    return ok;
}
