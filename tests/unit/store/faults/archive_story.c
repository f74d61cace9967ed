/* A segment is archived and deleted, and its object expires: on a master, or on a slave that is
 * given such a master's log. */
#include "tests/unit/store/archive_rig.h"
#include "tests/unit/store/faults/disk.h"
#include "tests/unit/store/faults/story.h"

#define KEPT 30

static struct archiving archiving;

static void promise(struct story *story, int acknowledged, bool may_have_expired)
{
    disk_hold(true);
    story->promises =
        (struct promises){.acknowledged = acknowledged, .may_have_expired = may_have_expired};
    disk_hold(false);
}

static void open_as(struct rig *rig, bool obeys)
{
    archiving = (struct archiving){.obeys = obeys, .keep_ms['s'] = DAY_MS};
    archiving_open(&archiving, rig);
}

static void expire(struct rig *rig)
{
    archiving.keep_ms['k'] = 1;
    archive_policy_changed(rig->store);
}

/* A sweep that has failed is made again. */
static void await_one_object(struct rig *rig)
{
    RUN_UNTIL(rig, archive_count(rig->store) == 1 && rig_count_files(rig, "archive") == 1);
    rig_close(rig);
}

static void fill_first_segment(struct rig *rig)
{
    rig->tally.oldest_needed = 0;
    rig_send(rig, "kept", 0, KEPT);
    rig_send(rig, "short", 0, KEPT / 3);
    rig_fill_segment(rig);
}

bool story_of_archiving(struct story *story)
{
    struct rig *rig = story->rig;
    open_as(rig, false);
    fill_first_segment(rig);
    promise(story, KEPT, false);
    rig->tally.oldest_needed = UINT64_MAX;
    rig_await_first(rig, RIG_SEGMENT_BYTES);
    promise(story, KEPT, true);
    expire(rig);
    await_one_object(rig);
    return true;
}

static struct buffer masters_log;
static size_t released_at;

void prepare_story_of_copying(struct loop *loop)
{
    struct rig *rig = rig_new(loop);
    open_as(rig, false);
    fill_first_segment(rig);
    masters_log.size = 0;
    rig_read_log(rig, 0, RIG_SEGMENT_BYTES, &masters_log);
    rig->tally.oldest_needed = UINT64_MAX;
    rig_await_first(rig, RIG_SEGMENT_BYTES);
    released_at = store_ends(rig->store).written;
    expire(rig);
    RUN_UNTIL(rig, archive_count(rig->store) == 1);
    rig_read_log(rig, RIG_SEGMENT_BYTES, store_ends(rig->store).written - RIG_SEGMENT_BYTES,
                 &masters_log);
    rig_free(rig);
}

static void copy_until(struct rig *rig, size_t end)
{
    struct error err;
    size_t from = store_received_end(rig->store);
    RUN_UNTIL(rig, store_append_raw(rig->store, (struct bytes){masters_log.data + from, end - from},
                                    &err));
    rig_settle(rig);
}

bool story_of_copying(struct story *story)
{
    struct rig *rig = story->rig;
    open_as(rig, true);
    copy_until(rig, RIG_SEGMENT_BYTES);
    promise(story, KEPT, false);
    copy_until(rig, released_at);
    rig_await_first(rig, RIG_SEGMENT_BYTES);
    promise(story, KEPT, true);
    copy_until(rig, masters_log.size);
    await_one_object(rig);
    return true;
}

static void expect_messages(struct rig *rig, const struct promises *promises)
{
    uint64_t min = queue_min_offset(store_find_queue(rig->store, BYTES("kept"), 0));
    rig_expect_queue(rig, "kept", promises->may_have_expired ? min : 0, KEPT);
    rig_expect_queue(rig, "short", 0, KEPT / 3);
}

void expect_history_kept(struct rig *rig, const struct promises *promises)
{
    if (promises->acknowledged == 0)
        return;
    open_as(rig, false);
    expect_messages(rig, promises);
    rig_settle(rig);
    if (store_ends(rig->store).appended <= RIG_SEGMENT_BYTES)
        rig_fill_segment(rig);
    rig_await_first(rig, RIG_SEGMENT_BYTES);
    RUN_UNTIL(rig, rig_count_files(rig, "archive") == archive_count(rig->store));
    expect_messages(rig, promises);
    assert_int_equal(archive_status(rig->store).objects_unreadable, 0);
    rig_close(rig);
}
