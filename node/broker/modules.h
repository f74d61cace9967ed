/* node/broker/modules.h: the broker's life, and the modules that it is made of. For the node, which
 * hands single modules to those who watch or administer them. Adapters need only broker.h. */
#pragma once

#include "node/broker/broker.h"
#include "node/broker/delay/settings.h"
#include "node/broker/state/metadata.h"

/* All of these outlive the broker. */
struct broker_setup {
    const struct journal *journal;
    struct access *access; /* May be NULL. */
    const struct node_settings *settings;
    const struct store_settings *store_settings;
    const struct delay_settings *delay_settings;
};

struct broker {
    const struct journal *journal;
    struct access *access;
    const struct node_settings *settings;
    const struct store_settings *store_settings;

    struct metadata metadata;
    struct traffic *traffic;
    struct quotas *quotas;
    struct send_turns *send_turns;
    struct topic_owners *topic_owners;
    struct forwarded *forwarded;
    struct new_routes *new_routes;
    struct delay *delay;
    struct clients *clients;
    struct progress *progress;
    struct added_queues *added_queues;
    struct pulls *pulls;
    struct locks *locks;
    struct retries *retries;
    struct transactions *transactions;
    struct produce *produce;
    struct modes *modes;
    struct pops *pops;
    struct leases *leases;
    struct deleter *deleter;
    struct keeper *keeper;
};

/* Between store_open and store_recover. */
struct broker *broker_new(const struct broker_setup *setup);
/* After store_recover. */
void broker_start(struct broker *broker);
/* Before a handover: appends the progress that is only staged. */
void broker_save_progress(struct broker *broker);
/* First step of a stop, while the node can still append: saves that, and delivers no more. */
void broker_flush(struct broker *broker);
/* Answers the long polls, and parks no more. The store closes after this. */
void broker_stop(struct broker *broker);
void broker_free(struct broker *broker);
