/* Shows that the simulator can fail: with any one rule weakened, some seed that otherwise passes
 * must break an invariant, and do so again when replayed. */
#include <inttypes.h>
#include <stdio.h>

#include "ha/decide/weaken.h"
#include "tests/sim/world/world.h"

#define SEEDS 10000

enum weakness weakened_rule;

static const char *const descriptions[] = {
    [WEAK_KEEP_INCARNATION] = "rule 2, a node that lost bytes keeps its incarnation",
    [WEAK_NO_PROMISE] = "rule 4, promises are ignored",
    [WEAK_REUSE_EPOCH] = "rule 5, a restarted master resumes its epoch",
    [WEAK_LAST_EPOCH_ONLY] = "rule 7, an epoch counts as shared though the master lacks it",
    [WEAK_SKIP_OWN_SYNC] = "rule 9, the master does not wait for its own sync",
    [WEAK_SHRINK_BEFORE_SWAP] = "rule 10, it stops waiting for a member before the swap",
    [WEAK_NO_FLOOR] = "rule 10, the set shrinks below minInSyncReplicas",
    [WEAK_WAIT_AFTER_SWAP] = "rule 11, it waits for a joiner only after the swap",
    [WEAK_EXPAND_BEFORE_EPOCH] = "rule 11, a joiner need not reach the epoch record",
    [WEAK_UNKNOWN_IS_LOST] = "rule 12, an unanswered swap counts as lost",
    [WEAK_TRUST_SUSPECT] = "rule 19, a suspect stands unchecked",
    [WEAK_TRUST_RESTART] = "rule 21, a node that has restarted is sure of its log",
    [WEAK_TRUST_OLD_RECORD] = "rule 21, it stays sure while it cannot read the record",
    [WEAK_LEAD_UNVOUCHED] = "rule 22, a winner that is not sure leads at once",
    [WEAK_ANY_ADDRESS] = "rule 23, a clone acknowledges in its original's name",
    [WEAK_TRUST_APACHE_TAIL] = "rule 7, what Apache's broker appended passes for the epoch's",
    [WEAK_IGNORE_FITNESS] = "rule 24, a full, damaged or shorter log does not yield",
    [WEAK_NEVER_MAKE_WAY] = "rule 24, a full or slow master keeps leading",
    [WEAK_HAND_TO_ANY] = "rule 24, it hands over to a node that is no better",
    [WEAK_KEEP_FULL_SLAVE] = "rule 24, a full slave is in the set",
    [WEAK_KEEP_SLOW_SLAVE] = "rule 24, the slowest member sets the pace",
    [WEAK_READMIT_SLOW_SLAVE] = "rule 24, it rejoins while it is still slow",
    [WEAK_NO_IDENTITY] = "rule 25, any log passes for the group's",
    [WEAK_STARTS_OUTRANK] = "rule 26, a node that has started more often deposes a master",
    [WEAK_NO_TAKING_BACK] = "rule 27, a master leads though a replica has more of its log",
    [WEAK_LEAD_UNHEARD] = "rule 27, it leads with neither a witness nor every replica's answer",
    [WEAK_WITNESS_EPOCH_ONLY] = "rule 27, the witness vouches for any log of the last epoch",
    [WEAK_CUT_CONFIRMED] = "rule 28, a slave cuts what it knows was acknowledged",
    [WEAK_PROMOTE_UNWITNESSED] = "rule 29, a promotion does not ask the witness",
    [WEAK_HEED_TRIED_BACKUP] = "rule 7, a backup that was tried out keeps its own tail",
    [WEAK_STAND_UNWITNESSED] = "rule 21, a node stands though the witness knows of more",
};

static struct world *run(enum weakness weakness, uint64_t seed)
{
    weakened_rule = weakness;
    return storm_run(seed, false);
}

static bool is_caught_by(enum weakness weakness, uint64_t seed)
{
    struct world *weak = run(weakness, seed);
    bool caught = weak->violation[0];
    if (caught) {
        struct world *again = run(weakness, seed), *sound = run(WEAK_NONE, seed);
        caught = again->digest == weak->digest && !sound->violation[0];
        world_free(again);
        world_free(sound);
    }
    if (caught)
        printf("%s: seed %" PRIu64 ", %s\n", descriptions[weakness], seed, weak->violation);
    world_free(weak);
    return caught;
}

/* With arguments, only the weaknesses whose descriptions contain the first. */
int main(int argc, char **argv)
{
    int missed = 0;
    for (size_t weakness = WEAK_NONE + 1; weakness < COUNT_OF(descriptions); weakness++) {
        if (argc > 1 && !strstr(descriptions[weakness], argv[1]))
            continue;
        uint64_t seed = 1;
        while (seed <= SEEDS && !is_caught_by((enum weakness)weakness, seed))
            seed++;
        if (seed > SEEDS) {
            printf("%s: NOT FOUND in %d seeds\n", descriptions[weakness], SEEDS);
            missed++;
        }
    }
    return missed > 0;
}
