/* node/remoting/admin/survey.h: answers a request with {"offsetTable": {queue: value, ...}},
 * visiting one queue at a time, since a visit may have to wait for the disk. */
#pragma once

#include "node/remoting/admin/admin.h"
#include "store/read.h"

struct offset_survey {
    const struct admin *admin;
    struct request *request;
    /* Writes the value for the queue at position and calls survey_next, or arranges for either to
     * happen later, or ends with survey_fail. */
    void (*visit)(struct offset_survey *survey);
    /* Optional. Writes members before the table, once the topics are chosen. */
    void (*begin)(struct offset_survey *survey);
    /* Optional. Takes the request and the finished body in place of the plain answer. */
    void (*finish)(struct offset_survey *survey);
    void *arg; /* For finish. */

    struct position position; /* Its group is the caller's to set. */
    struct queue *queue;      /* NULL if empty. */
    struct buffer body;
    struct table topics; /* The names to visit, which the caller fills. */

    struct table_cursor cursor;
    struct position_walk walk;
    bool is_refused; /* Some of its changes were not appended. */
    int32_t queue_count;
    int32_t only_queue; /* Negative for all. */
    bool running;
    bool visited;
};

struct offset_survey *survey_new(const struct admin *admin, struct request *request,
                                 void (*visit)(struct offset_survey *survey));
void survey_start(struct offset_survey *survey);
/* The same, over the topics in which the position's group has an offset. */
void survey_start_on_offsets(struct offset_survey *survey);
void survey_next(struct offset_survey *survey);
/* After READ_COLD: visits the same queue again later. */
void survey_visit_when_loaded(struct offset_survey *survey, const struct read_miss *miss);
/* Only from a callback, not from within visit. */
void survey_fail(struct offset_survey *survey, const struct refusal *refusal);
void survey_free(struct offset_survey *survey);
