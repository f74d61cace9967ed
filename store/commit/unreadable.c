/* What happens when a part cannot read one of our own records. */
#include <inttypes.h>

#include "common/log.h"
#include "store/commit/apply.h"
#include "store/commit/committer.h"

bool record_is_forged(const struct record *record)
{
    const struct host *born = &record->born_host;
    const struct host *stored = &record->store_host;
    return bytes_start_with(record->topic, BYTES("rmq_sys_gantry_")) && born->port != 0 &&
           (born->port != stored->port || born->ipv6 != stored->ipv6 ||
            memcmp(born->ip, stored->ip, born->ipv6 ? 16 : 4) != 0);
}

void store_reject_record(struct store *store, const struct record *record, const struct error *why)
{
    if (record->offset < (uint64_t)store->settings->skip_unreadable_before) {
        log_warn("skipping the %.*s record at offset %" PRIu64
                 ", as skipUnreadableRecordsBefore allows: %s",
                 BYTES_ARG(record->topic), record->offset, why->text);
        return;
    }
    if (store->rejection.text[0])
        return;
    error_set(&store->rejection, "cannot read the %.*s record at offset %" PRIu64 ": %s",
              BYTES_ARG(record->topic), record->offset, why->text);
    error_hint(&store->rejection,
               "run the release that wrote it, or give its change up by starting every node of "
               "the group with skipUnreadableRecordsBefore=%" PRIu64,
               record->offset + 1);
    if (store->phase == STORE_SERVING)
        committer_fail(store, &store->rejection);
}

bool all_records_were_read(const struct store *store, struct error *err)
{
    if (!store->rejection.text[0])
        return true;
    *err = store->rejection;
    return false;
}
