/* An entry's name is the group's, a comma and its log's id. No group's name has a comma. Its value
 * is a msgpack map of that id, the group's nodes and its topics. */
#include "nameserver/routes/forgotten.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"
#include "ha/decide/witness.h"
#include "ha/nameserver_requests.h"

#define MAX_RETURNED_NODES 1024
/* With the nodes, it fits DEFINITION_VALUE_MAX_BYTES. */
#define TOPICS_MAX_BYTES (32 << 10)

/* Either id is 0 where it is not told: an empty log has none, and Apache's brokers have neither. */
struct node_identity {
    uint64_t log_id;
    uint64_t node_id;
    struct bytes address;
};

struct returned_node {
    char *group;
    char *cluster;
    char *outside_address;
    char *testimony;
    uint64_t node_id;
    const void *connection; /* Only ever compared. */
    int64_t silent_at_ms;
};

static void free_returned(void *value)
{
    struct returned_node *node = value;
    if (!node)
        return;
    free(node->group);
    free(node->cluster);
    free(node->outside_address);
    free(node->testimony);
    free(node);
}

void forgotten_free(struct forgotten *forgotten)
{
    table_clear(&forgotten->returned, free_returned);
}

static uint64_t log_id_of(struct bytes testimony)
{
    struct witness witness;
    witness_decode(testimony, &witness);
    return witness.log_id;
}

static void encode_topics(const struct known_group *group, struct buffer *out)
{
    struct buffer names = {0};
    size_t count = 0;
    for (struct table_cursor at = {0};
         names.size < TOPICS_MAX_BYTES && table_next(&group->topics, &at); count++)
        pack_text(&names, at.key);
    pack_text(out, BYTES("topics"));
    pack_array(out, count);
    buffer_add(out, buffer_bytes(&names));
    buffer_free(&names);
}

static void encode(const struct known_group *group, uint64_t log_id, struct buffer *out)
{
    pack_map(out, 3);
    encode_topics(group, out);
    pack_int_field(out, "logId", (int64_t)log_id);
    known_pack_nodes(group, out);
}

static bool is_same_node(const msgpack_object *listed, const struct node_identity *node)
{
    uint64_t node_id = (uint64_t)packed_int_field(listed, "nodeId", 0);
    return node_id ? node_id == node->node_id
                   : bytes_equal(packed_bytes_field(listed, "address"), node->address);
}

static bool belongs_to(const msgpack_object *group, const struct node_identity *node)
{
    uint64_t log_id = (uint64_t)packed_int_field(group, "logId", 0);
    if (log_id && node->log_id)
        return log_id == node->log_id;
    /* Nothing tells such a broker from the old one at a new address. */
    if (!log_id && !node->node_id)
        return true;
    const msgpack_object *nodes = packed_field(group, "nodes");
    for (size_t i = 0; i < packed_count(nodes); i++)
        if (is_same_node(packed_item(nodes, i), node))
            return true;
    return false;
}

static bool covers(const void *node, struct bytes value)
{
    msgpack_unpacked root;
    struct error ignored;
    if (!unpack(value, &root, &ignored))
        return false;
    bool belongs = belongs_to(&root.data, node);
    msgpack_unpacked_destroy(&root);
    return belongs;
}

static char *entry_name(struct bytes group, uint64_t log_id)
{
    return text_format("%.*s,%" PRIu64, BYTES_ARG(group), log_id);
}

struct found_entry {
    const struct definition *entry; /* NULL if there is none. */
    struct exchange *exchange;
};

/* Another cluster may have had another group of that name, so there only the log's id counts. */
static struct found_entry find_in_any_cluster(const struct clusters *clusters, struct bytes group,
                                              uint64_t log_id)
{
    char *name = entry_name(group, log_id);
    struct found_entry found = {0};
    for (struct table_cursor at = {0};
         !found.entry && (found.exchange = clusters_next(clusters, &at));) {
        const struct definition *entry =
            definitions_find(exchange_table(found.exchange), DEFINED_FORGOTTEN, bytes_of(name));
        found.entry = entry && entry->value.data ? entry : NULL;
    }
    free(name);
    return found;
}

static struct found_entry find_entry(const struct forgotten *forgotten, struct bytes cluster,
                                     struct bytes group, const struct node_identity *node)
{
    struct found_entry found = {.exchange = clusters_find(forgotten->clusters, cluster)};
    char *prefix = text_format("%.*s,", BYTES_ARG(group));
    if (found.exchange)
        found.entry = definitions_search(exchange_table(found.exchange), DEFINED_FORGOTTEN,
                                         bytes_of(prefix), covers, node);
    free(prefix);
    if (found.entry || !node->log_id)
        return found;
    return find_in_any_cluster(forgotten->clusters, group, node->log_id);
}

/* NO_BYTES deletes. */
static bool put_entry(struct definitions *table, struct bytes name, struct bytes value,
                      struct error *err)
{
    struct definition next = {DEFINED_FORGOTTEN, name, value, .generation = 1, .revision = 1};
    const struct definition *old = definitions_find(table, next.kind, next.name);
    if (old) {
        next.generation = old->generation + !old->value.data;
        next.revision = old->revision + 1;
    }
    if (!definitions_have_room(table, &next, err))
        return false;
    definitions_merge(table, &next);
    return true;
}

struct exchange *forgotten_add(struct forgotten *forgotten, const struct known_group *group)
{
    struct exchange *exchange = clusters_need(forgotten->clusters, bytes_of(group->cluster));
    uint64_t log_id = log_id_of(buffer_bytes(&group->witness));
    char *name = entry_name(bytes_of(group->name), log_id);
    struct buffer value = {0};
    encode(group, log_id, &value);
    struct error err;
    bool ok = exchange
                  ? put_entry(exchange_table(exchange), bytes_of(name), buffer_bytes(&value), &err)
                  : error_set(&err, "the nameserver has its limit of clusters");
    if (!ok)
        log_error("nothing will keep %s out if it returns, so empty its stores: %s", group->name,
                  err.text);
    buffer_free(&value);
    free(name);
    return ok ? exchange : NULL;
}

/* An entry that covers a returned node of that group. */
static struct found_entry find_returned(const struct forgotten *forgotten, struct bytes name)
{
    TABLE_FOREACH (at, &forgotten->returned) {
        const struct returned_node *returned = at.value;
        if (!bytes_equal(bytes_of(returned->group), name))
            continue;
        struct node_identity node = {log_id_of(bytes_of(returned->testimony)), returned->node_id,
                                     at.key};
        struct found_entry found = find_entry(forgotten, bytes_of(returned->cluster), name, &node);
        if (found.entry)
            return found;
    }
    return (struct found_entry){0};
}

/* Two nameservers may each have made an entry, from what each knew of the group. */
struct exchange *forgotten_take_back(struct forgotten *forgotten, struct bytes name)
{
    struct exchange *exchange = NULL;
    struct error needs_no_room;
    for (struct found_entry found; (found = find_returned(forgotten, name)).entry;) {
        exchange = found.exchange;
        put_entry(exchange_table(exchange), found.entry->name, NO_BYTES, &needs_no_room);
    }
    return exchange;
}

void forgotten_put_topics(const struct forgotten *forgotten, struct bytes name, struct buffer *out)
{
    const struct definition *entry = find_returned(forgotten, name).entry;
    msgpack_unpacked root;
    struct error ignored;
    json_open_object(out);
    json_open_array_field(out, "topicList");
    if (entry && unpack(entry->value, &root, &ignored)) {
        const msgpack_object *topics = packed_field(&root.data, "topics");
        for (size_t i = 0; i < packed_count(topics); i++)
            json_put_text(out, packed_bytes(packed_item(topics, i)));
        msgpack_unpacked_destroy(&root);
    }
    json_close_array(out);
    json_close_object(out);
}

static bool is_forgotten(const struct forgotten *forgotten, const struct known_group *group)
{
    for (size_t i = 0; i < group->node_count; i++) {
        struct node_identity node = {log_id_of(buffer_bytes(&group->witness)),
                                     group->nodes[i].node_id, bytes_of(group->nodes[i].address)};
        if (find_entry(forgotten, bytes_of(group->cluster), bytes_of(group->name), &node).entry)
            return true;
    }
    return false;
}

void forgotten_hear(void *arg, const struct definition *change)
{
    struct registry *registry = ((struct forgotten *)arg)->registry;
    struct bytes rest = change->name, name;
    if (change->kind != DEFINED_FORGOTTEN || !change->value.data || !bytes_split(&rest, ',', &name))
        return;
    struct known_group *group = known_group(&registry->known, name);
    if (!group || !is_forgotten(arg, group))
        return;
    log_info("%s is forgotten, as another nameserver was told", group->name);
    for (size_t i = 0; i < group->node_count; i++)
        registry_unregister(registry, name, bytes_of(group->nodes[i].address), steady_ms());
    known_forget_group(&registry->known, group);
}

bool forgotten_admits(struct forgotten *forgotten, const struct register_request *registration,
                      struct bytes testimony, const void *connection, struct error *why)
{
    struct bytes name = registration->group, address = registration->address;
    bool was_returned = table_get(&forgotten->returned, address) != NULL;
    free_returned(table_remove(&forgotten->returned, address));
    struct node_identity node = {log_id_of(testimony), registration->node_id, address};
    if (!find_entry(forgotten, registration->cluster, name, &node).entry)
        return true;
    error_set(why,
              "%.*s was forgotten, so %.*s may hold messages that were deleted since; it keeps "
              "them and serves no client, and 'gantry doctor' says what to do",
              BYTES_ARG(name), BYTES_ARG(address));
    registry_unregister(forgotten->registry, name, address, steady_ms());
    if (forgotten->returned.count == MAX_RETURNED_NODES)
        return false;
    if (!was_returned)
        log_warn("%s", why->text);
    struct returned_node *returned = NEW(struct returned_node);
    *returned = (struct returned_node){bytes_duplicate(name),
                                       bytes_duplicate(registration->cluster),
                                       bytes_duplicate(registration->outside_address),
                                       bytes_duplicate(node.log_id ? testimony : BYTES("-")),
                                       node.node_id,
                                       connection,
                                       steady_ms() + registration->timeout_ms};
    table_put(&forgotten->returned, address, returned);
    return false;
}

void forgotten_sweep(struct forgotten *forgotten, const void *connection)
{
    TABLE_FOREACH (at, &forgotten->returned) {
        const struct returned_node *node = at.value;
        if (node->connection == connection || steady_ms() > node->silent_at_ms)
            free_returned(table_remove(&forgotten->returned, at.key));
    }
}

void forgotten_put_returned(const struct forgotten *forgotten, bool is_outside, struct buffer *out)
{
    json_open_array_field(out, KEY_RETURNED);
    TABLE_FOREACH (at, &forgotten->returned) {
        const struct returned_node *node = at.value;
        json_open_object(out);
        json_put_text_field(out, "brokerName", bytes_of(node->group));
        json_put_text_field(out, "cluster", bytes_of(node->cluster));
        json_put_text_field(out, FIELD_WITNESS, bytes_of(node->testimony));
        json_open_array_field(out, KEY_MISSING);
        json_put_text(out, at.key);
        json_close_array(out);
        json_open_object_field(out, KEY_OUTSIDE);
        if (is_outside) {
            json_put_key(out, at.key);
            json_put_text(out, bytes_of(node->outside_address));
        }
        json_close_object(out);
        json_close_object(out);
    }
    json_close_array(out);
}
