/* Troubles of the store in which the nameservers keep the groups' records. */
#include "cli/doctor/checks.h"
#include "common/memory.h"
#include "ha/nameserver_requests.h"

void note_two_record_stores(struct findings *findings, const char *subject, const char *other)
{
    note_cause(findings, TROUBLE_NO_ELECTIONS, subject,
               "it and %s keep the groups' records in different stores, so failover depends on the "
               "one that a group used first",
               other);
    note_cure(findings,
              "keep enableControllerInNamesrv=true on one nameserver only, or give all of them the "
              "same etcdEndpoints and etcdKeyPrefix; a group whose store goes needs 'gantry "
              "recover'");
}

/* Any group's record comes with the store's id. A nameserver that has no store, or cannot reach it,
 * shows in the findings of the groups that need one. */
void examine_record_stores(struct findings *findings, struct session *session)
{
    if (session->cluster.count == 0)
        return;
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(session->cluster.groups[0].broker_name));
    const char *first_address = NULL;
    char *first_id = NULL;
    for (size_t i = 0; i < remote_nameserver_count(session->remote); i++) {
        const char *address = remote_nameserver(session->remote, i);
        struct error ignored;
        struct frame *answer =
            ask(session->asker, address, REQ_READ_GROUP_RECORD, &fields, NO_BYTES, &ignored);
        if (!answer)
            continue;
        struct bytes id = frame_field(answer, FIELD_STORE_ID);
        struct bytes trouble = frame_field(answer, FIELD_STORE_TROUBLE);
        if (!first_id && trouble.size) {
            note_cause(findings, TROUBLE_NO_ELECTIONS, address,
                       "its record store takes no writes, so no group can elect a master");
            note_cure(findings, "%.*s", BYTES_ARG(trouble));
        }
        if (!first_id) {
            first_id = bytes_duplicate(id);
            first_address = address;
        } else if (!bytes_equal(id, bytes_of(first_id))) {
            note_two_record_stores(findings, address, first_address);
        }
        free(answer);
    }
    free(first_id);
}
