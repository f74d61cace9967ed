/* nameserver/controller.h: answers what mqadmin asks of Apache's controller, from the groups'
 * records. Nodes elect their own master, so an election here asks the master to hand over.
 *
 * Threads: the loop's thread only. */
#pragma once

#include "nameserver/records/records.h"

/* Set the first three, and leave the rest zero. */
struct controller {
    struct loop *loop;
    const struct registry *registry;
    struct records *records;
    struct handover *handover; /* One at a time. */
};

/* Their module is a struct controller. */
extern const struct request_type controller_requests[];
/* Before records_close. */
void controller_stop(struct controller *controller);
