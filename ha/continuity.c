#include "ha/continuity.h"

#include "ha/driver.h"

bool replica_may_lack_records(const struct replica *replica, uint64_t *from)
{
    *from = replica->status->epoch_end;
    return !replica->status->has_whole_log;
}
