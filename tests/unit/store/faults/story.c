#include "tests/unit/store/faults/story.h"

#include "store/checkpoint/checkpointer.h"
#include "tests/unit/store/faults/disk.h"

#define BATCH 12

struct answer {
    struct commit_waiter waiter;
    bool came;
    enum commit_outcome outcome;
};

static void promise(struct story *story, struct promises promises)
{
    disk_hold(true);
    story->promises = promises;
    disk_hold(false);
}

static bool has_failed(const struct rig *rig)
{
    return rig->events[STORE_FAILED] > 0;
}

static void answer_came(struct commit_waiter *waiter, enum commit_outcome outcome)
{
    struct answer *answer = CONTAINER_OF(waiter, struct answer, waiter);
    answer->came = true;
    answer->outcome = outcome;
}

static bool is_acknowledged(struct rig *rig)
{
    struct answer answer = {.waiter.done = answer_came};
    store_wait(rig->store, &answer.waiter);
    RUN_UNTIL(rig, answer.came);
    return answer.outcome == COMMIT_CONFIRMED;
}

static bool send_batch(struct story *story)
{
    struct rig *rig = story->rig;
    struct promises promises = story->promises;
    struct record records[BATCH];
    uint8_t room[BATCH][RIG_BODY_MAX_BYTES];
    struct error err;
    for (int i = 0; i < BATCH; i++)
        records[i] = rig_message("orders", promises.offered + i, room[i]);
    RUN_UNTIL(rig, has_failed(rig) || store_append(rig->store, records, BATCH, &err) == APPEND_OK);
    if (has_failed(rig))
        return false;
    promises.offered += BATCH;
    promises.offered_end = store_ends(rig->store).appended;
    promise(story, promises);
    if (!is_acknowledged(rig))
        return false;
    promises.acknowledged = promises.offered;
    promises.acknowledged_end = promises.offered_end;
    promise(story, promises);
    return true;
}

static bool send_batches(struct story *story, int count)
{
    for (int i = 0; i < count; i++)
        if (!send_batch(story))
            return false;
    return true;
}

static bool has_checkpoint_or_asks(struct store *store)
{
    if (checkpointer_durable_end(store) == store_ends(store).applied)
        return true;
    store_checkpoint_soon(store);
    return false;
}

static bool take_checkpoint(struct rig *rig)
{
    RUN_UNTIL(rig, has_failed(rig) || has_checkpoint_or_asks(rig->store));
    return !has_failed(rig);
}

/* Goes back to what was promised earlier. */
static bool cut(struct story *story, struct promises earlier)
{
    struct promises during = story->promises;
    during.acknowledged = earlier.acknowledged;
    during.acknowledged_end = earlier.acknowledged_end;
    promise(story, during);
    if (!rig_truncate(story->rig, earlier.acknowledged_end, true).ok)
        return false;
    promise(story, earlier);
    return true;
}

static bool expire_first_segment(struct story *story)
{
    struct rig *rig = story->rig;
    struct promises promises = story->promises;
    promises.may_start_at = RIG_SEGMENT_BYTES;
    promise(story, promises);
    rig->tally.oldest_needed = RIG_SEGMENT_BYTES;
    rig_set(rig, "fileReservedTime", "0");
    RUN_UNTIL(rig, has_failed(rig) || store_ends(rig->store).first == RIG_SEGMENT_BYTES);
    rig_set(rig, "fileReservedTime", "72");
    return !has_failed(rig);
}

/* Plays both sides: the store is reseeded with its own snapshot, and then given its own log. */
static bool reseed(struct story *story)
{
    struct rig *rig = story->rig;
    struct store_ends ends = store_ends(rig->store);
    struct buffer snapshot = {0};
    struct buffer log = {0};
    struct content *content = store_snapshot(rig->store);
    content_append(content, &snapshot);
    content_free(content);
    rig_read_log(rig, ends.first, ends.written - ends.first, &log);
    struct promises after = story->promises;
    struct promises during = after;
    during.acknowledged_end = ends.first;
    during.is_reseeding = true;
    promise(story, during);

    struct completion done = {0};
    struct error err;
    store_reseed(rig->store, ends.first, &snapshot, true, completion_end, &done);
    RUN_UNTIL(rig, done.ended);
    bool ok =
        done.ok && store_append_raw(rig->store, buffer_bytes(&log), &err) && is_acknowledged(rig);
    if (ok)
        promise(story, after);
    buffer_free(&log);
    return ok;
}

static bool open_store(struct rig *rig)
{
    struct error err;
    return rig_try_open(rig, &err);
}

static bool close_store(struct rig *rig)
{
    struct error err;
    bool ok = rig->store && store_close(rig->store, &err);
    rig->store = NULL;
    return ok;
}

bool story_from_empty(struct story *story)
{
    struct rig *rig = story->rig;
    rig_set(rig, "cleanResourceInterval", "1");
    rig_set(rig, "diskMaxUsedSpaceRatio", "0");
    bool ok =
        open_store(rig) && send_batches(story, 2) && take_checkpoint(rig) && send_batch(story);
    struct promises earlier = story->promises;
    ok = ok && send_batches(story, 2) && take_checkpoint(rig) && cut(story, earlier) &&
         send_batches(story, 3) && expire_first_segment(story) && reseed(story) &&
         send_batch(story);
    return close_store(rig) && ok;
}

bool story_of_recovery(struct story *story)
{
    bool ok = open_store(story->rig);
    return close_store(story->rig) && ok;
}

void expect_promises_kept(struct rig *rig, const struct promises *promises)
{
    rig_open(rig);
    struct store_ends ends = store_ends(rig->store);
    int count = (int)rig->tally.messages;
    assert_in_range(ends.appended, promises->acknowledged_end, promises->offered_end);
    assert_in_range(ends.first, 0, promises->may_start_at);
    assert_in_range(count, promises->acknowledged, promises->offered);
    assert_int_equal(count % BATCH, 0);
    assert_false(store_recovery(rig->store).lost_state);

    /* The queue starts with the log's first record. */
    struct record first = {.queue_offset = (uint64_t)count};
    struct buffer log = {0};
    struct error err;
    rig_read_log(rig, ends.first, ends.appended - ends.first, &log);
    assert_true(log.size == 0 || record_verify(buffer_bytes(&log), ends.first, &first, &err));
    buffer_free(&log);
    uint64_t max = queue_max_offset(store_find_queue(rig->store, BYTES("orders"), 0));
    assert_in_range(max, promises->is_reseeding ? 0 : count, count);
    rig_expect_queue(rig, "orders", first.queue_offset, max);

    rig->tally.end = MIN_OF(rig->tally.end, ends.appended); /* A reseed leaves it ahead. */
    rig_send(rig, "orders", (int)max, 1);
    rig_expect_queue(rig, "orders", first.queue_offset, max + 1);
    rig_close(rig);
}
