/* nameserver/inquiry/overview.h: what a survey says of a group: who leads, who is in sync, and
 * whether it can write. */
#pragma once

#include "nameserver/inquiry/survey.h"

/* Borrows from the survey. */
struct overview {
    struct survey *survey;
    const struct surveyed_node *master; /* NULL if there is none. */
    const struct surveyed_node *longest;
    const struct group_record *record;
    bool writable;
    struct error why;
};

struct overview overview_of(struct survey *survey);
const char *overview_role(const struct overview *group, const struct surveyed_node *node);
bool overview_in_sync(const struct overview *group, const struct surveyed_node *node);
/* In bytes, of a node that has a report. */
uint64_t overview_lag(const struct overview *group, const struct surveyed_node *node);
/* What is wrong with the node, or "". */
const char *overview_problem(const struct surveyed_node *node);
void overview_put_json(const struct overview *group, struct buffer *out);
