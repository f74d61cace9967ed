/* Repairs between two stores, with the test as the fetcher. */

#include "store/repair/repairer.h"
#include "tests/unit/store/rig.h"

#define IN_BODY 100

struct pair {
    struct rig *ours;
    struct rig *theirs;
    struct disk_repair_request request;
    struct completion lent;
    uint64_t offset;
    struct buffer records;
};

static void no_fetcher(void *arg)
{
    (void)arg;
}

static int set_up(void **state)
{
    static struct pair pair;
    pair = (struct pair){.theirs = rig_new(loop_new())};
    pair.ours = rig_new(pair.theirs->loop);
    rig_set(pair.ours, "scrubBytesPerSecond", "0");
    rig_open(pair.theirs);
    rig_open(pair.ours);
    repairer_set_fetcher(store_repairer(pair.ours->store), no_fetcher, NULL, NULL);
    rig_send(pair.theirs, "T", 0, 20);
    rig_copy_log(pair.theirs, pair.ours, 4096);
    rig_settle(pair.ours);
    *state = &pair;
    return 0;
}

static int tear_down(void **state)
{
    struct pair *pair = *state;
    buffer_free(&pair->records);
    struct loop *loop = pair->ours->loop;
    rig_free(pair->ours);
    rig_free(pair->theirs);
    loop_free(loop);
    return 0;
}

static uint64_t offset_of(struct rig *rig, uint64_t number)
{
    struct queue_entry entry;
    size_t count;
    struct read_miss miss;
    struct queue *queue = store_find_queue(rig->store, BYTES("T"), 0);
    assert_int_equal(store_read_entries(rig->store, queue, number, &entry, 1, &count, &miss),
                     READ_OK);
    return entry.offset;
}

static void keep_disk_repair(void *arg, struct disk_repair disk_repair, const struct error *err)
{
    struct pair *pair = arg;
    pair->offset = disk_repair.offset;
    buffer_add(&pair->records, disk_repair.records);
    completion_end(&pair->lent, err);
}

/* Damages one of our records, and says whether the other store lends its own. */
static bool damage_and_ask(struct pair *pair, uint64_t offset)
{
    struct repairer *repairer = store_repairer(pair->ours->store);
    rig_write_log(pair->ours, offset + IN_BODY, BYTES("\xFF\xFE"));
    assert_int_equal(repairer_suspect(repairer, offset), SUSPICION_PENDING);
    RUN_UNTIL(pair->ours, repairer_take(repairer, &pair->request));
    assert_int_equal(pair->request.offset, offset);
    repairer_lend(store_repairer(pair->theirs->store), &pair->request, keep_disk_repair, pair);
    RUN_UNTIL(pair->ours, pair->lent.ended);
    return pair->lent.ok;
}

static void offer(struct pair *pair, struct completion *offered)
{
    repairer_offer(store_repairer(pair->ours->store),
                   (struct disk_repair){pair->offset, buffer_bytes(&pair->records)}, "the test",
                   completion_end, offered);
}

static void bytes_other_than_those_asked_for_are_refused(void **state)
{
    struct pair *pair = *state;
    assert_true(damage_and_ask(pair, offset_of(pair->ours, 7)));
    for (int is_right = 0; is_right < 2; is_right++) {
        struct completion offered = {0};
        pair->records.data[IN_BODY] ^= 1;
        offer(pair, &offered);
        RUN_UNTIL(pair->ours, offered.ended);
        assert_int_equal(offered.ok, is_right);
        assert_int_equal(store_stats(pair->ours->store).repair.damages_unrepaired, !is_right);
    }
    rig_expect_queue(pair->ours, "T", 0, 20);
}

static void a_log_that_parted_before_the_damage_lends_nothing(void **state)
{
    struct pair *pair = *state;
    rig_send(pair->theirs, "T", 20, 5);
    int64_t sent_ms = wall_ms();
    RUN_UNTIL(pair->ours, wall_ms() > sent_ms);
    rig_send(pair->ours, "T", 20, 5);
    assert_int_equal(offset_of(pair->ours, 22), offset_of(pair->theirs, 22));
    assert_false(damage_and_ask(pair, offset_of(pair->ours, 22)));
    assert_mentions(pair->lent.err.text, "another history");
}

static void a_disk_repair_that_comes_after_a_cut_is_dropped(void **state)
{
    struct pair *pair = *state;
    uint64_t cut = offset_of(pair->ours, 10);
    assert_true(damage_and_ask(pair, offset_of(pair->ours, 12)));
    assert_true(rig_truncate(pair->ours, cut, false).ok);
    rig_send(pair->ours, "Longer", 0, 10);
    struct completion offered = {0};
    offer(pair, &offered);
    RUN_UNTIL(pair->ours, offered.ended);
    assert_int_equal(store_stats(pair->ours->store).repair.repairs, 0);
    rig_expect_queue(pair->ours, "Longer", 0, 10);
}

static void a_disk_repair_under_way_when_a_cut_begins_leaves_nothing_behind(void **state)
{
    struct pair *pair = *state;
    uint64_t cut = offset_of(pair->ours, 10);
    assert_true(damage_and_ask(pair, offset_of(pair->ours, 12)));
    struct completion offered = {0};
    offer(pair, &offered);
    assert_true(rig_truncate(pair->ours, cut, false).ok);
    assert_true(offered.ended);
    rig_kill(pair->ours);
    rig_open(pair->ours);
    assert_false(store_recovery(pair->ours->store).tail_dropped);
    rig_expect_queue(pair->ours, "T", 0, 10);
}

static void damage_just_before_a_cut_asks_for_a_reseed(void **state)
{
    struct pair *pair = *state;
    rig_write_log(pair->ours, offset_of(pair->ours, 9) + IN_BODY, BYTES("\xFF\xFE"));
    struct completion cut = rig_truncate(pair->ours, offset_of(pair->ours, 10), false);
    assert_false(cut.ok);
    assert_int_equal(cut.err.system_code, CAUSE_CUT_TOO_DEEP);
}

#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(bytes_other_than_those_asked_for_are_refused),
        PAIR_TEST(a_log_that_parted_before_the_damage_lends_nothing),
        PAIR_TEST(a_disk_repair_that_comes_after_a_cut_is_dropped),
        PAIR_TEST(a_disk_repair_under_way_when_a_cut_begins_leaves_nothing_behind),
        PAIR_TEST(damage_just_before_a_cut_asks_for_a_reseed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
