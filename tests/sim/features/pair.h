/* A master and a slave. The simulator copies their log, confirms it and changes their roles, as
 * replication may: a failover loses nothing confirmed, and may lose anything else. */
#pragma once

#include "tests/sim/features/host.h"

struct pair {
    struct loop *loop;
    struct sim_host hosts[2];
    struct sim_host *master;
    struct sim_host *slave;
    uint64_t seed;
    uint64_t random;
    int64_t term;
    int cut_tails;
};

void pair_create(struct pair *pair, uint64_t seed);
void pair_destroy(struct pair *pair);
/* From 0 to below the limit. */
int pair_draw(struct pair *pair, int limit);

/* Runs the nodes until they have done all that they can without time or replication. */
void pair_settle(struct pair *pair);
void pair_await(struct pair *pair, const bool *flag);
void pair_pass_time(struct pair *pair, int64_t ms);
/* Copies and confirms some of the log, or with all set everything. */
void pair_replicate(struct pair *pair, bool all);
/* Copies and confirms about one more record. False if there was none. */
bool pair_replicate_a_little(struct pair *pair);
/* The slave hears from the witness that it must have all that the master has applied. */
void pair_tell_slave(struct pair *pair);
/* Ends the master's term, perhaps by a crash. Either node leads next. */
void pair_fail_over(struct pair *pair);

/* The master confirms what only it holds, and then the slave is promoted without it. */
void pair_confirm_alone(struct pair *pair);
void pair_promote_behind(struct pair *pair);
/* The same, where a master in between gave the records up, and died before it could say so. */
void pair_recover_and_fail_over(struct pair *pair);
