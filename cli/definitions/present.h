/* cli/definitions/present.h: all that a cluster defines now. It holds no secret. */
#pragma once

#include "admin/client/inventory/inventory.h"
#include "admin/client/quotas.h"
#include "cli/definitions/file.h"
#include "cli/shared/session.h"

struct present {
    struct inventories inventories;
    const struct json *policies_root;
    struct table policies; /* From an account's name to its AclInfo. */
    struct quota_list quotas;
};

/* Needs every replica group. The caller frees present even after a failure. */
bool present_read(struct session *session, struct present *present, struct error *err);
void present_free(struct present *present);
/* The array of entries in one list of an AclInfo, or NULL. */
const struct json *entries_of(const struct json *acl, enum rights_list list);
