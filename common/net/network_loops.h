/* common/net/network_loops.h: threads that take sockets off a home loop, and the mail between them.
 * Letters keep their order, and all those of one pass travel with one wake-up.
 *
 * Threads: the home loop's, except that a mailbox belongs to the loop that posts to it. */
#pragma once

#include "common/net/loop.h"
#include "common/net/output.h"

#define NETWORK_LOOPS_MAX 32

struct network_loops;
struct mailbox;

/* One network loop, as both sides see it. */
struct loop_channel {
    struct loop *loop;
    struct mailbox *outward;
    struct mailbox *homeward;
    size_t connections; /* The home loop's count. */
};

struct letter {
    void (*open)(struct letter *letter);
    void *about;
    union {
        struct output output;
        void *item;
    };
};

/* What suits the cores that this process may use: 0 on a small machine. */
size_t network_loops_advised(void);
struct network_loops *network_loops_new(struct loop *home, size_t count);
/* Once every connection on them is closed, and not from a connection's callback. */
void network_loops_free(struct network_loops *loops);
struct loop_channel *network_loops_least_busy(struct network_loops *loops);
/* Sends the home loop's letters without waiting for the end of its pass. */
void network_loops_hurry(struct network_loops *loops);

void mailbox_post(struct mailbox *mailbox, const struct letter *letter);
void mailbox_hurry(struct mailbox *mailbox);
