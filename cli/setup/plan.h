/* cli/setup/plan.h: which machine runs what, and the cluster's secrets. No I/O. */
#pragma once

#include "cli/shared/options.h"
#include "common/net/address.h"

#define PLAN_MAX_NODES 3
#define PLAN_SECRET_BYTES 16

struct planned_machine {
    char name[ADDRESS_MAX_BYTES];       /* A host name, or an IP address in its usual form. */
    char in_url[ADDRESS_MAX_BYTES + 2]; /* With brackets if it is IPv6. */
    bool is_ip;
    bool has_node;
    bool has_nameserver;
};

enum planned_account {
    ACCOUNT_CLUSTER,
    ACCOUNT_OPERATOR,
    ACCOUNT_APPLICATION,
    ACCOUNT_MONITOR,
    PLANNED_ACCOUNTS
};

struct cluster_plan {
    struct planned_machine machines[PLAN_MAX_NODES + 1]; /* Those with a node come first. */
    size_t machine_count;
    size_t node_count;
    bool elects;
    bool has_etcd; /* On every machine. */
    bool plain_clients;
    char secrets[PLANNED_ACCOUNTS][2 * PLAN_SECRET_BYTES + 1];
};

/* Fills a zeroed plan. nameserver is NULL for one beside each node. Fails for a bad address. */
bool plan_cluster(struct cluster_plan *plan, struct arguments nodes, const char *nameserver,
                  struct error *err);
