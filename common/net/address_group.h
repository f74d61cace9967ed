/* common/net/address_group.h: a list of servers, such as namesrvAddr, in which one name may stand
 * for several of them. A list is "host:port" items separated by ";". Expanding it turns a name with
 * several addresses into one "name/ip:port" for each, in the same order on every machine. */
#pragma once

#include "common/net/loop.h"

/* Whole items past this are left out. */
#define ADDRESS_GROUP_MAX_BYTES 16384

/* Waits for the resolver. A name that does not resolve stays as it is. */
void address_group_expand(const char *list, char out[ADDRESS_GROUP_MAX_BYTES]);

/* Keeps expanded, which must outlive it, up to date, and calls changed after each change. While a
 * name does not resolve, its last addresses stay. Only this call waits for the resolver. */
struct address_group;
struct address_group *address_group_follow(struct loop *loop, const char *list,
                                           char expanded[ADDRESS_GROUP_MAX_BYTES], callback changed,
                                           void *arg);
void address_group_free(struct address_group *group);
