#include "cli/definitions/present.h"

#include <stdlib.h>

#include "admin/client/accounts.h"
#include "common/auth/policy.h"

/* A broker without access control has no policies, and may refuse to list them. */
static bool read_policies(struct session *session, struct present *present, struct error *err)
{
    bool has_policies = false;
    for (size_t i = 0; i < present->inventories.count; i++)
        has_policies |= present->inventories.items[i].is.has_policies;
    present->policies_root = inquire_policies(session->asker, &session->cluster, err);
    JSON_FOREACH (acl, present->policies_root) {
        struct bytes subject = json_text_field(acl, "subject");
        if (bytes_start_with(subject, BYTES(SUBJECT_PREFIX)))
            table_put(&present->policies, bytes_after(subject, strlen(SUBJECT_PREFIX)),
                      (void *)acl);
    }
    return present->policies_root || !has_policies;
}

bool present_read(struct session *session, struct present *present, struct error *err)
{
    return session_need_cluster(session, err) &&
           inquire_inventories(session->asker, &session->cluster, &present->inventories, err) &&
           read_policies(session, present, err) &&
           inquire_quotas(session->asker, &session->cluster, &present->quotas, err);
}

void present_free(struct present *present)
{
    inventories_free(&present->inventories);
    table_clear(&present->policies, NULL);
    json_free(present->policies_root);
    free(present->quotas.items);
}

const struct json *entries_of(const struct json *acl, enum rights_list list)
{
    JSON_FOREACH (policy, json_field(acl, "policies"))
        if (bytes_equal_ignoring_case(json_text_field(policy, "policyType"),
                                      bytes_of(rights_list_names[list])))
            return json_field(policy, "entries");
    return NULL;
}
