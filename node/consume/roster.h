/* node/consume/roster.h: which clients are connected under which group names. A node has one roster
 * of producers and one of consumers. The loop's thread only. */
#pragma once

#include "common/remoting/server.h"
#include "common/table.h"

#define CLIENT_ID_MAX_BYTES 1024
#define ROSTER_MAX_MEMBERS (1 << 20)

struct member {
    char *group;
    char *client_id;
    char *access_key; /* As in its last heartbeat, and empty without one. */
    struct peer *peer;
    int language;
    int version;
    int64_t heard_ms;
    LIST_ENTRY(member) of_peer;
};

struct roster {
    struct table groups; /* Name to a table from client id to member. */
    struct table peers;  /* A peer's address in memory to the list of its members. */
    size_t count;
    /* Optional. Runs after a client has joined or left the group; it must not change the roster. */
    void (*changed)(void *arg, struct bytes group);
    void *arg;
};

/* Also renews a member. The names must hold no NUL. False when the roster is full. */
bool roster_join(struct roster *roster, struct bytes group, struct bytes client_id,
                 const struct request *heartbeat);
void roster_leave(struct roster *roster, struct bytes group, struct bytes client_id);
void roster_drop_peer(struct roster *roster, struct peer *peer);
void roster_drop_silent(struct roster *roster, int64_t heard_before_ms);
void roster_clear(struct roster *roster);

/* Client id to member. Never NULL, and valid until the roster changes. */
const struct table *roster_members(const struct roster *roster, struct bytes group);
/* In any group, or NULL. */
const struct member *roster_find_client(const struct roster *roster, struct bytes client_id);
