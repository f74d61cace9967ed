/* node/remoting/admin/audit.h: audits a node's requests, takes the entries of slaves and
 * nameservers, and lists them all. */
#pragma once

#include "node/remoting/admin/admin.h"

struct node_audit;

/* Between store_open and store_recover. */
struct node_audit *node_audit_new(const struct admin *admin, struct server *server);
void node_audit_free(struct node_audit *audit);
