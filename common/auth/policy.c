#include "common/auth/policy.h"

#include <ctype.h>

#include "common/memory.h"
#include "common/net/address_list.h"
#include "common/sorted_map.h"
#include "common/table.h"
#include "common/unicode.h"

#define NAME_MAX_BYTES 255
#define TYPE_COUNT (RESOURCE_GROUP + 1)
#define EVERY_RIGHT 0xffU
#define SHOWN_MAX_BYTES 80
#define SHOWN(text) BYTES_ARG(((struct bytes){(text).data, MIN_OF((text).size, SHOWN_MAX_BYTES)}))

static const char *const right_names[] = {"Pub",    "Sub", "Create", "Update",
                                          "Delete", "Get", "List"};
static const char *const type_names[] = {"Cluster", "Namespace", "Topic", "Group"};
static const char *const level_names[] = {"Custom", "Default"};

struct policy_entry {
    unsigned rights;
    bool allows;
    struct address_list sources; /* Empty for every address. */
};

/* The entries for one type of resource. */
struct entry_index {
    struct table names;
    struct table prefixes;
    const struct policy_entry *wildcard;
    size_t longest_prefix;
    uint8_t prefix_sizes[(NAME_MAX_BYTES + 1) / 8]; /* A bit for each that has been used. */
};

struct policy_level {
    /* From a resource, as Apache spells it, to its entry's JSON. The extra bytes are the struct. */
    struct sorted_map entries;
    struct entry_index by_type[TYPE_COUNT];
    const struct policy_entry *wildcard;
};

struct policy {
    struct policy_level levels[COUNT_OF(level_names)];
};

struct pattern {
    int type; /* Negative for "*". */
    struct bytes name;
    bool is_prefix;
};

const char *right_name(unsigned rights)
{
    return right_names[__builtin_ctz(rights)];
}

const char *resource_type_name(enum resource_type type)
{
    return type_names[type];
}

/* Negative if it is none of them. */
static int find_word(struct bytes word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal_ignoring_case(bytes_trim(word), bytes_of(words[i])))
            return (int)i;
    return -1;
}

static bool check_name(const struct pattern *pattern, struct error *err)
{
    struct bytes name = pattern->name;
    if (name.size > NAME_MAX_BYTES || (name.size == 0 && !pattern->is_prefix))
        return error_set(err, "a name has 1 to %d bytes", NAME_MAX_BYTES);
    if (name.size && memchr(name.data, '*', name.size))
        return error_set(err, "a * can only be at the end");
    bool is_free = pattern->type == RESOURCE_CLUSTER || pattern->type == RESOURCE_NAMESPACE;
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        if (c < ' ' || (!is_free && !isalnum(c) && !strchr("_-%|", c)))
            return error_set(err, "a name has only letters, digits and _-%%|");
    }
    return utf8_is_valid(name) || error_set(err, "the name is not UTF-8");
}

static bool read_pattern(struct bytes text, struct pattern *pattern, struct error *err)
{
    *pattern = (struct pattern){.type = -1, .name = bytes_trim(text)};
    if (bytes_equal(pattern->name, BYTES("*")))
        return true;
    struct bytes type = NO_BYTES;
    bytes_split(&pattern->name, ':', &type);
    pattern->type = find_word(type, type_names, TYPE_COUNT);
    if (pattern->type < 0)
        return error_set(err, "a resource is Topic:NAME, Group:NAME, Cluster:NAME or *");
    pattern->is_prefix = pattern->name.size && pattern->name.data[pattern->name.size - 1] == '*';
    pattern->name.size -= pattern->is_prefix;
    return check_name(pattern, err);
}

static void spell(const struct pattern *pattern, struct buffer *out)
{
    if (pattern->type < 0)
        buffer_add(out, BYTES("*"));
    else
        buffer_printf(out, "%s:%.*s%s", type_names[pattern->type], BYTES_ARG(pattern->name),
                      pattern->is_prefix ? "*" : "");
}

/* entry is NULL to take the pattern out. */
static void index_entry(struct policy_level *level, const struct pattern *pattern,
                        struct policy_entry *entry)
{
    if (pattern->type < 0) {
        level->wildcard = entry;
        return;
    }
    struct entry_index *index = &level->by_type[pattern->type];
    size_t size = pattern->name.size;
    struct table *table = pattern->is_prefix ? &index->prefixes : &index->names;
    if (size == 0)
        index->wildcard = entry;
    else if (entry)
        table_put(table, pattern->name, entry);
    else
        table_remove(table, pattern->name);
    if (pattern->is_prefix) {
        index->prefix_sizes[size / 8] |= (uint8_t)(1U << size % 8);
        index->longest_prefix = MAX_OF(index->longest_prefix, size);
    }
}

static struct policy_entry *entry_of(const struct sorted_entry *kept)
{
    return (struct policy_entry *)kept->extra;
}

static void remove_entry(struct policy_level *level, const struct pattern *pattern,
                         struct bytes resource)
{
    const struct sorted_entry *old = sorted_get(&level->entries.view, resource);
    if (!old)
        return;
    index_entry(level, pattern, NULL);
    address_list_free(&entry_of(old)->sources);
    sorted_remove(&level->entries, resource);
}

static bool is_list(const struct json *value)
{
    return value && value->type == JSON_ARRAY;
}

/* Apache drops an action that it does not know, which would leave a denial weaker than written. */
static bool read_actions(const struct json *actions, struct policy_entry *entry, struct buffer *out,
                         struct error *err)
{
    static const char choices[] = "Pub, Sub, Create, Update, Delete, Get, List and All";
    if (!is_list(actions) || !actions->first)
        return error_set(err, "it needs a list of actions, from %s", choices);
    JSON_FOREACH (action, actions) {
        int index = find_word(json_text(action), right_names, COUNT_OF(right_names));
        if (index < 0 && !bytes_equal_ignoring_case(bytes_trim(json_text(action)), BYTES("All")))
            return error_set(err, "'%.*s' is no action; they are %s", SHOWN(action->text), choices);
        entry->rights |= index < 0 ? EVERY_RIGHT : 1U << index;
    }
    json_open_array_field(out, "actions");
    if (entry->rights == EVERY_RIGHT)
        json_put_text(out, BYTES("All"));
    for (size_t i = 0; entry->rights != EVERY_RIGHT && i < COUNT_OF(right_names); i++)
        if (entry->rights & 1U << i)
            json_put_text(out, bytes_of(right_names[i]));
    json_close_array(out);
    return true;
}

static bool read_sources(const struct json *sources, struct policy_entry *entry, struct buffer *out,
                         struct error *err)
{
    if (sources && sources->type != JSON_NULL && !is_list(sources))
        return error_set(err, "sourceIps is a list of addresses, such as 10.0.0.0/24");
    if (!json_first(sources))
        return true;
    json_open_array_field(out, "sourceIps");
    JSON_FOREACH (source, sources) {
        struct bytes text = bytes_trim(json_text(source));
        size_t size = entry->sources.ranges.size;
        if (!address_list_add(&entry->sources, text, err))
            return error_context(err, "source address '%.*s'", SHOWN(text));
        if (entry->sources.ranges.size == size)
            return error_set(err, "a source address is empty, or is not text");
        json_put_text(out, text);
    }
    json_close_array(out);
    return true;
}

static bool read_decision(const struct json *decision, struct policy_entry *entry,
                          struct buffer *out, struct error *err)
{
    static const char *const decisions[] = {"Deny", "Allow"};
    int index = find_word(json_text(decision), decisions, COUNT_OF(decisions));
    if (index < 0)
        return error_set(err, "the decision is Allow or Deny");
    entry->allows = index;
    json_put_text_field(out, "decision", bytes_of(decisions[index]));
    return true;
}

/* A misspelt sourceIps would open the entry to every address. */
static bool check_members(const struct json *given, struct error *err)
{
    static const char *const keys[] = {"resource", "actions", "sourceIps", "decision"};
    if (given->type != JSON_OBJECT)
        return error_set(err, "an entry has a resource, actions and a decision");
    JSON_FOREACH (member, given) {
        int index = find_word(member->key->text, keys, COUNT_OF(keys));
        if (index < 0 || json_field(given, keys[index]) != member)
            return error_set(err,
                             "'%.*s' is unknown or repeated; an entry has resource, actions, "
                             "sourceIps and decision",
                             SHOWN(member->key->text));
    }
    return true;
}

/* seen has the resources of this document's earlier entries. */
static bool add_entry(struct policy_level *level, const struct json *given, struct table *seen,
                      struct error *err)
{
    struct pattern pattern;
    if (!check_members(given, err) ||
        !read_pattern(json_text_field(given, "resource"), &pattern, err))
        return false;
    struct policy_entry entry = {0};
    struct buffer key = {0}, text = {0};
    spell(&pattern, &key);
    json_open_object(&text);
    json_put_text_field(&text, "resource", buffer_bytes(&key));
    bool ok = read_actions(json_field(given, "actions"), &entry, &text, err) &&
              read_sources(json_field(given, "sourceIps"), &entry, &text, err) &&
              read_decision(json_field(given, "decision"), &entry, &text, err);
    json_close_object(&text);
    const struct sorted_entry *old = sorted_get(&level->entries.view, buffer_bytes(&key));
    if (ok && table_put(seen, buffer_bytes(&key), seen) &&
        !bytes_equal(sorted_value(old), buffer_bytes(&text)))
        ok = error_set(err, "a resource has one entry, and this is its second");
    if (ok) {
        remove_entry(level, &pattern, buffer_bytes(&key));
        struct sorted_entry *kept =
            sorted_entry_new(buffer_bytes(&key), buffer_bytes(&text), sizeof entry);
        *entry_of(kept) = entry;
        index_entry(level, &pattern, entry_of(kept));
        sorted_put(&level->entries, kept);
    } else {
        address_list_free(&entry.sources);
    }
    buffer_free(&key);
    buffer_free(&text);
    return ok;
}

static int read_level(struct bytes type, struct error *err)
{
    int index = type.size ? find_word(type, level_names, COUNT_OF(level_names)) : 0;
    if (index < 0)
        error_set(err, "policyType is Custom or Default");
    return index;
}

static bool add_entries(struct policy *policy, const struct json *given, struct table *seen,
                        struct error *err)
{
    const struct json *entries = json_field(given, "entries");
    int level = read_level(json_text_field(given, "policyType"), err);
    if (level < 0)
        return false;
    if (!is_list(entries) || !entries->first)
        return error_set(err, "a policy needs a list of entries");
    size_t number = 0;
    JSON_FOREACH (entry, entries) {
        number++;
        if (!add_entry(&policy->levels[level], entry, &seen[level], err))
            return error_context(err, "entry %zu (%.*s)", number,
                                 SHOWN(json_text_field(entry, "resource")));
    }
    return true;
}

bool policy_add(struct policy *policy, const struct json *acl, struct error *err)
{
    const struct json *policies = json_field(acl, "policies");
    if (!is_list(policies) || !policies->first)
        return error_set(err, "it needs a list of policies");
    struct table seen[COUNT_OF(level_names)] = {0};
    bool ok = true;
    for (const struct json *given = policies->first; ok && given; given = given->next)
        ok = add_entries(policy, given, seen, err);
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        table_clear(&seen[i], NULL);
    return ok;
}

bool policy_check_entry(const struct json *entry, struct error *err)
{
    struct policy *policy = policy_new();
    struct table seen = {0};
    bool ok = add_entry(policy->levels, entry, &seen, err);
    table_clear(&seen, NULL);
    policy_free(policy);
    return ok;
}

bool policy_remove(struct policy *policy, struct bytes type, struct bytes resource,
                   struct error *err)
{
    struct pattern pattern;
    int level = read_level(type, err);
    if (level < 0)
        return false;
    if (!read_pattern(resource, &pattern, err))
        return error_context(err, "%.*s", SHOWN(resource));
    struct buffer key = {0};
    spell(&pattern, &key);
    remove_entry(&policy->levels[level], &pattern, buffer_bytes(&key));
    buffer_free(&key);
    return true;
}

static bool fits(const struct policy_entry *entry, const struct host *from, unsigned rights)
{
    return entry && entry->rights & rights &&
           (entry->sources.ranges.size == 0 || address_list_has(&entry->sources, from));
}

static const struct policy_entry *most_exact(const struct policy_level *level,
                                             const struct host *from, struct resource resource,
                                             unsigned rights)
{
    const struct entry_index *index = &level->by_type[resource.type];
    struct bytes name = resource.name;
    const struct policy_entry *entry = index->names.count ? table_get(&index->names, name) : NULL;
    if (fits(entry, from, rights))
        return entry;
    for (name.size = MIN_OF(name.size, index->longest_prefix); name.size > 0; name.size--) {
        bool is_used = index->prefix_sizes[name.size / 8] & 1U << name.size % 8;
        entry = is_used ? table_get(&index->prefixes, name) : NULL;
        if (fits(entry, from, rights))
            return entry;
    }
    if (fits(index->wildcard, from, rights))
        return index->wildcard;
    return fits(level->wildcard, from, rights) ? level->wildcard : NULL;
}

bool policy_allows(const struct policy *policy, const struct host *from, struct resource resource,
                   unsigned rights)
{
    for (size_t i = 0; policy && i < COUNT_OF(policy->levels); i++) {
        const struct policy_entry *entry = most_exact(&policy->levels[i], from, resource, rights);
        if (entry)
            return entry->allows;
    }
    return false;
}

void policy_each(const struct policy *policy,
                 void (*visit)(void *arg, const char *type, struct bytes resource,
                               struct bytes entry),
                 void *arg)
{
    for (size_t i = 0; i < COUNT_OF(policy->levels); i++)
        SORTED_FOREACH (kept, &policy->levels[i].entries.view)
            visit(arg, level_names[i], sorted_key(kept), sorted_value(kept));
}

static void write_level(const struct policy *policy, size_t level, struct bytes filter,
                        struct buffer *out)
{
    struct buffer entries = {0};
    SORTED_FOREACH (kept, &policy->levels[level].entries.view)
        if (!filter.size || memmem(sorted_key(kept).data, kept->key_size, filter.data, filter.size))
            json_put_raw(&entries, sorted_value(kept));
    if (entries.size) {
        json_open_object(out);
        json_put_text_field(out, "policyType", bytes_of(level_names[level]));
        json_open_array_field(out, "entries");
        buffer_add(out, buffer_bytes(&entries));
        json_close_array(out);
        json_close_object(out);
    }
    buffer_free(&entries);
}

bool policy_write(const struct policy *policy, struct bytes account, struct bytes filter,
                  struct buffer *out)
{
    struct buffer levels = {0}, subject = {0};
    for (size_t i = 0; policy && i < COUNT_OF(policy->levels); i++)
        write_level(policy, i, filter, &levels);
    if (levels.size == 0)
        return false;
    buffer_printf(&subject, SUBJECT_PREFIX "%.*s", BYTES_ARG(account));
    json_open_object(out);
    json_put_text_field(out, "subject", buffer_bytes(&subject));
    json_open_array_field(out, "policies");
    buffer_add(out, buffer_bytes(&levels));
    json_close_array(out);
    json_close_object(out);
    buffer_free(&levels);
    buffer_free(&subject);
    return true;
}

void policy_compare(const struct policy *before, const struct policy *after,
                    void (*differs)(void *arg, struct bytes resource, struct bytes before,
                                    struct bytes after),
                    void *arg)
{
    for (size_t i = 0; i < COUNT_OF(before->levels); i++) {
        const struct sorted_view *old = &before->levels[i].entries.view;
        const struct sorted_view *new = &after->levels[i].entries.view;
        SORTED_FOREACH (was, old) {
            const struct sorted_entry *now = sorted_get(new, sorted_key(was));
            if (!now || !bytes_equal(sorted_value(was), sorted_value(now)))
                differs(arg, sorted_key(was), sorted_value(was),
                        now ? sorted_value(now) : NO_BYTES);
        }
        SORTED_FOREACH (now, new)
            if (!sorted_get(old, sorted_key(now)))
                differs(arg, sorted_key(now), NO_BYTES, sorted_value(now));
    }
}

struct policy *policy_new(void)
{
    return NEW(struct policy);
}

void policy_free(struct policy *policy)
{
    for (size_t i = 0; policy && i < COUNT_OF(policy->levels); i++) {
        struct policy_level *level = &policy->levels[i];
        SORTED_FOREACH (kept, &level->entries.view)
            address_list_free(&entry_of(kept)->sources);
        sorted_clear(&level->entries);
        for (size_t type = 0; type < TYPE_COUNT; type++) {
            table_clear(&level->by_type[type].names, NULL);
            table_clear(&level->by_type[type].prefixes, NULL);
        }
    }
    free(policy);
}
