/* admin/client/overview.h: what a survey says of a group: who leads, who is in sync, and
 * whether it can write. */
#pragma once

#include "admin/client/survey.h"

/* Borrows from the survey. */
struct overview {
    struct survey *survey;
    const struct surveyed_node *master; /* NULL if there is none. */
    const struct surveyed_node *longest;
    const struct group_record *record;
    const struct surveyed_node *apache_master; /* Likewise. */
    const struct surveyed_node *leader;        /* The master, or else Apache's. */
    size_t missing_count;                      /* Nodes that should be there and do not answer. */
    bool writable;
    struct error why;
    /* Has a text while nodes follow an Apache master: whether one could replace it without loss. */
    struct error take_over;
    bool may_take_over;
};

struct overview overview_of(struct survey *survey);
bool overview_is_missing(const struct surveyed_node *node);
/* NULL for a node that does not answer. */
const struct hello *overview_hello(const struct surveyed_node *node);
const char *overview_role(const struct overview *group, const struct surveyed_node *node);
bool overview_in_sync(const struct overview *group, const struct surveyed_node *node);
/* In bytes, of a node that answers. */
uint64_t overview_lag(const struct overview *group, const struct surveyed_node *node);
/* What is wrong with the node, or "". */
const char *overview_problem(const struct surveyed_node *node);
void overview_put_json(const struct overview *group, struct buffer *out);
