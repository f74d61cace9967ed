/* A reseed whose snapshot is too large for one step of the loop, or for the heap. */
#include <unistd.h>

#include "common/memory.h"
#include "store/checkpoint/spool.h"
#include "tests/unit/store/rig.h"

#define STEPS 5

/* A part whose state is one byte, saved many times over. */
struct large {
    uint8_t value;
    int open_loads;
    int steps; /* Of building and of freeing. */
};
#define REFUSED_VALUE 255

struct large_load {
    struct part_load load;
    struct large *large;
    struct bytes rest;
    uint8_t value;
    int frees;
};

static struct large ours, theirs;

static void save(void *module, struct buffer *out)
{
    memset(buffer_reserve(out, SPOOL_MIN_BYTES), ((struct large *)module)->value, SPOOL_MIN_BYTES);
    out->size += SPOOL_MIN_BYTES;
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    (void)err;
    ((struct large *)module)->value = saved.size ? saved.data[0] : 0;
    return true;
}

static bool build_some(struct part_load *part_load)
{
    struct large_load *load = (struct large_load *)part_load;
    load->large->open_loads += load->rest.size == SPOOL_MIN_BYTES;
    load->large->steps++;
    load->value = load->rest.data[0];
    load->rest = bytes_after(load->rest, MIN_OF(load->rest.size, SPOOL_MIN_BYTES / STEPS + 1));
    return load->rest.size == 0;
}

static void install(struct part_load *part_load)
{
    struct large_load *load = (struct large_load *)part_load;
    load->large->value = load->value;
}

static bool free_some(struct part_load *part_load)
{
    struct large_load *load = (struct large_load *)part_load;
    load->large->steps++;
    if (++load->frees < STEPS)
        return false;
    load->large->open_loads -= load->rest.size < SPOOL_MIN_BYTES;
    free(load);
    return true;
}

static struct part_load *begin_load(void *module, struct bytes saved, struct error *err)
{
    if (saved.data[0] == REFUSED_VALUE) {
        error_set(err, "too large on purpose");
        return NULL;
    }
    struct large_load *load = NEW(struct large_load);
    *load = (struct large_load){{build_some, install, free_some}, module, saved};
    return &load->load;
}

static void add_part(struct rig *rig)
{
    static const struct store_part part = {
        .name = "large", .save = save, .load = load, .begin_load = begin_load};
    store_add_part(rig->store, &part, rig->arg);
}

/* Their value is 2, with 20 messages, and ours 1, with 10. */
static struct rig *open_both(struct rig *master)
{
    struct rig *slave = rig_new(master->loop);
    ours = theirs = (struct large){0};
    master->prepare = slave->prepare = add_part;
    master->arg = &theirs;
    slave->arg = &ours;
    rig_open(master);
    rig_open(slave);
    theirs.value = 2;
    ours.value = 1;
    rig_send(master, "orders", 0, 20);
    rig_send(slave, "own", 0, 10);
    rig_await_checkpoint(slave);
    return slave;
}

static void begin_reseed(struct rig *master, struct rig *slave, struct completion *completion)
{
    struct buffer snapshot = {0};
    struct content *content = store_snapshot(master->store);
    content_append(content, &snapshot);
    content_free(content);
    *completion = (struct completion){0};
    store_reseed(slave->store, 0, &snapshot, false, completion_end, completion);
}

static void the_old_state_serves_whole_until_the_new_one_is_built(void **state)
{
    struct rig *master = *state;
    struct rig *slave = open_both(master);
    struct completion done;
    begin_reseed(master, slave, &done);
    while (ours.steps < STEPS) {
        int before = ours.steps;
        RUN_UNTIL(slave, ours.steps > before);
        assert_int_equal(ours.steps, before + 1);
        assert_int_equal(ours.value, 1);
        assert_int_equal(slave->tally.messages, 10);
    }
    RUN_UNTIL(slave, done.ended || ours.value == 2 || slave->tally.messages == 20);
    assert_true(done.ended && done.ok);
    assert_int_equal(ours.value, 2);
    assert_int_equal(slave->tally.messages, 20);

    /* The next one begins while the state that this one replaced is being freed. */
    assert_int_equal(ours.open_loads, 1);
    theirs.value = 3;
    begin_reseed(master, slave, &done);
    RUN_UNTIL(slave, done.ended && ours.open_loads == 0);
    rig_kill(slave);
    ours.value = 0;
    rig_open(slave);
    assert_int_equal(ours.value, 3);
    rig_free(slave);
}

static void a_snapshot_that_any_part_refuses_changes_no_part(void **state)
{
    struct rig *master = *state;
    struct rig *slave = open_both(master);
    for (int by_small_part = 0; by_small_part < 2; by_small_part++) {
        struct completion done;
        master->tally.refuses_state = by_small_part;
        theirs.value = by_small_part ? 2 : REFUSED_VALUE;
        begin_reseed(master, slave, &done);
        RUN_UNTIL(slave, done.ended && ours.open_loads == 0);
        assert_mentions(done.err.text, "on purpose");
        assert_int_equal(ours.value, 1);
        assert_int_equal(slave->tally.messages, 10);
        rig_expect_queue(slave, "own", 0, 10);
    }
    rig_free(slave);
}

static void closing_at_any_step_leaves_one_state_or_the_other(void **state)
{
    struct rig *master = *state;
    for (int steps = 0; steps <= STEPS + 2; steps++) {
        struct rig *slave = open_both(master);
        struct completion done;
        begin_reseed(master, slave, &done);
        RUN_UNTIL(slave, ours.steps >= steps);
        rig_close(slave);
        assert_true(done.ended);
        assert_int_equal(ours.open_loads, 0);
        rig_open(slave);
        /* Straight after the last step of building, the files may have been replaced or not. */
        bool is_new = steps == STEPS ? ours.value == 2 : steps > STEPS;
        assert_int_equal(ours.value, is_new ? 2 : 1);
        assert_int_equal(slave->tally.messages, is_new ? 20 : 10);
        rig_free(slave);
        assert_true(rig_truncate(master, 0, false).ok);
        rig_close(master);
    }
}

/* Whether it goes to a file depends on the disk under the test. */
static void an_encoded_snapshot_has_the_same_bytes_wherever_it_is_kept(void **state)
{
    struct rig *master = *state;
    rig_free(open_both(master));
    struct buffer expected = {0};
    struct content *content = store_snapshot(master->store);
    content_append(content, &expected);
    struct spooled spooled;
    struct completion done = {0};
    store_encode_snapshot(master->store, content, &spooled, completion_end, &done);
    RUN_UNTIL(master, done.ended);
    assert_true(bytes_equal(spooled.slice.bytes, buffer_bytes(&expected)));
    if (spooled.fd >= 0)
        assert_int_equal(lseek(spooled.fd, 0, SEEK_END), expected.size);
    slice_release(&spooled.slice);
    buffer_free(&expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_old_state_serves_whole_until_the_new_one_is_built),
        RIG_TEST(a_snapshot_that_any_part_refuses_changes_no_part),
        RIG_TEST(closing_at_any_step_leaves_one_state_or_the_other),
        RIG_TEST(an_encoded_snapshot_has_the_same_bytes_wherever_it_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
