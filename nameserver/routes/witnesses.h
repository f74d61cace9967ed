/* nameserver/routes/witnesses.h: the nameserver as the witness of each group's log. It keeps what
 * the master last testified (ha/decide/witness.h), and turns away nodes with another log and
 * masters of an older epoch. The loop's thread only. */
#pragma once

#include "common/net/loop.h"
#include "common/remoting/server.h"
#include "ha/decide/witness.h"
#include "nameserver/routes/registry.h"

struct witnesses {
    struct registry *registry;
    struct timer *timer;
    struct table unsaved; /* The names of groups of which only the acknowledged end has moved. */
};

void witnesses_start(struct witnesses *witnesses, struct loop *loop, struct server *server,
                     struct registry *registry);
/* Has all saved with the registry's next save. Takes a zeroed one too. */
void witnesses_stop(struct witnesses *witnesses);

/* Whether the node may register with that testimony, which Apache's brokers lack. It may lower the
 * registration's term. */
bool witnesses_admit(const struct witnesses *witnesses, struct register_request *registration,
                     struct bytes testimony, struct error *why);
/* After the registry has admitted it. */
void witnesses_note(struct witnesses *witnesses, const struct register_request *registration,
                    struct bytes testimony);
/* The group's witness as text, which is "-" if there is none. Valid until the registry changes. */
struct bytes witnesses_text(const struct registry *registry, struct bytes group);
/* For the answer to a registration: that text, and whether it is unverified. */
void witnesses_add_fields(const struct registry *registry, struct bytes group,
                          struct fields *fields);
/* The address of a node with another log that keeps trying to register, or NULL. Takes NULL. */
const char *witnesses_stranger(const struct known_group *group);
/* Whether a record would hand a group on fixed roles to nodes that were never its replicas. */
bool witnesses_disown_record(const struct registry *registry, struct bytes group,
                             const struct member *master);
