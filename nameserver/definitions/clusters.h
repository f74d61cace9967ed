/* nameserver/definitions/clusters.h: one exchange of definitions for each brokerClusterName, so
 * that no cluster affects another. The nameserver itself obeys the accounts of one, its home
 * cluster. */
#pragma once

#include "common/table.h"
#include "nameserver/definitions/exchange.h"

struct clusters;

struct clusters_setup {
    struct loop *loop;
    struct server *server;
    struct definitions *home_table; /* It outlives this. */
    const char *home;               /* Empty for the first that ever came. */
    const char *folder;
    bool is_guarded;
    definition_callback offered; /* Hears of each change that a node brings. */
    void *offered_arg;
};

/* Loads every table that is in the folder. */
struct clusters *clusters_open(const struct clusters_setup *setup, struct error *err);
/* After server_close. Takes NULL. */
void clusters_close(struct clusters *clusters);

/* NULL if that cluster has none. */
struct exchange *clusters_find(const struct clusters *clusters, struct bytes name);
/* Each in turn, from a zeroed cursor. NULL after the last. */
struct exchange *clusters_next(const struct clusters *clusters, struct table_cursor *cursor);
/* Adds one if need be. NULL if there is no room. */
struct exchange *clusters_need(struct clusters *clusters, struct bytes name);
