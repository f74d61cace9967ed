/* admin/client/quotas.h: reading and changing the cluster's quotas. Threads as in asker.h. */
#pragma once

#include "admin/client/asker.h"
#include "common/quota.h"

struct quota_list {
    struct quota *items; /* For free. */
    size_t count;
};

/* As the first replica group that answers has them. Apache's brokers have none. */
bool inquire_quotas(struct asker asker, const struct group_list *cluster, struct quota_list *out,
                    struct error *err);
/* NULL if the list has none of that kind and name. */
const struct quota *quota_list_find(const struct quota_list *list, const struct quota *like);
/* Sets the limits that are not QUOTA_UNCHANGED, and deletes a quota that is left without any. One
 * master is enough, as the nameservers tell the other groups. Apache's do not, so each group that
 * answers and still differs is told too. */
bool change_quota(struct asker asker, const struct group_list *cluster, const struct quota *change,
                  struct error *err);
