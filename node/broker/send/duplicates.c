/* The saved state is {"version": 1, "messages": binary}, a run of struct memory. */
#include "node/broker/send/duplicates.h"

#include <openssl/evp.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/pack.h"
#include "node/broker/send/batch_copy.h"
#include "node/broker/send/digest_index.h"
#include "node/broker/state/names.h"
#include "store/properties.h"

#define FORMAT_VERSION 1
#define PREFETCHED 16
#define REMEMBERED_A_STEP 8192
#define GATHERED_BYTES 512

/* Big-endian, so that it is saved as it is. */
struct memory {
    uint8_t digest[DIGEST_BYTES];
    uint8_t offset[8];
    uint8_t queue_offset[8];
    uint8_t until_ms[8];
    uint8_t queue_id[4];
    uint8_t store_port[2];
    uint8_t store_ip[16];
    uint8_t store_ipv6;
};

struct remembered {
    struct memory memory; /* First, as the index reads the digest there. */
    TAILQ_ENTRY(remembered) link;
};

/* One that is too long to remember in the step that appends it. Whatever reads the memory must
 * finish it first, or a retry of it would be stored again. */
struct long_batch {
    struct batch_copy copy;
    struct topic topic; /* Only its name and its window. */
    uint8_t topic_name[RETRY_TOPIC_MAX_BYTES];
    int32_t queue_id;
    struct timer *next_step;
};

struct duplicates {
    const struct journal *journal;
    const struct node_settings *settings;
    const struct topics *topics;
    EVP_MD_CTX *hasher;
    struct digest_index by_digest;
    TAILQ_HEAD(remembered_list, remembered) in_log_order;
    /* The first that this node remembered as it appended it, and has not applied yet, or NULL. */
    struct remembered *unapplied;
    struct long_batch long_batch;
};

/* The window's id keeps a topic that was deleted and made again from knowing the old messages. */
static void digest_of(struct duplicates *duplicates, const struct topic *topic,
                      const struct record *record, uint8_t digest[EVP_MAX_MD_SIZE])
{
    uint8_t id[8];
    store_be64(id, (uint64_t)topic->duplicate_window_id);
    const struct bytes parts[] = {topic->name,
                                  {id, sizeof id},
                                  properties_get(record->properties, BYTES("UNIQ_KEY")),
                                  record->body};
    bool first = !duplicates->hasher;
    if (first)
        duplicates->hasher = EVP_MD_CTX_new();
    INVARIANT(EVP_DigestInit_ex(duplicates->hasher, first ? EVP_sha256() : NULL, NULL));
    /* An update costs more than copying a short part does. */
    uint8_t gathered[COUNT_OF(parts) * (sizeof(uint32_t) + GATHERED_BYTES)];
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        store_be32(gathered + size, (uint32_t)parts[i].size);
        size += sizeof(uint32_t);
        if (parts[i].size > GATHERED_BYTES) {
            EVP_DigestUpdate(duplicates->hasher, gathered, size);
            EVP_DigestUpdate(duplicates->hasher, parts[i].data, parts[i].size);
            size = 0;
        } else if (parts[i].size) {
            memcpy(gathered + size, parts[i].data, parts[i].size);
            size += parts[i].size;
        }
    }
    EVP_DigestUpdate(duplicates->hasher, gathered, size);
    INVARIANT(EVP_DigestFinal_ex(duplicates->hasher, digest, NULL));
}

/* A half may never be delivered, so only another half can be its duplicate. */
static void set_half_apart(uint8_t digest[EVP_MAX_MD_SIZE])
{
    digest[0] = (uint8_t)~digest[0];
}

static bool is_recall(const struct record *record)
{
    return bytes_equal(record->topic, BYTES(TIMER_TOPIC)) &&
           properties_get(record->properties, BYTES("TIMER_DEL_UNIQKEY")).data;
}

/* A recall lacks its message's body, so it is remembered by the key alone. The inverted id keeps it
 * apart from every message. */
static void digest_of_recall(struct duplicates *duplicates, const struct topic *topic,
                             const struct record *record, uint8_t digest[EVP_MAX_MD_SIZE])
{
    struct topic apart = {.name = topic->name, .duplicate_window_id = ~topic->duplicate_window_id};
    digest_of(duplicates, &apart, &(struct record){.properties = record->properties}, digest);
}

/* A recalled message is never delivered, so answering a new send with it would lose that one. */
static bool was_recalled(struct duplicates *duplicates, const struct topic *topic,
                         const struct record *record, const struct remembered *known)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    digest_of_recall(duplicates, topic, record, digest);
    const struct remembered *recall = digest_index_find(&duplicates->by_digest, digest);
    return recall && load_be64(recall->memory.offset) > load_be64(known->memory.offset);
}

static void forget(struct duplicates *duplicates, struct remembered *remembered)
{
    if (duplicates->unapplied == remembered)
        duplicates->unapplied = TAILQ_NEXT(remembered, link);
    TAILQ_REMOVE(&duplicates->in_log_order, remembered, link);
    digest_index_remove(&duplicates->by_digest, remembered);
    free(remembered);
}

static bool has_expired(const struct remembered *remembered, int64_t now_ms)
{
    return (int64_t)load_be64(remembered->memory.until_ms) <= now_ms;
}

static void forget_oldest(struct duplicates *duplicates, int64_t now_ms)
{
    size_t limit = (size_t)duplicates->settings->max_remembered_sends;
    struct remembered *oldest = TAILQ_FIRST(&duplicates->in_log_order);
    while (oldest && (duplicates->by_digest.count > limit || has_expired(oldest, now_ms))) {
        struct remembered *next = TAILQ_NEXT(oldest, link);
        forget(duplicates, oldest);
        oldest = next;
    }
}

static void add(struct duplicates *duplicates, const struct memory *memory, int64_t now_ms)
{
    struct remembered *known = digest_index_find(&duplicates->by_digest, memory->digest);
    if (known && !has_expired(known, now_ms))
        return;
    if (known)
        forget(duplicates, known);
    struct remembered *remembered = allocate(sizeof *remembered);
    remembered->memory = *memory;
    digest_index_add(&duplicates->by_digest, remembered);
    TAILQ_INSERT_TAIL(&duplicates->in_log_order, remembered, link);
    forget_oldest(duplicates, now_ms);
}

static struct memory memory_of(struct duplicates *duplicates, const struct topic *topic,
                               int32_t queue_id, const struct record *record)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    struct memory memory = {.store_ipv6 = record->store_host.ipv6};
    (is_recall(record) ? digest_of_recall : digest_of)(duplicates, topic, record, digest);
    if (bytes_equal(record->topic, BYTES(HALF_TOPIC)) ||
        bytes_equal(record->topic, BYTES(GIVEN_UP_TOPIC)))
        set_half_apart(digest);
    memcpy(memory.digest, digest, DIGEST_BYTES);
    store_be64(memory.offset, record->offset);
    store_be64(memory.queue_offset, record->queue_offset);
    store_be64(memory.until_ms, (uint64_t)(record->store_ms + topic->duplicate_window_ms));
    store_be32(memory.queue_id, (uint32_t)queue_id);
    store_be16(memory.store_port, record->store_host.port);
    memcpy(memory.store_ip, record->store_host.ip, sizeof memory.store_ip);
    return memory;
}

/* A second half is stored only once the first is decided, and so takes its place. So does a later
 * recall, and a message that follows its recall. */
static void remember(struct duplicates *duplicates, const struct topic *topic,
                     const struct memory *memory, const struct record *record)
{
    struct remembered *known = digest_index_find(&duplicates->by_digest, memory->digest);
    if (known && load_be64(known->memory.offset) < record->offset &&
        (bytes_equal(record->topic, BYTES(HALF_TOPIC)) || is_recall(record) ||
         was_recalled(duplicates, topic, record, known)))
        forget(duplicates, known);
    add(duplicates, memory, record->store_ms);
}

/* At the limit each new message pushes out the oldest. Returns the next oldest. */
static const struct remembered *prefetch_forgetting(const struct duplicates *duplicates,
                                                    const struct remembered *oldest)
{
    if (!oldest || duplicates->by_digest.count < (size_t)duplicates->settings->max_remembered_sends)
        return NULL;
    digest_index_prefetch(&duplicates->by_digest, oldest->memory.digest);
    const struct remembered *next = TAILQ_NEXT(oldest, link);
    if (next) {
        __builtin_prefetch(next);
        __builtin_prefetch(&next->link);
    }
    return next;
}

/* Takes up to PREFETCHED records. */
static void remember_appended(struct duplicates *duplicates, const struct topic *topic,
                              int32_t queue_id, const struct record *records, size_t count)
{
    struct memory memories[PREFETCHED];
    const struct remembered *oldest = TAILQ_FIRST(&duplicates->in_log_order);
    for (size_t i = 0; i < count; i++) {
        memories[i] = memory_of(duplicates, topic, queue_id, &records[i]);
        digest_index_prefetch(&duplicates->by_digest, memories[i].digest);
        oldest = prefetch_forgetting(duplicates, oldest);
    }
    for (size_t i = 0; i < count; i++) {
        remember(duplicates, topic, &memories[i], &records[i]);
        struct remembered *newest = TAILQ_LAST(&duplicates->in_log_order, remembered_list);
        if (!duplicates->unapplied && newest &&
            load_be64(newest->memory.offset) == records[i].offset)
            duplicates->unapplied = newest;
    }
}

/* Returns whether nothing is left of it. */
static bool remember_long_batch(struct duplicates *duplicates, size_t at_most)
{
    struct long_batch *batch = &duplicates->long_batch;
    struct record records[PREFETCHED];
    for (size_t done = 0; done < at_most; done += PREFETCHED) {
        size_t count = batch_copy_take(&batch->copy, records, PREFETCHED);
        if (count == 0) {
            batch_copy_clear(&batch->copy);
            return true;
        }
        remember_appended(duplicates, &batch->topic, batch->queue_id, records, count);
    }
    return false;
}

static void go_on_with_long_batch(void *arg)
{
    struct duplicates *duplicates = arg;
    if (!remember_long_batch(duplicates, REMEMBERED_A_STEP))
        timer_once(duplicates->long_batch.next_step, 0);
}

static void finish_long_batch(struct duplicates *duplicates)
{
    if (duplicates->long_batch.copy.messages.size)
        remember_long_batch(duplicates, SIZE_MAX);
}

static void begin_long_batch(struct long_batch *batch, const struct topic *topic,
                             const struct send *send)
{
    INVARIANT(topic->name.size <= sizeof batch->topic_name);
    memcpy(batch->topic_name, topic->name.data, topic->name.size);
    batch->topic = (struct topic){.name = {batch->topic_name, topic->name.size},
                                  .duplicate_window_ms = topic->duplicate_window_ms,
                                  .duplicate_window_id = topic->duplicate_window_id};
    batch->queue_id = send->queue_id;
    batch_copy_fill(&batch->copy, send);
    timer_once(batch->next_step, 0);
}

void duplicates_remember(struct duplicates *duplicates, const struct topic *topic,
                         const struct send *send)
{
    finish_long_batch(duplicates);
    if (send->count > REMEMBERED_A_STEP) {
        begin_long_batch(&duplicates->long_batch, topic, send);
        return;
    }
    for (size_t first = 0; first < send->count; first += PREFETCHED)
        remember_appended(duplicates, topic, send->queue_id, &send->records[first],
                          MIN_OF(send->count - first, PREFETCHED));
}

bool duplicates_recall(struct duplicates *duplicates, const struct topic *topic, struct send *send)
{
    finish_long_batch(duplicates);
    int64_t now_ms = wall_ms();
    int32_t queue_id = 0;
    for (size_t i = 0; i < send->count; i++) {
        struct record *record = &send->records[i];
        uint8_t digest[EVP_MAX_MD_SIZE];
        digest_of(duplicates, topic, record, digest);
        if (send->traits & SEND_TRANSACTION)
            set_half_apart(digest);
        const struct remembered *known = digest_index_find(&duplicates->by_digest, digest);
        if (!known || has_expired(known, now_ms) || was_recalled(duplicates, topic, record, known))
            return false;
        const struct memory *memory = &known->memory;
        record->offset = load_be64(memory->offset);
        record->queue_offset = load_be64(memory->queue_offset);
        record->store_host =
            (struct host){.ipv6 = memory->store_ipv6, .port = load_be16(memory->store_port)};
        memcpy(record->store_host.ip, memory->store_ip, sizeof memory->store_ip);
        if (i == 0)
            queue_id = (int32_t)load_be32(memory->queue_id);
    }
    send->queue_id = queue_id;
    return true;
}

/* Spares the master a second digest of each message. */
static bool was_remembered_on_append(struct duplicates *duplicates, const struct record *record)
{
    uint64_t offset;
    while (duplicates->unapplied &&
           (offset = load_be64(duplicates->unapplied->memory.offset)) <= record->offset) {
        duplicates->unapplied = TAILQ_NEXT(duplicates->unapplied, link);
        if (offset == record->offset)
            return true;
    }
    return batch_copy_covers(&duplicates->long_batch.copy, record->offset);
}

static void apply(void *module, const struct record *record)
{
    struct duplicates *duplicates = module;
    const struct topics *topics = duplicates->topics;
    if (was_remembered_on_append(duplicates, record) || !topics_may_drop_duplicates(topics))
        return;
    struct bytes name = record->topic;
    int64_t queue_id = record->queue_id;
    if (topic_is_system(name)) {
        name = properties_get(record->properties, BYTES("REAL_TOPIC"));
        queue_id = properties_get_int(record->properties, BYTES("REAL_QID"), 0);
    }
    const struct topic *topic = name.size ? topics_find_applied(topics, name) : NULL;
    if (!topic || !topic->duplicate_window_ms)
        return;
    struct memory memory = memory_of(duplicates, topic, (int32_t)queue_id, record);
    remember(duplicates, topic, &memory, record);
}

static void forget_from(struct duplicates *duplicates, uint64_t offset)
{
    struct remembered *newest = TAILQ_LAST(&duplicates->in_log_order, remembered_list);
    while (newest && load_be64(newest->memory.offset) >= offset) {
        struct remembered *before = TAILQ_PREV(newest, remembered_list, link);
        forget(duplicates, newest);
        newest = before;
    }
}

static void save(void *module, struct buffer *out)
{
    struct duplicates *duplicates = module;
    uint64_t applied = store_ends(duplicates->journal->store).applied;
    struct buffer messages = {0};
    struct remembered *remembered = NULL;
    finish_long_batch(duplicates);
    forget_oldest(duplicates, wall_ms());
    TAILQ_FOREACH (remembered, &duplicates->in_log_order, link)
        if (load_be64(remembered->memory.offset) < applied)
            buffer_add(&messages, (struct bytes){remembered->memory.digest, sizeof(struct memory)});
    pack_map(out, 2);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_binary_field(out, "messages", buffer_bytes(&messages));
    buffer_free(&messages);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct duplicates *duplicates = module;
    batch_copy_clear(&duplicates->long_batch.copy);
    forget_from(duplicates, 0);
    msgpack_unpacked unpacked;
    if (saved.size == 0)
        return true;
    if (!unpack_format(saved, FORMAT_VERSION, &unpacked, err))
        return error_context(err, "the saved duplicate window");
    struct bytes rest = packed_bytes_field(&unpacked.data, "messages");
    for (struct memory memory; rest.size >= sizeof memory;
         rest = bytes_after(rest, sizeof memory)) {
        memcpy(&memory, rest.data, sizeof memory);
        add(duplicates, &memory, 0);
    }
    msgpack_unpacked_destroy(&unpacked);
    return true;
}

static void step_down(void *arg)
{
    struct duplicates *duplicates = arg;
    finish_long_batch(duplicates);
    forget_from(duplicates, store_ends(duplicates->journal->store).applied);
    duplicates->unapplied = NULL;
}

static const struct leader_calls leader_calls = {.step_down = step_down};
static const struct store_part part = {
    .name = "duplicates", .apply = apply, .save = save, .load = load};

struct duplicates *duplicates_new(const struct journal *journal,
                                  const struct node_settings *settings, const struct topics *topics)
{
    struct duplicates *duplicates = NEW(struct duplicates);
    *duplicates = (struct duplicates){journal, settings, topics};
    digest_index_init(&duplicates->by_digest, (size_t)settings->max_remembered_sends);
    TAILQ_INIT(&duplicates->in_log_order);
    duplicates->long_batch.next_step = timer_new(journal->loop, go_on_with_long_batch, duplicates);
    store_add_part(journal->store, &part, duplicates);
    leader_watch_add(journal->leader_watch, &leader_calls, duplicates);
    return duplicates;
}

void duplicates_free(struct duplicates *duplicates)
{
    forget_from(duplicates, 0);
    timer_free(duplicates->long_batch.next_step);
    batch_copy_clear(&duplicates->long_batch.copy);
    digest_index_free(&duplicates->by_digest);
    EVP_MD_CTX_free(duplicates->hasher);
    free(duplicates);
}
