/* Definitions that differ between replica groups. */
#include "admin/client/inventory/drift.h"
#include "cli/doctor/checks.h"
#include "common/memory.h"

static void note_drift(void *findings, const struct drift *drift)
{
    note_cause(findings, TROUBLE_DRIFT, drift->name,
               "this %s differs between %s and %s, so what clients get depends on the queue: %.*s",
               drift->is_topic ? "topic" : "consumer group", drift->model, drift->other,
               BYTES_ARG(drift->difference));
    note_cure(findings, "run 'gantry export', correct the file, and give it to 'gantry apply'");
}

/* A group that does not answer has a finding of its own. */
void examine_drift(struct findings *findings, struct session *session)
{
    const struct group_list *cluster = &session->cluster;
    if (cluster->count < 2 || findings->ignored[TROUBLE_DRIFT])
        return;
    struct group_list present = {allocate_zeroed(cluster->count, sizeof *cluster->groups)};
    for (size_t i = 0; i < cluster->count; i++)
        if (cluster->groups[i].node_count)
            present.groups[present.count++] = cluster->groups[i];
    struct inventories all;
    struct error ignored;
    if (inquire_inventories(session->asker, &present, &all, &ignored)) {
        all.cluster = cluster;
        drift_find(&all, note_drift, findings);
    }
    inventories_free(&all);
    free(present.groups);
}
