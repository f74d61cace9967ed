/* store/space.h: what ties a store's retention to its replica group. The rules of store/store.h
 * hold. */
#pragma once

#include "store/retention/policy.h"
#include "store/store.h"

/* Asked before each decision. A store that is given none decides for itself, and trusts its clock.
 */
typedef void (*group_viewer)(void *arg, struct group_view *view);
void store_set_group_viewer(struct store *store, group_viewer viewer, void *arg);

/* The group has given up its log before this offset. */
uint64_t store_released(const struct store *store);
/* For a slave whose log continues its master's, but has no room for the record that says so. */
void store_release(struct store *store, uint64_t end);
/* Starts to delete what has expired, without waiting for the hours of deleteWhen. */
void store_expire_now(struct store *store);
