#include "ha/continuity.h"

#include "ha/driver.h"

enum continuity replica_continuity(const struct replica *replica, uint64_t since, uint64_t *from)
{
    const struct epoch_table *table = &replica->epochs;
    for (size_t i = epoch_table_count_below(table, since); i < table->count; i++) {
        if (table->epochs[i].lossy) {
            *from = table->epochs[i].offset;
            return LOG_GIVEN_UP;
        }
    }
    *from = replica->status->epoch_end;
    if (replica->status->has_whole_log)
        return LOG_WHOLE;
    if (replica->status->lost_tail)
        return LOG_GIVEN_UP;
    return LOG_UNPROVEN;
}
