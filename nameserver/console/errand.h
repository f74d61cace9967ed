/* nameserver/console/errand.h: a console request that needs answers from nodes. Inquiries wait, so
 * each errand runs on a worker with connections of its own.
 *
 * Threads: an errand's run is on a worker, and sees only its struct errand. The rest is the loop's.
 */
#pragma once

#include "common/net/http.h"
#include "nameserver/inquiry/remote.h"
#include "nameserver/routes/routes.h"

#define ERRAND_MAX_PARAMETERS 4

struct errand;
struct errands;

struct errand_type {
    /* From the query, or from the JSON object of texts that is a change's body. The route of the
     * one called "topic" is looked up. */
    const char *parameters[ERRAND_MAX_PARAMETERS];
    /* Writes the answer's JSON, or says why not. */
    bool (*run)(struct errand *errand, struct buffer *out, struct error *err);
};

struct errand {
    struct remote *remote;
    struct group_list cluster;
    struct group_list route;  /* Empty without a topic, or for an unknown one. */
    enum http_status failure; /* For when run fails. STATUS_BAD_GATEWAY unless it sets another. */

    const struct errand_type *type;
    char *values[ERRAND_MAX_PARAMETERS];
};

/* NULL if absent or empty. */
const char *errand_text(const struct errand *errand, const char *name);
bool errand_need_text(struct errand *errand, const char *name, const char **text,
                      struct error *err);
/* Leaves *value as it is if absent. */
bool errand_read_number(struct errand *errand, const char *name, int64_t min, int64_t max,
                        int64_t *value, struct error *err);
/* The parameter "topic", which must have a route. */
bool errand_need_topic(struct errand *errand, const char **topic, struct error *err);

struct errands *errands_new(struct loop *loop, const struct routes *routes);
/* Waits for those that have begun, and refuses the others. */
void errands_free(struct errands *errands);
/* Takes the request. A change is logged with its outcome. */
void errands_run(struct errands *errands, const struct errand_type *type,
                 struct http_request *request);
