#include "ha/repair/rescue.h"

#include "common/log.h"
#include "common/memory.h"
#include "ha/repair/repair.h"
#include "store/mend/salvage.h"

struct rescue {
    struct loop *loop;
    bool waits;
    struct salvage *salvage;
    struct state_file *state_file;
    struct repair *repair;
    bool has_told_of_wait;
    bool is_finished;
};

static void stop_if_finished(void *arg)
{
    struct rescue *rescue = arg;
    if (mender_is_at_rest(salvage_mender(rescue->salvage)) || !rescue->waits) {
        rescue->is_finished = true;
        loop_stop(rescue->loop);
    } else if (!rescue->has_told_of_wait) {
        rescue->has_told_of_wait = true;
        log_warn("waiting for a replica that has the damaged records; start it, or start this node "
                 "with repairWaitsForReplicas=false to go on without them");
    }
}

struct rescue *rescue_start(struct loop *loop, struct server *server,
                            const struct identity *identity, const struct store_settings *store,
                            const struct ha_settings *settings, struct error *err)
{
    struct salvage *salvage = salvage_open(loop, store, err);
    if (!salvage)
        return NULL;
    struct state_file *state_file = state_file_open(loop, salvage_root(salvage), err);
    if (!state_file || (salvage_doubts_tail(salvage) && !state_file_doubt_tail(state_file, err))) {
        if (state_file)
            state_file_close(state_file);
        salvage_free(salvage);
        return NULL;
    }
    struct rescue *rescue = NEW(struct rescue);
    *rescue = (struct rescue){loop, settings->repair_waits, salvage, state_file};
    rescue->repair = repair_new(loop, server, identity, state_file, salvage_mender(salvage),
                                stop_if_finished, rescue);
    server_refuse_others(server, "the node is repairing its log");
    return rescue;
}

bool rescue_end(struct rescue *rescue, struct repair_stats *counts, bool *has_changed,
                struct error *err)
{
    repair_stop(rescue->repair);
    *has_changed = false;
    bool ok = !rescue->is_finished ||
              salvage_finish(rescue->salvage, repair_has_peers(rescue->repair), has_changed, err);
    repair_stats_add(counts, mender_stats(salvage_mender(rescue->salvage)));
    salvage_free(rescue->salvage);
    repair_free(rescue->repair);
    state_file_close(rescue->state_file);
    free(rescue);
    return ok;
}
