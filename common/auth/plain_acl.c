/* Apache's plain_acl.yml. A key that it does not have is an error, since a misspelt list of
 * permissions could otherwise drop a DENY. */
#include "common/auth/rules.h"
#include "common/settings/properties.h"
#include "common/yaml_file.h"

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

static bool fail(const struct acl_reading *reading, const yaml_node_t *node, const char *problem)
{
    error_set(reading->err, "%s", problem);
    return yaml_file_blame(node, reading->err);
}

/* Long text counts as several entries, so that aliases cannot multiply it. */
static bool count_entry(struct acl_reading *reading, const yaml_node_t *node)
{
    reading->entries += 1 + yaml_file_scalar(node).size / 64;
    if (reading->entries <= RULES_MAX_ENTRIES)
        return true;
    error_set(reading->err, "the file has over %d entries", RULES_MAX_ENTRIES);
    return yaml_file_blame(node, reading->err);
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
    return yaml_file_blame(node, reading->err);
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
        while (keys[i] && !bytes_equal(yaml_file_scalar(key), bytes_of(keys[i])))
            i++;
        if (!keys[i])
            return refuse_key(reading, key, keys);
        if (seen & 1U << i) {
            error_set(reading->err, "%s is given twice", keys[i]);
            return yaml_file_blame(key, reading->err);
        }
        seen |= 1U << i;
        values[i] = yaml_file_is_null(value) ? NULL : value;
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
        if (!count_entry(reading, item) || (!yaml_file_is_null(item) && !read(reading, item, into)))
            return false;
    }
    return true;
}

static bool read_addresses(struct acl_reading *reading, const yaml_node_t *item, void *list)
{
    struct bytes text = yaml_file_scalar(item);
    if (!text.data)
        return fail(reading, item, "expected an address");
    return address_list_add(list, text, reading->err) || yaml_file_blame(item, reading->err);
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
    struct bytes rest = yaml_file_scalar(item);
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
            parse_rights(reading, otherwise, yaml_file_scalar(otherwise), &grants->otherwise)) &&
           read_list(reading, list, read_grant, grants);
}

static bool read_flag(const struct acl_reading *reading, const yaml_node_t *node, bool *flag)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        *flag = i % 2;
        if (!node || bytes_equal_ignoring_case(yaml_file_scalar(node), bytes_of(words[i])))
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
    struct account *account =
        rules_add_account(rules, yaml_file_scalar(values[ACCESS_KEY]),
                          yaml_file_scalar(values[SECRET_KEY]), admin, reading->err);
    if (!account)
        return yaml_file_blame(item, reading->err);
    if (!read_list(reading, values[ADDRESSES], read_addresses, &account->trusted) ||
        !read_grants(reading, values[DEFAULT_TOPIC], values[TOPICS], &account->topics) ||
        !read_grants(reading, values[DEFAULT_GROUP], values[GROUPS], &account->groups))
        return false;
    /* As in Apache, only lists bind an admin. */
    if (admin && account->topics.by_name.count + account->groups.by_name.count == 0)
        account->topics.otherwise = account->groups.otherwise = ALL_RIGHTS;
    return true;
}

static bool read_document(void *arg, yaml_document_t *document, struct error *err)
{
    (void)err;
    struct acl_reading *reading = arg;
    reading->document = document;
    const yaml_node_t *root = yaml_document_get_root_node(reading->document);
    const yaml_node_t *values[TOP_KEY_COUNT] = {0};
    return read_members(reading, root, top_keys, values) &&
           read_list(reading, values[GLOBAL_ADDRESSES], read_addresses, &reading->rules->trusted) &&
           read_list(reading, values[ACCOUNTS], read_account, reading->rules);
}

bool rules_add_plain_acl(struct rules *rules, struct bytes yaml, struct error *err)
{
    return yaml_file_read(yaml, read_document, &(struct acl_reading){.rules = rules, .err = err},
                          err);
}
