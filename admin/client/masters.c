#include "admin/client/masters.h"

#include <stdlib.h>

#include "ha/control/report.h"

/* An answer without a report, as Apache's broker gives, still shows that the master is there. */
static bool takes_changes(struct asker asker, const struct listed_group *group, struct error *err)
{
    const char *address = listed_master(group);
    struct frame *response =
        asker.call(asker.arg, address, REQ_REPLICA_REPORT, NULL, NO_BYTES, err);
    if (!response)
        return false;
    struct error ignored;
    struct replica_report *report = report_of_response(address, response, &ignored);
    bool ok = true;
    if (response->code == RES_SERVICE_NOT_AVAILABLE)
        ok = remote_refusal(address, response, err);
    else if (report && !report->may_append)
        ok = error_set(err, "%s takes no changes: %s", address, report->why);
    report_free(report);
    free(response);
    return ok;
}

static bool is_concerned(const struct listed_group *group, const char *only)
{
    return !only || strcmp(only, group->broker_name) == 0;
}

bool check_masters(struct asker asker, const struct group_list *groups, const char *only,
                   struct error *err)
{
    for (size_t i = 0; i < groups->count; i++)
        if (is_concerned(&groups->groups[i], only) && !need_listed_master(&groups->groups[i], err))
            return false;
    /* A change to one group is made or not, and may wait there for an election to end. */
    if (only || groups->count == 1)
        return true;
    for (size_t i = 0; i < groups->count; i++)
        if (!takes_changes(asker, &groups->groups[i], err))
            return error_context(err, "nothing was changed, since %s has no working master",
                                 groups->groups[i].broker_name);
    return true;
}
