/* Members of one consumer group that subscribe differently. */
#include "cli/doctor/checks.h"
#include "common/table.h"

/* A node that does not answer has a finding of its own. */
static void examine_in(struct findings *findings, struct session *session,
                       const struct listed_group *group, struct table *named)
{
    struct error ignored;
    const struct json *body =
        ask_group_json(session->asker, group, REQ_TRAFFIC_SUMMARY, NULL, &ignored);
    JSON_FOREACH (conflict, json_field(body, "conflicts")) {
        struct bytes name = json_text(conflict->key);
        if (!name.data || table_get(named, name))
            continue;
        table_put(named, name, named);
        note_cause(findings, TROUBLE_SUBSCRIPTIONS, (const char *)name.data,
                   "its members subscribe differently to %.*s, so messages in one member's queues "
                   "that only another wants are skipped or wait",
                   BYTES_ARG(json_text(json_first(conflict))));
        note_cure(findings,
                  "give all the same subscriptions, or each application a group of its own; "
                  "'gantry group show %.*s' lists them",
                  BYTES_ARG(name));
    }
    if (body)
        json_free(body);
}

void examine_subscriptions(struct findings *findings, struct session *session)
{
    struct table named = {0};
    for (size_t i = 0; i < session->cluster.count; i++)
        examine_in(findings, session, &session->cluster.groups[i], &named);
    table_clear(&named, NULL);
}
