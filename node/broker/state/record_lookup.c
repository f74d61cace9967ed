#include "node/broker/state/record_lookup.h"

#include "common/memory.h"
#include "node/broker/state/names.h"
#include "store/trim.h"

struct record_lookup {
    struct store *store;
    const struct metadata *metadata; /* NULL to find deleted messages too. */
    uint64_t offset;
    record_callback found;
    void *arg;
};

bool message_is_deleted(struct store *store, const struct metadata *metadata,
                        const struct record *record)
{
    return store_is_trimmed(store, record) || deletions_cover(metadata->deletions, record);
}

static void resume(void *arg)
{
    struct record_lookup lookup = *(struct record_lookup *)arg;
    free(arg);
    message_look_up(lookup.store, lookup.metadata, lookup.offset, lookup.found, lookup.arg);
}

void record_look_up(struct store *store, uint64_t offset, record_callback found, void *arg)
{
    message_look_up(store, NULL, offset, found, arg);
}

void message_look_up(struct store *store, const struct metadata *metadata, uint64_t offset,
                     record_callback found, void *arg)
{
    struct record record;
    struct slice slice;
    struct read_miss miss;
    enum read_status status = store_read_record(store, offset, 0, &record, &slice, &miss);
    if (status == READ_COLD) {
        struct record_lookup *lookup = NEW(struct record_lookup);
        *lookup = (struct record_lookup){store, metadata, offset, found, arg};
        store_load(store, &miss, resume, lookup);
        return;
    }
    if (status == READ_OK && topic_has_secrets(record.topic)) {
        slice_release(&slice);
        status = READ_GONE;
    }
    if (status == READ_OK && metadata && message_is_deleted(store, metadata, &record)) {
        slice_release(&slice);
        status = READ_GONE;
    }
    struct refusal refusal;
    if (status == READ_DAMAGED)
        refuse(&refusal, REASON_DAMAGED, "%s", miss.why.text);
    else if (status == READ_UNAVAILABLE)
        refuse(&refusal, REASON_ARCHIVE_UNAVAILABLE, "%s", miss.why.text);
    else if (status == READ_GONE)
        refuse(&refusal, REASON_NO_SUCH_RECORD, "no message starts at commitlog offset %llu",
               (unsigned long long)offset);
    found(arg, &record, &slice, status == READ_OK ? NULL : &refusal);
}
