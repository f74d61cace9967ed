#include "admin/client/quotas.h"

#include "common/memory.h"
#include "common/remoting/codes.h"
#include "common/remoting/quota_requests.h"

static bool read_list(const struct json *body, struct quota_list *out, struct error *err)
{
    size_t count = 0;
    JSON_FOREACH (document, json_field(body, "quotas"))
        count++;
    out->items = allocate_zeroed(count + 1, sizeof *out->items);
    JSON_FOREACH (document, json_field(body, "quotas")) {
        if (!quota_read(document, &out->items[out->count], err))
            return false;
        quota_complete(&out->items[out->count++], NULL);
    }
    return true;
}

/* Leaves out empty after a failure, whose system_code is CAUSE_FOREIGN_BROKER for Apache's. */
static bool list_group(struct asker asker, const struct listed_group *group, struct quota_list *out,
                       struct error *err)
{
    *out = (struct quota_list){0};
    struct frame *response = ask_group(asker, group, REQ_LIST_QUOTAS, NULL, err);
    if (response && response->code == RES_REQUEST_CODE_NOT_SUPPORTED) {
        free(response);
        error_set(err, "%s has no quotas: it is Apache's, or an older release", group->broker_name);
        err->system_code = CAUSE_FOREIGN_BROKER;
        return false;
    }
    const struct json *body = json_of_answer(group->broker_name, response, err);
    bool ok = body && read_list(body, out, err);
    json_free(body);
    if (!ok) {
        free(out->items);
        *out = (struct quota_list){0};
    }
    return ok;
}

bool inquire_quotas(struct asker asker, const struct group_list *cluster, struct quota_list *out,
                    struct error *err)
{
    *out = (struct quota_list){0};
    bool are_all_foreign = true;
    for (size_t i = 0; i < cluster->count; i++) {
        struct error why;
        if (list_group(asker, &cluster->groups[i], out, &why))
            return true;
        if (why.system_code != CAUSE_FOREIGN_BROKER) {
            are_all_foreign = false;
            *err = why;
        }
    }
    return are_all_foreign;
}

const struct quota *quota_list_find(const struct quota_list *list, const struct quota *like)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].kind == like->kind && strcmp(list->items[i].name, like->name) == 0)
            return &list->items[i];
    return NULL;
}

static bool is_known_to_differ(struct asker asker, const struct listed_group *group,
                               const struct quota *change)
{
    struct quota_list list;
    struct error unreachable;
    if (!list_group(asker, group, &list, &unreachable))
        return false;
    const struct quota *present = quota_list_find(&list, change);
    bool differs = false;
    for (size_t i = 0; i < QUOTA_LIMIT_COUNT; i++)
        differs |= change->limits[i] != QUOTA_UNCHANGED &&
                   change->limits[i] != (present ? present->limits[i] : 0);
    free(list.items);
    return differs;
}

bool change_quota(struct asker asker, const struct group_list *cluster, const struct quota *change,
                  struct error *err)
{
    struct buffer body = {0};
    quota_write_change(change, &body);
    bool ok = false;
    for (size_t i = 0; !ok && i < cluster->count; i++)
        ok = tell_master(asker, &cluster->groups[i], REQ_CHANGE_QUOTA, NULL, buffer_bytes(&body),
                         err);
    for (size_t i = 0; ok && cluster->count > 1 && i < cluster->count; i++)
        if (is_known_to_differ(asker, &cluster->groups[i], change))
            ok = tell_master(asker, &cluster->groups[i], REQ_CHANGE_QUOTA, NULL,
                             buffer_bytes(&body), err) ||
                 error_context(err, "not every replica group has the change");
    buffer_free(&body);
    return ok;
}
