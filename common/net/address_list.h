/* common/net/address_list.h: lists of IP addresses, written as in Apache's ACL files or as CIDR:
 *   10.0.0.7   10.0.*.*   10.0.0.1-100   10.0.0.{1,5}   10.0.0.0/24   fd00::1-ff   *
 * Commas, semicolons or spaces separate them. */
#pragma once

#include "common/buffer.h"
#include "common/net/address.h"

/* A zeroed one is empty. */
struct address_list {
    struct buffer ranges;
};

bool address_list_add(struct address_list *list, struct bytes text, struct error *err);
bool address_list_has(const struct address_list *list, const struct host *host);
void address_list_free(struct address_list *list);
/* For a setting's row. */
bool address_list_check(const char *text, struct error *err);
