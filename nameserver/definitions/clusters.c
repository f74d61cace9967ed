/* A cluster's folder is its name in hexadecimal, which is safe in a path whatever the name. */
#include "nameserver/definitions/clusters.h"

#include <openssl/crypto.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/table.h"
#include "ha/definition_requests.h"
#include "nameserver/definitions/file.h"

#define CLUSTERS_MAX 64
#define NAME_MAX_BYTES 127

struct served_cluster {
    struct exchange *exchange;
    struct definitions *own_table; /* NULL for the home cluster. */
    bool has_come;
};

struct clusters {
    struct clusters_setup setup;
    char *folder;
    char *home; /* Its folder's name. NULL until there is one. */
    struct table by_folder;
};

static char *folder_name_of(struct bytes name)
{
    char text[2 * NAME_MAX_BYTES + 1] = "";
    (void)OPENSSL_buf2hexstr_ex(text, sizeof text, NULL, name.data,
                                MIN_OF(name.size, NAME_MAX_BYTES), '\0');
    return text_duplicate(text);
}

static struct served_cluster *add_cluster(struct clusters *clusters, const char *name,
                                          bool is_first)
{
    bool is_home = clusters->home && strcmp(clusters->home, name) == 0;
    struct served_cluster *cluster = NEW(struct served_cluster);
    cluster->own_table = is_home ? NULL : definitions_new();
    char *folder = text_format("%s/%s", clusters->folder, name);
    cluster->exchange = exchange_new(clusters->setup.loop,
                                     is_home ? clusters->setup.home_table : cluster->own_table,
                                     folder, clusters->setup.is_guarded, is_first);
    free(folder);
    table_put(&clusters->by_folder, bytes_of(name), cluster);
    return cluster;
}

static void close_cluster(void *value)
{
    struct served_cluster *cluster = value;
    exchange_close(cluster->exchange);
    definitions_free(cluster->own_table);
    free(cluster);
}

/* NULL if there is no room. */
static struct served_cluster *need_cluster(struct clusters *clusters, struct bytes name)
{
    char *folder = folder_name_of(name);
    struct served_cluster *cluster = table_get(&clusters->by_folder, bytes_of(folder));
    bool is_first = !clusters->home && clusters->by_folder.count == 0;
    if (is_first)
        clusters->home = text_duplicate(folder);
    bool is_home = clusters->home && strcmp(clusters->home, folder) == 0;
    if (!cluster && (is_home || clusters->by_folder.count < CLUSTERS_MAX))
        cluster = add_cluster(clusters, folder, is_first);
    free(folder);
    return cluster;
}

struct exchange *clusters_find(const struct clusters *clusters, struct bytes name)
{
    char *folder = folder_name_of(name);
    const struct served_cluster *cluster = table_get(&clusters->by_folder, bytes_of(folder));
    free(folder);
    return cluster ? cluster->exchange : NULL;
}

struct exchange *clusters_next(const struct clusters *clusters, struct table_cursor *cursor)
{
    return table_next(&clusters->by_folder, cursor)
               ? ((const struct served_cluster *)cursor->value)->exchange
               : NULL;
}

struct exchange *clusters_need(struct clusters *clusters, struct bytes name)
{
    const struct served_cluster *cluster = need_cluster(clusters, name);
    return cluster ? cluster->exchange : NULL;
}

/* NULL after it has answered. */
static struct exchange *exchange_for(struct clusters *clusters, struct request *request)
{
    bool is_guarded = clusters->setup.is_guarded;
    struct bytes name = frame_field(&request->frame, FIELD_CLUSTER);
    if (frame_bool(&request->frame, FIELD_GUARDED, false) != is_guarded) {
        reply_error(request, RES_ILLEGAL_OPERATION, "access control is on only on the %s",
                    is_guarded ? "nameserver" : "node");
        return NULL;
    }
    if (name.size == 0 || name.size > NAME_MAX_BYTES) {
        reply_error(request, RES_ILLEGAL_OPERATION, "a cluster's name is 1 to %d bytes",
                    NAME_MAX_BYTES);
        return NULL;
    }
    struct served_cluster *cluster = need_cluster(clusters, name);
    if (!cluster) {
        reply_error(request, RES_ILLEGAL_OPERATION,
                    "it has its limit of %d clusters; stop it, and delete its folder %s",
                    CLUSTERS_MAX, clusters->folder);
        return NULL;
    }
    if (is_guarded && cluster->own_table && !cluster->has_come)
        log_warn("the managed accounts of the cluster %.*s do not hold on this nameserver, which "
                 "obeys another's; accountsClusterName chooses which",
                 BYTES_ARG(name));
    cluster->has_come = true;
    return cluster->exchange;
}

static void handle_fetch(void *module, struct request *request)
{
    struct exchange *exchange = exchange_for(module, request);
    if (exchange)
        exchange_fetch(exchange, request);
}

static void handle_offer(void *module, struct request *request)
{
    struct clusters *clusters = module;
    struct exchange *exchange = exchange_for(clusters, request);
    if (!exchange)
        return;
    const struct definitions *table = exchange_table(exchange);
    int64_t sequence = definitions_sequence(table);
    exchange_offer(exchange, request);
    for (const struct definition *change; (change = definitions_next(table, &sequence));)
        clusters->setup.offered(clusters->setup.offered_arg, change);
}

static const struct request_type requests[] = {
    {REQ_FETCH_DEFINITIONS, "fetch_definitions", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_fetch},
    {REQ_OFFER_DEFINITIONS, "offer_definitions", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_offer},
    {0},
};

static void drop_peer(void *arg, struct peer *peer)
{
    const struct clusters *clusters = arg;
    TABLE_FOREACH (at, &clusters->by_folder)
        exchange_drop_peer(((struct served_cluster *)at.value)->exchange, peer);
}

static bool load_all(struct clusters *clusters, struct error *err)
{
    struct name_list names = {0};
    bool ok = !file_exists(clusters->folder) || folder_list(clusters->folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.names[i];
        if (name[strspn(name, "0123456789ABCDEF")])
            continue;
        char *folder = text_format("%s/%s", clusters->folder, name);
        if (!clusters->home && definitions_file_is_first(folder))
            clusters->home = text_duplicate(name);
        free(folder);
        ok = exchange_load(add_cluster(clusters, name, false)->exchange, err);
    }
    name_list_free(&names);
    return ok;
}

struct clusters *clusters_open(const struct clusters_setup *setup, struct error *err)
{
    struct clusters *clusters = NEW(struct clusters);
    *clusters = (struct clusters){*setup, text_duplicate(setup->folder),
                                  *setup->home ? folder_name_of(bytes_of(setup->home)) : NULL};
    if (!load_all(clusters, err)) {
        clusters_close(clusters);
        return NULL;
    }
    server_add_handlers(setup->server, requests, clusters);
    server_watch_closes(setup->server, drop_peer, clusters);
    return clusters;
}

void clusters_close(struct clusters *clusters)
{
    if (!clusters)
        return;
    table_clear(&clusters->by_folder, close_cluster);
    free(clusters->folder);
    free(clusters->home);
    free(clusters);
}
