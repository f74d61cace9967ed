/* admin/client/promotion.h: making a node the master of its group. Each call takes a survey
 * around that node, and runs its loop. */
#pragma once

#include "admin/client/survey.h"

struct promotion_hint {
    const struct surveyed_node *node;
    bool needs_force;
};

/* On fixed roles, from any survey in which a node answers: one whose promotion needs no force, or
 * else the one with the longest log. */
struct promotion_hint promotion_hint(struct survey *survey);
bool is_promoted(struct survey *survey);
/* In controller mode a planned handover. On fixed roles it refuses, unless forced, when too few
 * replicas answer to be sure of every acknowledged message. */
bool promote_first_node(struct survey *survey, bool force, struct error *err);
/* Whether a node with this group's log runs and does not follow. On fixed roles a forced promotion
 * of the master brings it back. */
bool has_nodes_apart(const struct survey *survey);
