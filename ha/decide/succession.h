/* ha/decide/succession.h: from which log a promotion on fixed roles goes on, and whether that log
 * is sure to hold every acknowledged message. */
#pragma once

#include "ha/decide/step.h"
#include "ha/decide/witness.h"

#define SUCCESSION_MAX_NODES 128

enum standing_in_succession {
    SUCCESSION_FOLLOWS,
    SUCCESSION_STRANGER,
    SUCCESSION_PARTED, /* It may hold acknowledged messages that the source lacks. */
};

enum succession_doubt {
    DOUBT_NONE,
    DOUBT_PARTED,
    DOUBT_WITNESS,
    DOUBT_SILENCE,
};

struct succession {
    size_t source;  /* The node with the log to go on from. */
    bool must_copy; /* That log has records that nodes[0] lacks. */
    enum standing_in_succession standings[SUCCESSION_MAX_NODES];
    enum succession_doubt doubt;
    struct error why; /* Of a doubt. */
};

/* nodes[0] is to lead. The source's log always continues that of nodes[0], which therefore keeps
 * what it has acknowledged itself. A node that still led when it was fenced counts as leading. */
void succession_plan(const struct peer_seen *nodes, size_t count, const struct witness *witness,
                     struct succession *plan);
