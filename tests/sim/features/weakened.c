/* SIM_WEAKEN breaks one rule of the product, to show that the models would notice. */
#include "node/broker/send/forwarded.h"
#include "node/broker/state/deletions.h"
#include "tests/sim/features/model.h"
#include "tests/sim/features/wrap.h"

#define ORIGINAL(name) extern __typeof__(name) original_##name __asm__("__real_" #name)

ORIGINAL(forwarded_recall);
ORIGINAL(deletions_cover);
ORIGINAL(deletions_find_unfinished);

static bool holds(const char *rule)
{
    return !bytes_equal(bytes_of(getenv("SIM_WEAKEN")), bytes_of(rule));
}

REPLACE(bool, forwarded_recall, (struct forwarded * forwarded, struct send *send))
{
    return holds("forwarded_once") && original_forwarded_recall(forwarded, send);
}

REPLACE(bool, deletions_cover, (const struct deletions *deletions, const struct record *record))
{
    return holds("deleted_starts_clean") && original_deletions_cover(deletions, record);
}

REPLACE(bool, deletions_find_unfinished,
        (const struct deletions *deletions, enum deleted_kind *kind, struct bytes *name,
         uint8_t room[RETRY_TOPIC_MAX_BYTES]))
{
    return holds("deletion_is_finished") &&
           original_deletions_find_unfinished(deletions, kind, name, room);
}
