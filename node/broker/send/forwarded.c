/* A note's body is {"version": 1, "relay", "number", "lowest", "queue", "sizes": four bytes for
 * each message before it, "answer": a send_token_kind, "value"}. The saved state is
 * {"version": 1, "notes": [offset, queue offset, port, IP, body, ...]}. */
#include "node/broker/send/forwarded.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/pack.h"
#include "common/table.h"
#include "store/replicate.h"

#define FORMAT_VERSION 1
#define SINCE_FORMAT 2
#define NOTE_TOPIC "rmq_sys_gantry_forwarded"
#define SAVED_ITEMS 5
/* Each start of a node is a new relay, and only the newest few can have a send under way. */
#define RELAYS_MAX 32
/* Twice what a relay lets wait at once. */
#define NOTES_A_RELAY 131072
#define IPV6_EXTRA_BYTES 12

/* What the log adds to a note's body. */
struct place {
    uint64_t offset;            /* Of the note, which is the end of its messages. */
    uint64_t last_queue_offset; /* Of the last of them. */
    struct host store_host;
};

struct note {
    uint64_t number;
    struct place place;
    TAILQ_ENTRY(note) link;
    size_t size;
    uint8_t body[];
};

struct relay_notes {
    uint64_t id;
    uint64_t lowest;
    struct table by_number;
    TAILQ_HEAD(note_list, note) in_log_order;
    TAILQ_ENTRY(relay_notes) link;
};

struct forwarded {
    const struct journal *journal;
    TAILQ_HEAD(, relay_notes) relays; /* The longest unused first. */
    size_t relay_count;
    uint64_t last_queue_offset; /* Of the record applied last. */
    struct buffer body;
    struct buffer batch;
};

static struct bytes key_of(const uint64_t *number)
{
    return (struct bytes){(const uint8_t *)number, sizeof *number};
}

static struct relay_notes *find_relay(const struct forwarded *forwarded, uint64_t id)
{
    struct relay_notes *relay = NULL;
    TAILQ_FOREACH (relay, &forwarded->relays, link)
        if (relay->id == id)
            break;
    return relay;
}

static void forget(struct relay_notes *relay, struct note *note)
{
    TAILQ_REMOVE(&relay->in_log_order, note, link);
    table_remove(&relay->by_number, key_of(&note->number));
    free(note);
}

static void keep_newest_relays(struct forwarded *forwarded, size_t count)
{
    struct relay_notes *next = NULL;
    for (struct relay_notes *relay = TAILQ_FIRST(&forwarded->relays);
         forwarded->relay_count > count; relay = next, forwarded->relay_count--) {
        next = TAILQ_NEXT(relay, link);
        TAILQ_REMOVE(&forwarded->relays, relay, link);
        table_clear(&relay->by_number, free);
        free(relay);
    }
}

static struct relay_notes *use_relay(struct forwarded *forwarded, uint64_t id)
{
    struct relay_notes *relay = find_relay(forwarded, id);
    if (relay) {
        TAILQ_REMOVE(&forwarded->relays, relay, link);
    } else {
        keep_newest_relays(forwarded, RELAYS_MAX - 1);
        relay = NEW(struct relay_notes);
        relay->id = id;
        TAILQ_INIT(&relay->in_log_order);
        forwarded->relay_count++;
    }
    TAILQ_INSERT_TAIL(&forwarded->relays, relay, link);
    return relay;
}

/* A master meets each note twice: as it appends it, and as it applies it. */
static void remember(struct forwarded *forwarded, struct forward_id id, struct place place,
                     struct bytes body)
{
    struct relay_notes *relay = use_relay(forwarded, id.relay);
    relay->lowest = MAX_OF(relay->lowest, id.lowest);
    struct note *next = NULL;
    for (struct note *oldest = TAILQ_FIRST(&relay->in_log_order);
         oldest && (oldest->number < relay->lowest || relay->by_number.count >= NOTES_A_RELAY);
         oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        forget(relay, oldest);
    }
    if (id.number < relay->lowest || table_get(&relay->by_number, key_of(&id.number)))
        return;
    struct note *note = allocate(sizeof *note + body.size);
    *note = (struct note){.number = id.number, .place = place, .size = body.size};
    memcpy(note->body, body.data, body.size);
    table_put(&relay->by_number, key_of(&note->number), note);
    TAILQ_INSERT_TAIL(&relay->in_log_order, note, link);
}

static bool read_note(struct forwarded *forwarded, struct place place, struct bytes body,
                      struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_format(body, FORMAT_VERSION, &map, err))
        return false;
    struct forward_id id = {(uint64_t)packed_int_field(&map.data, "relay", 0),
                            (uint64_t)packed_int_field(&map.data, "number", 0),
                            (uint64_t)packed_int_field(&map.data, "lowest", 0)};
    msgpack_unpacked_destroy(&map);
    remember(forwarded, id, place, body);
    return true;
}

static void write_note(struct send *send, struct buffer *out)
{
    struct buffer sizes = {0};
    for (size_t i = 0; i < send->count; i++) {
        uint8_t size[4];
        send->records[i].store_host = (struct host){0};
        store_be32(size, (uint32_t)record_encoded_size(&send->records[i]));
        buffer_add(&sizes, (struct bytes){size, sizeof size});
    }
    enum send_token_kind answer = send->token_kind;
    pack_map(out, answer ? 8 : 6);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_int_field(out, "relay", (int64_t)send->forward_id.relay);
    pack_int_field(out, "number", (int64_t)send->forward_id.number);
    pack_int_field(out, "lowest", (int64_t)send->forward_id.lowest);
    pack_int_field(out, "queue", send->queue_id);
    pack_binary_field(out, "sizes", buffer_bytes(&sizes));
    if (answer) {
        pack_int_field(out, "answer", (int64_t)answer);
        pack_binary_field(out, "value", send->token);
    }
    buffer_free(&sizes);
}

static bool restore_answer(const struct note *note, const msgpack_object *map, struct send *send)
{
    struct bytes sizes = packed_bytes_field(map, "sizes");
    uint64_t answer = (uint64_t)packed_int_field(map, "answer", 0);
    if (sizes.size != 4 * send->count || answer >= TOKEN_KIND_COUNT)
        return false;
    struct place place = note->place;
    for (size_t i = send->count; i-- > 0;) {
        place.offset -=
            load_be32(sizes.data + 4 * i) + (place.store_host.ipv6 ? IPV6_EXTRA_BYTES : 0);
        send->records[i].offset = place.offset;
        send->records[i].queue_offset = place.last_queue_offset--;
        send->records[i].store_host = place.store_host;
    }
    send->queue_id = (int32_t)packed_int_field(map, "queue", 0);
    send->token_kind = (enum send_token_kind)answer;
    send->token = packed_bytes_field(map, "value");
    return true;
}

bool forwarded_recall(struct forwarded *forwarded, struct send *send)
{
    if (!send->forward_id.relay)
        return false;
    const struct relay_notes *relay = find_relay(forwarded, send->forward_id.relay);
    const struct note *note =
        relay ? table_get(&relay->by_number, key_of(&send->forward_id.number)) : NULL;
    msgpack_unpacked map;
    struct error err;
    if (!note || !unpack((struct bytes){note->body, note->size}, &map, &err))
        return false;
    bool known = restore_answer(note, &map.data, send);
    msgpack_unpacked_destroy(&map);
    return known;
}

bool forwarded_append(struct forwarded *forwarded, struct send *send, struct refusal *refusal)
{
    const struct journal *journal = forwarded->journal;
    if (!send->forward_id.relay || store_format(journal->store) < SINCE_FORMAT)
        return journal_append(journal, send->records, send->count, refusal);
    /* A copy that lingered on a broken connection may come after its note has been forgotten. */
    const struct relay_notes *relay = find_relay(forwarded, send->forward_id.relay);
    if (relay && send->forward_id.number < relay->lowest)
        return refuse(refusal, REASON_IN_DOUBT,
                      "the node that forwarded this send has already answered it");

    forwarded->body.size = 0;
    write_note(send, &forwarded->body);
    size_t size = send->count * sizeof(struct record);
    struct record *records = (void *)buffer_reserve(&forwarded->batch, size + sizeof *records);
    struct record *note = &records[send->count];
    memcpy(records, send->records, size);
    *note = (struct record){
        .topic = BYTES(NOTE_TOPIC), .body = buffer_bytes(&forwarded->body), .born_ms = wall_ms()};
    if (!journal_append(journal, records, send->count + 1, refusal))
        return false;
    memcpy(send->records, records, size);
    remember(forwarded, send->forward_id,
             (struct place){note->offset, note[-1].queue_offset, note->store_host}, note->body);
    return true;
}

bool forwarded_append_marker(struct forwarded *forwarded, struct refusal *refusal)
{
    return journal_append_own(forwarded->journal, BYTES("rmq_sys_gantry_duplicates"), NO_BYTES,
                              refusal);
}

static void apply(void *module, const struct record *record)
{
    struct forwarded *forwarded = module;
    struct error err;
    if (!bytes_equal(record->topic, BYTES(NOTE_TOPIC))) {
        forwarded->last_queue_offset = record->queue_offset;
        return;
    }
    struct place place = {record->offset, forwarded->last_queue_offset, record->store_host};
    if (!read_note(forwarded, place, record->body, &err))
        store_reject_record(forwarded->journal->store, record, &err);
}

static void save(void *module, struct buffer *out)
{
    const struct forwarded *forwarded = module;
    uint64_t applied = store_state_end(forwarded->journal->store);
    struct buffer notes = {0};
    size_t count = 0;
    const struct relay_notes *relay = NULL;
    const struct note *note = NULL;
    TAILQ_FOREACH (relay, &forwarded->relays, link) {
        TAILQ_FOREACH (note, &relay->in_log_order, link) {
            const struct host *host = &note->place.store_host;
            if (note->place.offset >= applied)
                continue;
            pack_int(&notes, (int64_t)note->place.offset);
            pack_int(&notes, (int64_t)note->place.last_queue_offset);
            pack_int(&notes, host->port);
            pack_binary(&notes, (struct bytes){host->ip, host->ipv6 ? 16 : 4});
            pack_binary(&notes, (struct bytes){note->body, note->size});
            count++;
        }
    }
    pack_map(out, 2);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_text(out, BYTES("notes"));
    pack_array(out, count * SAVED_ITEMS);
    buffer_add(out, buffer_bytes(&notes));
    buffer_free(&notes);
}

static bool load_note(struct forwarded *forwarded, const msgpack_object *notes, size_t at,
                      struct error *err)
{
    struct bytes ip = packed_bytes(packed_item(notes, at + 3));
    if (ip.size != 4 && ip.size != 16)
        return error_set(err, "an address has %zu bytes", ip.size);
    struct place place = {
        (uint64_t)packed_int(packed_item(notes, at), 0),
        (uint64_t)packed_int(packed_item(notes, at + 1), 0),
        {.ipv6 = ip.size == 16, .port = (uint16_t)packed_int(packed_item(notes, at + 2), 0)}};
    memcpy(place.store_host.ip, ip.data, ip.size);
    return read_note(forwarded, place, packed_bytes(packed_item(notes, at + 4)), err);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct forwarded *forwarded = module;
    msgpack_unpacked map;
    keep_newest_relays(forwarded, 0);
    if (saved.size == 0)
        return true;
    if (!unpack_format(saved, FORMAT_VERSION, &map, err))
        return false;
    const msgpack_object *notes = packed_field(&map.data, "notes");
    bool ok = true;
    for (size_t at = 0; ok && at + SAVED_ITEMS <= packed_count(notes); at += SAVED_ITEMS)
        ok = load_note(forwarded, notes, at, err);
    msgpack_unpacked_destroy(&map);
    return ok;
}

static void step_down(void *arg)
{
    struct forwarded *forwarded = arg;
    uint64_t applied = store_state_end(forwarded->journal->store);
    struct relay_notes *relay = NULL;
    TAILQ_FOREACH (relay, &forwarded->relays, link) {
        struct note *before = NULL;
        for (struct note *newest = TAILQ_LAST(&relay->in_log_order, note_list);
             newest && newest->place.offset >= applied; newest = before) {
            before = TAILQ_PREV(newest, note_list, link);
            forget(relay, newest);
        }
    }
}

static const struct leader_calls leader_calls = {.step_down = step_down};
static const struct store_part part = {
    .name = "forwarded", .apply = apply, .save = save, .load = load};

struct forwarded *forwarded_new(const struct journal *journal)
{
    struct forwarded *forwarded = NEW(struct forwarded);
    forwarded->journal = journal;
    TAILQ_INIT(&forwarded->relays);
    store_add_part(journal->store, &part, forwarded);
    leader_watch_add(journal->leader_watch, &leader_calls, forwarded);
    return forwarded;
}

void forwarded_free(struct forwarded *forwarded)
{
    keep_newest_relays(forwarded, 0);
    buffer_free(&forwarded->body);
    buffer_free(&forwarded->batch);
    free(forwarded);
}
