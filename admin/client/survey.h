/* admin/client/survey.h: what each node of one replica group says of itself. It asks the nodes that
 * the nameservers list or miss, and every node that another one names. Calls run the loop. */
#pragma once

#include "admin/client/remote.h"
#include "ha/apache/broker.h"
#include "ha/control/report.h"

#define SURVEY_MAX_NODES 128

struct surveyed_node {
    char *address;
    bool asked;
    bool unrelated;                /* Its log is another group's, so all below pass it over. */
    struct replica_report *report; /* NULL if it gave none, and problem says why. */
    struct apache_broker *apache;  /* Set in place of a report, if it is Apache's. */
    struct error problem;
    int64_t listed_id;        /* What a nameserver has, or -1. */
    int64_t grpc_connections; /* 0 unless the survey's user has asked the node, and set it. */
};

enum notice_kind {
    NOTICE_PROGRESS,
    NOTICE_WARNING
};

struct survey {
    struct remote *remote;
    char *broker_name;
    struct surveyed_node nodes[SURVEY_MAX_NODES];
    size_t count;
    bool is_around;         /* nodes[0] was named, and others are judged by its log. */
    bool accepts_loss;      /* Set it to force a promotion. */
    uint64_t source_end;    /* Set it for a promotion that must copy a log to there. */
    bool listed;            /* A nameserver answered. */
    struct error unlisted;  /* Why none did. */
    struct witness witness; /* All zero if no nameserver knows one. */
    /* Optional. Hears what happens during a change of master. */
    void (*tell)(void *arg, enum notice_kind kind, const char *text);
    void *tell_arg;
};

struct survey *survey_listed_group(struct remote *remote, const struct listed_group *group);
/* Surveys the group of a node, which becomes nodes[0] and has a report or is Apache's.
 * The name is host:port, or
 * GROUP/ID as the nameservers list it. */
struct survey *survey_around(struct remote *remote, const char *name, struct error *err);
/* The same, for a caller that has the nameserver's list. */
struct survey *survey_around_listed(struct remote *remote, const struct group_list *list,
                                    const char *name, struct error *err);
/* As survey_around, and the name may also be a group's. Then no node need have a report. */
struct survey *survey_named(struct remote *remote, const char *name, struct error *err);
void survey_release(struct survey *survey);
void survey_tell(const struct survey *survey, enum notice_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The node that leads the newest epoch that any has promised, or NULL. */
struct surveyed_node *survey_master(struct survey *survey);
/* The answering node with the greatest log, the first of them if several tie, or NULL. */
struct surveyed_node *survey_longest(struct survey *survey);
/* The answering node that is this very member, with the data it had, or NULL. */
struct surveyed_node *survey_find_member(struct survey *survey, const struct member *member);
/* The newest group record that any node has seen, or NULL. */
const struct group_record *survey_record(const struct survey *survey);
/* A term above any that a node has promised or seen. */
int64_t survey_next_term(const struct survey *survey);

/* Sends a request of ha/control/report.h. term may be 0 and address NULL. The node's report is
 * replaced by the answer; after a failure it has none. */
bool survey_command(struct survey *survey, struct surveyed_node *node, int code, int64_t term,
                    const char *address, int64_t timeout_ms, struct error *err);
/* Fences every answering node, a master first. One that fails counts as silent from then on. */
void survey_fence(struct survey *survey, int64_t term);
/* Waits a little for the nameservers to route to the node, and warns if they do not. */
void survey_await_route(struct survey *survey, const struct surveyed_node *master);
