/* Clocks that differ between replica groups, which never compare them by themselves. */
#include "cli/live/clocks.h"

#include <stdlib.h>

#include "cli/doctor/checks.h"

/* A group that does not answer has a finding of its own. */
void examine_clocks(struct findings *findings, struct session *session)
{
    const struct group_list *cluster = &session->cluster;
    struct group_clock first = {0};
    const char *model = NULL;
    for (size_t i = 0; cluster->count > 1 && i < cluster->count; i++) {
        const char *name = cluster->groups[i].broker_name;
        struct group_clock own;
        struct error ignored;
        if (!read_group_clock(session->asker, &cluster->groups[i], &own, &ignored) || !own.is_known)
            continue;
        if (!model) {
            model = name;
            first = own;
        }
        int64_t lead_ms = group_clock_lead_ms(own, first);
        if (lead_ms == 0)
            continue;
        char *lead = describe_clock_lead(lead_ms, model);
        note_cause(findings, TROUBLE_CLOCK, name, "its clock is %s", lead);
        free(lead);
        note_cure(findings, "set the wrong clock, and keep all of them in step with NTP");
    }
}
