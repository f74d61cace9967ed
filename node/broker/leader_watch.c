#include "node/broker/leader_watch.h"

#include "common/memory.h"

#define NOT_LEADING (-1)

struct leader_module {
    const struct leader_calls *calls;
    void *module;
};

struct leader_watch {
    const struct replica *replica;
    int64_t term;
    struct leader_module *modules;
    size_t count;
};

static void call(callback function, void *module)
{
    if (function)
        function(module);
}

/* Compares terms, since a node that leads again in a new one may have had its log cut between. */
static void follow_replica(void *arg)
{
    struct leader_watch *leader_watch = arg;
    const struct leader_module *modules = leader_watch->modules;
    bool leads = replica_role(leader_watch->replica) == ROLE_MASTER;
    int64_t before = leader_watch->term;
    leader_watch->term = leads ? replica_term(leader_watch->replica) : NOT_LEADING;
    bool has_changed = leader_watch->term != before;

    for (size_t i = 0; has_changed && before != NOT_LEADING && i < leader_watch->count; i++)
        call(modules[i].calls->step_down, modules[i].module);
    for (size_t i = 0; has_changed && leads && i < leader_watch->count; i++)
        call(modules[i].calls->lead, modules[i].module);
    for (size_t i = 0; leads && i < leader_watch->count; i++)
        call(modules[i].calls->resume, modules[i].module);
}

struct leader_watch *leader_watch_new(struct replica *replica)
{
    struct leader_watch *leader_watch = NEW(struct leader_watch);
    leader_watch->replica = replica;
    leader_watch->term = NOT_LEADING;
    replica_watch(replica, follow_replica, leader_watch);
    return leader_watch;
}

void leader_watch_free(struct leader_watch *leader_watch)
{
    if (leader_watch)
        free(leader_watch->modules);
    free(leader_watch);
}

void leader_watch_add(struct leader_watch *leader_watch, const struct leader_calls *calls,
                      void *module)
{
    leader_watch->modules =
        reallocate(leader_watch->modules, leader_watch->count + 1, sizeof *leader_watch->modules);
    leader_watch->modules[leader_watch->count++] = (struct leader_module){calls, module};
}
