/* node/broker/consume/client_registry.h: which clients are connected under which group names. A
 * node has one client registry of producers and one of consumers. The loop's thread only. */
#pragma once

#include <sys/queue.h>

#include "common/sorted_map.h"
#include "common/table.h"
#include "node/broker/broker.h"

#define CLIENT_ID_MAX_BYTES 1024
#define CLIENT_REGISTRY_MAX_MEMBERS (1 << 20)

struct group_member {
    char *group;
    char *client_id;
    char *account; /* As in its last heartbeat, and empty without one. */
    struct host origin;
    struct client_session *session;
    const char *language;
    int version;
    char sdk_version[24]; /* Cut to fit, and empty for a remoting client. */
    int64_t heard_ms;
    struct table subscribed; /* A consumer's topics, each to its own_subscription. */
    LIST_ENTRY(group_member) of_session;
    LIST_ENTRY(group_member) of_client;
    TAILQ_ENTRY(group_member) by_silence;
};

struct client_registry {
    struct table groups;   /* Name to a table from client id to member. */
    struct table sessions; /* A session's address in memory to the list of its members. */
    struct table clients;  /* A client id to the list of its members. */
    /* The groups again, in order, so that a walk of many steps meets each of them once. */
    struct sorted_map names;
    bool keeps_names;
    TAILQ_HEAD(, group_member) longest_silent_first; /* Set up by the first member. */
    struct group_member *next_reviewed;              /* NULL unless a review is under way. */
    size_t count;
    /* Optional. Runs after a client has joined or left the group; it must not change the client
     * registry. */
    void (*changed)(void *arg, struct bytes group);
    void *arg;
};

/* Also renews a member. The names must hold no NUL. False when the client registry is full. */
bool client_registry_join(struct client_registry *registry, struct bytes group,
                          const struct caller *caller, const struct heartbeat *heartbeat);
void client_registry_leave(struct client_registry *registry, struct bytes group,
                           struct bytes client_id);
void client_registry_drop_session(struct client_registry *registry, struct client_session *session);
/* Drops a limited number, and returns whether those were all. */
bool client_registry_drop_silent(struct client_registry *registry, int64_t heard_before_ms);
/* A review asks about each member, a limited number at a call, and drops those that may not stay.
 * It returns whether it is over. */
void client_registry_begin_review(struct client_registry *registry);
bool client_registry_review(struct client_registry *registry,
                            bool (*may_stay)(void *arg, const struct group_member *member),
                            void *arg);
void client_registry_clear(struct client_registry *registry);

/* Client id to member. Never NULL, and valid until the client registry changes. */
const struct table *client_registry_members(const struct client_registry *registry,
                                            struct bytes group);
/* The members that joined over this connection, by of_session, or NULL. */
const struct group_member *client_registry_first_on(const struct client_registry *registry,
                                                    struct client_session *session);
/* In any group, or NULL. */
const struct group_member *client_registry_find_client(const struct client_registry *registry,
                                                       struct bytes client_id);
