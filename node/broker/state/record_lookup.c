#include "node/broker/state/record_lookup.h"

#include "common/memory.h"
#include "node/broker/state/names.h"
#include "store/properties.h"
#include "store/trim.h"

/* A producer that sends again, and a repeated delivery, make a few with one id. */
#define DELIVERIES_MAX 32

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

/* A delayed or half message, while the copy that reached its queue is being looked for. */
struct parked_lookup {
    struct record_lookup lookup;
    struct record record;
    struct slice slice;
};

static void refuse_as_gone(struct refusal *refusal, uint64_t offset)
{
    refuse(refusal, REASON_NO_SUCH_RECORD, "no message starts at commitlog offset %llu",
           (unsigned long long)offset);
}

/* Whether it is parked for a queue whose floor has risen since. */
static bool may_be_purged(struct store *store, const struct record *record)
{
    if (!topic_is_closed(record->topic) ||
        properties_get(record->properties, BYTES("UNIQ_KEY")).size == 0)
        return false;
    struct record earliest_delivery = {
        .topic = properties_get(record->properties, BYTES("REAL_TOPIC")),
        .queue_id = (int32_t)properties_get_int(record->properties, BYTES("REAL_QID"), 0),
        .offset = record->offset};
    return earliest_delivery.topic.size > 0 && store_is_trimmed(store, &earliest_delivery);
}

static bool was_purged(const struct parked_lookup *parked, struct key_matches *matches)
{
    struct store *store = parked->lookup.store;
    bool is_trimmed = false, is_served = false;
    for (size_t i = 0; i < matches->count; i++) {
        struct record delivery;
        struct error err;
        INVARIANT(record_decode(matches->records[i].bytes, &delivery, &err));
        if (delivery.offset > parked->record.offset)
            *(store_is_trimmed(store, &delivery) ? &is_trimmed : &is_served) = true;
        slice_release(&matches->records[i]);
    }
    /* One that has left the log waits no longer, and a purge takes its delivery's object away. */
    return !is_served && (is_trimmed || parked->record.offset < store_ends(store).first);
}

static void deliveries_found(void *arg, struct key_matches *matches, const struct error *err)
{
    struct parked_lookup *parked = arg;
    struct refusal refusal;
    bool is_refused = err || was_purged(parked, matches);
    if (err)
        refuse(&refusal, REASON_ARCHIVE_UNAVAILABLE, "%s", err->text);
    else if (is_refused)
        refuse_as_gone(&refusal, parked->lookup.offset);
    if (is_refused)
        slice_release(&parked->slice);
    parked->lookup.found(parked->lookup.arg, &parked->record, &parked->slice,
                         is_refused ? &refusal : NULL);
    free(parked);
}

static void find_deliveries(struct record_lookup lookup, const struct record *record,
                            struct slice slice)
{
    struct parked_lookup *parked = NEW(struct parked_lookup);
    *parked = (struct parked_lookup){lookup, *record, slice};
    struct key_query query = {.topic = properties_get(record->properties, BYTES("REAL_TOPIC")),
                              .key = properties_get(record->properties, BYTES("UNIQ_KEY")),
                              .begin_ms = record->store_ms,
                              .end_ms = INT64_MAX,
                              .max_records = DELIVERIES_MAX,
                              .max_bytes = SIZE_MAX};
    store_find_key(lookup.store, &query, deliveries_found, parked);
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
    if (status == READ_OK && metadata && may_be_purged(store, &record)) {
        find_deliveries((struct record_lookup){store, metadata, offset, found, arg}, &record,
                        slice);
        return;
    }
    struct refusal refusal;
    if (status == READ_DAMAGED)
        refuse(&refusal, REASON_DAMAGED, "%s", miss.why.text);
    else if (status == READ_UNAVAILABLE)
        refuse(&refusal, REASON_ARCHIVE_UNAVAILABLE, "%s", miss.why.text);
    else if (status == READ_GONE)
        refuse_as_gone(&refusal, offset);
    found(arg, &record, &slice, status == READ_OK ? NULL : &refusal);
}
