/* nameserver/definitions/clusters.h: one exchange of definitions for each brokerClusterName, so
 * that no cluster affects another. The nameserver itself obeys the accounts of one, its home
 * cluster. */
#pragma once

#include "common/definitions.h"
#include "common/remoting/server.h"

struct clusters;

struct clusters_setup {
    struct loop *loop;
    struct server *server;
    struct definitions *home_table; /* It outlives this. */
    const char *home;               /* Empty for the first that ever came. */
    const char *folder;
    bool is_guarded;
};

/* Loads every table that is in the folder. */
struct clusters *clusters_open(const struct clusters_setup *setup, struct error *err);
/* After server_close. Takes NULL. */
void clusters_close(struct clusters *clusters);
