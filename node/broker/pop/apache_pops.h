/* node/broker/pop/apache_pops.h: finishes the pops that Apache RocketMQ's broker left open.
 *
 * Apache commits a group's offset at the pop, and notes pops and acknowledgements in its revive
 * log, by timers that fire when the invisible time ends. A master goes on reading that log, and
 * puts what stays unacknowledged in flight. What Apache had moved to a POP retry topic is copied to
 * the group's own retry topic. Progress is kept in the offsets where Apache keeps it. */
#pragma once

#include "node/broker/pop/pop_batch.h"

struct apache_pops;

/* look_again is called after messages have been put in flight. */
struct apache_pops *apache_pops_new(const struct pop_sources *sources, callback look_again,
                                    void *arg);
void apache_pops_free(struct apache_pops *pops);
