#include "ha/repair/startup_repair.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/server.h"
#include "ha/repair/repair.h"
#include "store/repair/damaged_store.h"

struct startup_repair {
    struct loop *loop;
    bool waits;
    struct damaged_store *damaged_store;
    struct state_file *state_file;
    struct replica_repair *repair;
    bool has_told_of_wait;
    bool is_finished;
};

static void stop_if_finished(void *arg)
{
    struct startup_repair *startup_repair = arg;
    if (repairer_is_at_rest(damaged_store_repairer(startup_repair->damaged_store)) ||
        !startup_repair->waits) {
        startup_repair->is_finished = true;
        loop_stop(startup_repair->loop);
    } else if (!startup_repair->has_told_of_wait) {
        startup_repair->has_told_of_wait = true;
        log_warn("waiting for a replica that has the damaged records; start it, or start this node "
                 "with repairWaitsForReplicas=false to go on without them");
    }
}

struct startup_repair *startup_repair_start(struct loop *loop, struct server *server,
                                            const struct identity *identity,
                                            const struct store_settings *store,
                                            const struct ha_settings *settings, struct error *err)
{
    struct damaged_store *damaged_store = damaged_store_open(loop, store, err);
    if (!damaged_store)
        return NULL;
    struct state_file *state_file = state_file_open(loop, damaged_store_root(damaged_store), err);
    if (!state_file ||
        (damaged_store_doubts_tail(damaged_store) && !state_file_doubt_tail(state_file, err))) {
        if (state_file)
            state_file_close(state_file);
        damaged_store_free(damaged_store);
        return NULL;
    }
    struct startup_repair *startup_repair = NEW(struct startup_repair);
    *startup_repair =
        (struct startup_repair){loop, settings->repair_waits, damaged_store, state_file};
    startup_repair->repair =
        repair_new(loop, server, identity, state_file, damaged_store_repairer(damaged_store),
                   stop_if_finished, startup_repair);
    server_refuse_others(server, "the node is repairing its log");
    return startup_repair;
}

bool startup_repair_end(struct startup_repair *startup_repair, struct repair_stats *counts,
                        bool *has_changed, struct error *err)
{
    repair_stop(startup_repair->repair);
    *has_changed = false;
    bool ok = !startup_repair->is_finished ||
              damaged_store_finish(startup_repair->damaged_store,
                                   repair_has_peers(startup_repair->repair), has_changed, err);
    repair_stats_add(counts, repairer_stats(damaged_store_repairer(startup_repair->damaged_store)));
    damaged_store_free(startup_repair->damaged_store);
    repair_free(startup_repair->repair);
    state_file_close(startup_repair->state_file);
    free(startup_repair);
    return ok;
}
