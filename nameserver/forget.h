/* nameserver/forget.h: an operator's requests to forget a node or a replica group that is gone for
 * good, and to take a group back. The loop's thread only. */
#pragma once

#include "nameserver/records/records.h"
#include "nameserver/routes/routes.h"

struct forgetting {
    struct routes *routes;
    struct records *records;
};

/* Their module is a struct forgetting. */
extern const struct request_type forget_requests[];
