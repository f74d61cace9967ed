/* cli/doctor/findings.h: the troubles that the doctor knows, and how it tells of one. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/table.h"

enum trouble {
    TROUBLE_SETTINGS,
    TROUBLE_ADDRESS,
    TROUBLE_HA_PORT,
    TROUBLE_BROKER_NAME,
    TROUBLE_MISMATCH,
    TROUBLE_NO_ROUTE,
    TROUBLE_NAMESERVER,
    TROUBLE_NODE_DOWN,
    TROUBLE_NO_WRITES,
    TROUBLE_NOT_COPYING,
    TROUBLE_SLAVE_LAG,
    TROUBLE_NO_ELECTIONS,
    TROUBLE_HIDDEN_QUEUES,
    TROUBLE_CLOSED,
    TROUBLE_SUBSCRIPTIONS,
    TROUBLE_DRIFT,
    TROUBLE_HELD_TIMERS,
    TROUBLE_DISK,
    TROUBLE_DAMAGE,
    TROUBLE_ARCHIVE,
    TROUBLE_CLOCK,
    TROUBLE_ONE_COPY,
    TROUBLE_NO_SYNC,
    TROUBLE_COUNT
};

struct findings {
    bool json;
    bool ignored[TROUBLE_COUNT];
    size_t count;
    size_t ignored_count;
    int64_t grpc_connections;   /* To the nodes examined so far. */
    struct table closed_topics; /* A set. No cure may open one before its restore is done. */

    /* The finding that waits for its cure. */
    enum trouble trouble;
    const char *subject;
    struct error cause;
};

/* Takes the troubles' names, joined by commas. */
bool findings_ignore(struct findings *findings, const char *names, struct error *err);

/* Every cause is followed by its cure, which prints both. subject is borrowed until then. */
void note_cause(struct findings *findings, enum trouble trouble, const char *subject,
                const char *format, ...) __attribute__((format(printf, 4, 5)));
void note_cure(struct findings *findings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
