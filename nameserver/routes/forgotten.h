/* nameserver/routes/forgotten.h: keeps a replica group that was forgotten out of the routes. It has
 * missed every deletion since, so only an operator takes it back. Its name stays free.
 *
 * Crash:   the group's identity is an entry of its cluster's definitions. So the other groups' logs
 *          keep it too, and tell it to a nameserver that was down, is new or is restored.
 * Threads: the loop's only. */
#pragma once

#include "nameserver/definitions/clusters.h"
#include "nameserver/routes/registry.h"

/* Zero all but the first two. */
struct forgotten {
    struct registry *registry;
    struct clusters *clusters;
    struct table returned; /* By address: the nodes that are being turned away. It is not saved. */
};

void forgotten_free(struct forgotten *forgotten);

/* These two return the exchange that saves the change, or NULL if nothing has changed. */
struct exchange *forgotten_add(struct forgotten *forgotten, const struct known_group *group);
/* Takes back the group of that name whose nodes are being turned away. */
struct exchange *forgotten_take_back(struct forgotten *forgotten, struct bytes name);
/* A topic list of what that group had when it was forgotten, as far as its entry has room. */
void forgotten_put_topics(const struct forgotten *forgotten, struct bytes name, struct buffer *out);
/* A definition_callback. It drops a group that another nameserver has forgotten. */
void forgotten_hear(void *forgotten, const struct definition *change);

/* Whether the node may register. One that may not loses the registration that it has. */
bool forgotten_admits(struct forgotten *forgotten, const struct register_request *registration,
                      struct bytes testimony, const void *connection, struct error *why);
/* Stops listing the nodes on that connection, which may be NULL, and the silent ones. */
void forgotten_sweep(struct forgotten *forgotten, const void *connection);
/* Adds KEY_RETURNED to a cluster's listing. */
void forgotten_put_returned(const struct forgotten *forgotten, bool is_outside, struct buffer *out);
