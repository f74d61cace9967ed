#include "admin/client/accounts.h"

#include "common/auth/policy.h"
#include "common/memory.h"

static const struct json *inquire_list(struct asker asker, const struct group_list *cluster,
                                       int code, struct error *err)
{
    error_set(err, "no replica group has registered");
    for (size_t i = 0; i < cluster->count; i++) {
        const struct listed_group *group = &cluster->groups[i];
        struct frame *response = ask_group(asker, group, code, NULL, err);
        if (!response)
            continue;
        /* Apache sends no body for an empty list. */
        if (response->body.size == 0)
            response->body = BYTES("[]");
        return json_of_answer(group->broker_name, response, err);
    }
    return NULL;
}

const struct json *inquire_accounts(struct asker asker, const struct group_list *cluster,
                                    struct error *err)
{
    return inquire_list(asker, cluster, REQ_AUTH_LIST_USER, err);
}

const struct json *inquire_policies(struct asker asker, const struct group_list *cluster,
                                    struct error *err)
{
    return inquire_list(asker, cluster, REQ_AUTH_LIST_ACL, err);
}

static bool tell_masters(const struct account_change *change, int code, const struct fields *fields,
                         struct bytes body, struct error *err)
{
    bool is_taken = false;
    struct error failure = {0};
    const char *failed = NULL;
    for (size_t i = 0; i < change->cluster->count; i++) {
        const struct listed_group *group = &change->cluster->groups[i];
        struct error own;
        if (tell_master(change->asker, group, code, fields, body, &own)) {
            is_taken = true;
        } else if (!failed) {
            failure = own;
            failed = group->broker_name;
        }
    }
    if (is_taken && failed) {
        *change->gap = failure;
        error_context(change->gap, "the change is made, but %s has not confirmed it", failed);
    }
    if (!is_taken && failed)
        *err = failure;
    return is_taken || (!failed && error_set(err, "no replica group has registered"));
}

static bool change_account(const struct account_change *change, int code, struct bytes user,
                           struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "username", bytes_of(change->account));
    return tell_masters(change, code, &fields, user, err);
}

bool create_account(const struct account_change *change, struct bytes user, struct error *err)
{
    return change_account(change, REQ_AUTH_CREATE_USER, user, err);
}

bool update_account(const struct account_change *change, struct bytes user, struct error *err)
{
    return change_account(change, REQ_AUTH_UPDATE_USER, user, err);
}

bool delete_account(const struct account_change *change, struct error *err)
{
    return change_account(change, REQ_AUTH_DELETE_USER, NO_BYTES, err);
}

static bool change_policy(const struct account_change *change, int code, struct fields *fields,
                          struct bytes acl, struct error *err)
{
    char *subject = text_format(SUBJECT_PREFIX "%s", change->account);
    fields_add(fields, "subject", bytes_of(subject));
    bool ok = tell_masters(change, code, fields, acl, err);
    free(subject);
    return ok;
}

bool put_policy(const struct account_change *change, struct bytes acl, struct error *err)
{
    struct fields fields = {0};
    return change_policy(change, REQ_AUTH_CREATE_ACL, &fields, acl, err);
}

bool delete_policy(const struct account_change *change, const char *type, const char *resource,
                   struct error *err)
{
    struct fields fields = {0};
    if (type)
        fields_add(&fields, "policyType", bytes_of(type));
    if (resource)
        fields_add(&fields, "resource", bytes_of(resource));
    return change_policy(change, REQ_AUTH_DELETE_ACL, &fields, NO_BYTES, err);
}
