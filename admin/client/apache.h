/* admin/client/apache.h: Apache RocketMQ's brokers in a surveyed group, as during a
 * migration. */
#pragma once

#include "admin/client/survey.h"

/* Asks a node that gives no report what it is. Sets node->apache, or else node->problem. */
void survey_ask_apache(struct survey *survey, struct surveyed_node *node);
/* The Apache broker that runs as a master, or NULL. */
const struct surveyed_node *survey_apache_master(const struct survey *survey);
/* For a group whose longest log was last copied from an Apache master: whether that log holds all
 * that the master has acknowledged, going by the nodes that answer. */
bool survey_holds_all_of_apache(struct survey *survey, struct error *why);
