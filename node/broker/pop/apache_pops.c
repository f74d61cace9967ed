#include "node/broker/pop/apache_pops.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/properties.h"

#define REVIVE_PREFIX "rmq_sys_REVIVE_LOG_"
#define REVIVE_GROUP BYTES("CID_RMQ_SYS_REVIVE_GROUP")
/* Apache's default reviveQueueNum is 8. */
#define REVIVE_QUEUES_MAX 64
#define RECORDS_A_STEP 64
#define POPPED_MAX 32
#define BUSY_MS 1
#define IDLE_MS 500
/* A pop's acknowledgements come a second after its note. */
#define ACK_WAIT_MS 3000

struct apache_pops {
    const struct journal *journal;
    const struct metadata *metadata;
    struct progress *progress;
    struct inflight *inflight;
    struct retries *retries;
    struct task look_again;
    struct timer *timer;
    char *revive_topic;
    bool has_searched;
    struct table retry_queues; /* The positions in POP retry topics that may have messages left. */
    size_t budget;
    bool is_cold;
    struct read_miss miss;
};

static struct store *store_of(const struct apache_pops *pops)
{
    return pops->journal->store;
}

/* The topic that "%RETRY%group_topic" or "%RETRY%group+topic" serves, or else NO_BYTES. */
static struct bytes retried_topic(struct position position)
{
    if (!bytes_start_with(position.topic, BYTES(RETRY_PREFIX)))
        return NO_BYTES;
    struct bytes rest = bytes_after(position.topic, sizeof RETRY_PREFIX - 1);
    size_t at = position.group.size;
    bool matches = rest.size > at + 1 && bytes_start_with(rest, position.group) &&
                   (rest.data[at] == '_' || rest.data[at] == '+');
    return matches ? bytes_after(rest, at + 1) : NO_BYTES;
}

/* Hands each record from *next on to take, which returns false to have it again later. */
static void walk(struct apache_pops *pops, struct position position, uint64_t *next,
                 bool (*take)(struct apache_pops *, struct position, const struct record *))
{
    struct queue *queue = store_find_queue(store_of(pops), position.topic, position.queue_id);
    for (*next = MAX_OF(*next, queue_min_offset(queue));
         *next < queue_max_offset(queue) && pops->budget > 0 && !pops->is_cold; ++*next) {
        struct record record;
        struct slice slice;
        pops->budget--;
        enum read_status status =
            store_read_at(store_of(pops), queue, *next, &record, &slice, &pops->miss);
        pops->is_cold = status == READ_COLD;
        if (status == READ_GONE)
            continue;
        if (status != READ_OK)
            return;
        bool is_taken = take(pops, position, &record);
        slice_release(&slice);
        if (!is_taken)
            return;
    }
}

static bool copy_retry(struct apache_pops *pops, struct position position,
                       const struct record *record)
{
    struct record failed = *record;
    struct refusal refusal;
    failed.topic = retried_topic(position);
    failed.reconsume_times--; /* Apache has counted this retry already. */
    return !topics_find(pops->metadata->topics, failed.topic) ||
           deletions_cover(pops->metadata->deletions, &failed) ||
           retries_deliver_now(pops->retries, position.group, &failed, &refusal);
}

static void drain_retry_queue(struct apache_pops *pops, struct bytes key)
{
    struct position position = position_of_key(key);
    int64_t committed = offsets_get(pops->metadata->offsets, position);
    uint64_t next = (uint64_t)committed;
    if (committed != NO_OFFSET) {
        walk(pops, position, &next, copy_retry);
        offsets_commit(pops->metadata->offsets, position, (int64_t)next);
    }
    if (next >=
        queue_max_offset(store_find_queue(store_of(pops), position.topic, position.queue_id)))
        table_remove(&pops->retry_queues, key);
}

static struct position position_in(const struct json *note)
{
    return (struct position){json_text_field(note, "t"), json_text_field(note, "c"),
                             (int32_t)json_int_field(note, "q", 0)};
}

static void reopen(struct apache_pops *pops, struct position position, int64_t offset,
                   int64_t pop_ms)
{
    struct offsets *offsets = pops->metadata->offsets;
    int64_t cursor = inflight_cursor(pops->inflight, position);
    if (offset < 0 || offset >= cursor)
        return;
    if (retried_topic(position).size) {
        struct position_key room;
        table_put(&pops->retry_queues, position_key(position, &room), pops);
    } else if (!inflight_find(pops->inflight, position, (uint64_t)offset)) {
        inflight_move_cursor(pops->inflight, position, (uint64_t)cursor);
        inflight_put(pops->inflight, position, (uint64_t)offset,
                     (struct inflight_message){.pop_ms = pop_ms,
                                               .visible_ms = wall_ms() + ACK_WAIT_MS,
                                               .first_pop_ms = pop_ms,
                                               .deliveries = 1});
    }
    if (offset < offsets_get(offsets, position))
        offsets_commit(offsets, position, offset);
}

static void take_pop(struct apache_pops *pops, const struct json *note)
{
    struct position position = position_in(note);
    int64_t start = json_int_field(note, "so", -1);
    int64_t count = MIN_OF(json_int_field(note, "n", 0), POPPED_MAX);
    uint64_t acknowledged = (uint64_t)json_int_field(note, "bm", 0);
    int64_t steps[POPPED_MAX];
    size_t listed = 0;
    if (start < 0 || start > INT64_MAX - INT32_MAX)
        return;
    JSON_FOREACH (step, json_field(note, "d"))
        if (listed < POPPED_MAX)
            steps[listed++] = (int32_t)json_int(step, 0);
    for (int64_t i = 0; i < count; i++)
        if (!(acknowledged >> i & 1))
            reopen(pops, position, start + ((size_t)i < listed ? steps[i] : i),
                   json_int_field(note, "pt", 0));
}

static void take_ack(struct apache_pops *pops, const struct json *note, const struct json *number)
{
    struct position position = position_in(note);
    uint64_t offset = (uint64_t)json_int(number, -1);
    const struct inflight_message *popped = inflight_find(pops->inflight, position, offset);
    if (popped && popped->pop_ms == json_int_field(note, "pt", 0))
        inflight_remove(pops->inflight, position, offset);
}

static bool take_note(struct apache_pops *pops, struct position position,
                      const struct record *record)
{
    struct error err;
    const struct json *note = json_parse(record->body, &err);
    if (!note) {
        log_warn("passing over offset %llu of Apache's revive queue %d: %s",
                 (unsigned long long)record->queue_offset, position.queue_id, err.text);
        return true;
    }
    struct bytes tag = properties_get(record->properties, BYTES("TAGS"));
    if (bytes_equal(tag, BYTES("ck")))
        take_pop(pops, note);
    else if (bytes_equal(tag, BYTES("ack")))
        take_ack(pops, note, json_field(note, "ao"));
    else if (bytes_equal(tag, BYTES("bAck")))
        JSON_FOREACH (number, json_field(note, "aol"))
            take_ack(pops, note, number);
    json_free(note);
    return true;
}

/* Here Apache commits the last record that it has dealt with, and not the next. */
static void read_revive_queue(struct apache_pops *pops, int32_t queue_id)
{
    struct position position = {bytes_of(pops->revive_topic), REVIVE_GROUP, queue_id};
    uint64_t first = (uint64_t)(offsets_get(pops->metadata->offsets, position) + 1);
    uint64_t next = first;
    struct refusal refusal;
    walk(pops, position, &next, take_note);
    if (next == first)
        return;
    if (progress_flush(pops->progress, &refusal))
        offsets_commit(pops->metadata->offsets, position, (int64_t)next - 1);
    pops->look_again.run(pops->look_again.arg);
}

static void find_retry_queues(struct apache_pops *pops)
{
    const struct sorted_view *view =
        replicated_map_view(offsets_replicated_map(pops->metadata->offsets));
    struct sorted_cursor cursor = sorted_seek(view, BYTES(RETRY_PREFIX));
    for (const struct sorted_entry *entry;
         (entry = sorted_next(view, &cursor)) &&
         bytes_start_with(sorted_key(entry), BYTES(RETRY_PREFIX));)
        if (retried_topic(position_of_key(sorted_key(entry))).size)
            table_put(&pops->retry_queues, sorted_key(entry), pops);
    pops->has_searched = true;
}

static void step(void *arg)
{
    struct apache_pops *pops = arg;
    struct refusal refusal;
    pops->budget = RECORDS_A_STEP;
    pops->is_cold = false;
    if (journal_admits(pops->journal, &refusal)) {
        for (int32_t id = 0; id < REVIVE_QUEUES_MAX && !pops->is_cold; id++) {
            if (!queue_max_offset(
                    store_find_queue(store_of(pops), bytes_of(pops->revive_topic), id)))
                continue;
            if (!pops->has_searched)
                find_retry_queues(pops);
            read_revive_queue(pops, id);
        }
        TABLE_FOREACH (at, &pops->retry_queues)
            if (pops->budget > 0 && !pops->is_cold)
                drain_retry_queue(pops, at.key);
    }
    if (pops->is_cold)
        store_load(store_of(pops), &pops->miss, do_nothing, NULL);
    timer_once(pops->timer, pops->budget == 0 || pops->is_cold ? BUSY_MS : IDLE_MS);
}

static void lead(void *arg)
{
    struct apache_pops *pops = arg;
    pops->has_searched = false;
    timer_once(pops->timer, IDLE_MS);
}

static void step_down(void *arg)
{
    struct apache_pops *pops = arg;
    timer_stop(pops->timer);
}

static const struct leader_calls leader_calls = {lead, step_down};

struct apache_pops *apache_pops_new(const struct pop_sources *sources, callback look_again,
                                    void *arg)
{
    struct apache_pops *pops = NEW(struct apache_pops);
    *pops = (struct apache_pops){sources->journal,  sources->metadata, sources->progress,
                                 sources->inflight, sources->retries,  {look_again, arg}};
    pops->timer = timer_new(sources->journal->loop, step, pops);
    pops->revive_topic = text_format(REVIVE_PREFIX "%s", sources->settings->cluster_name);
    leader_watch_add(sources->journal->leader_watch, &leader_calls, pops);
    return pops;
}

void apache_pops_free(struct apache_pops *pops)
{
    timer_free(pops->timer);
    table_clear(&pops->retry_queues, NULL);
    free(pops->revive_topic);
    free(pops);
}
