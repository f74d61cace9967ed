#include "ha/continuity.h"

#include "ha/driver.h"

bool replica_may_lack_records(const struct replica *replica, uint64_t *from)
{
    INVARIANT(replica->epochs.count > 0);
    const struct epoch_start *own = &replica->epochs.epochs[replica->epochs.count - 1];
    *from = own->offset;
    return own->lossy || !replica->decider_settings.controller_mode;
}
