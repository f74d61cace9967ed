#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <malloc.h>

#include "common/memory.h"
#include "node/broker/delay/timer/parked.h"

#define YEAR_MS INT64_C(31536000000)

static uint64_t dice;

static uint64_t roll(uint64_t sides)
{
    dice = dice * 6364136223846793005U + 1442695040888963407U;
    return (dice >> 20) % sides;
}

static size_t heap_in_use(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

static void a_schedule_gives_each_timer_once_in_order_from_a_few_bytes(void **state)
{
    (void)state;
    const uint64_t count = 300000, floor = 20000;
    int64_t *due = allocate_zeroed(count, sizeof *due);
    struct schedule schedule = {0};
    size_t heap_before = heap_in_use();
    for (uint64_t i = 0; i < count; i++) {
        due[i] = i == 12345 + floor ? TIMER_MAX_DUE_MS : 1 + (int64_t)roll(i % 2 ? YEAR_MS : 50);
        schedule_add(&schedule, (struct timer_key){due[i], i});
    }
    assert_true(heap_in_use() <= heap_before + count * 7);
    schedule_drop_below(&schedule, floor);
    assert_int_equal(schedule_lowest_offset(&schedule), floor);

    struct timer_key key, last = {0};
    for (uint64_t left = count - floor; left > 0; left--, last = key) {
        assert_int_equal(schedule.count, left);
        assert_true(schedule_peek(&schedule, &key) && key_is_before(last, key));
        assert_true(key.queue_offset >= floor && key.due_ms == due[key.queue_offset]);
        if (left % 1000 == 0)
            assert_true(schedule_lowest_offset(&schedule) <= key.queue_offset);
        schedule_pop(&schedule);
    }
    assert_false(schedule_peek(&schedule, &key));
    schedule_clear(&schedule);
    free(due);
}

#define MODEL_TIMERS 400

/* A master that knows only its log's progress, beside the plain list of what was delivered. */
struct model {
    struct timer_progress progress;
    struct schedule schedule;
    struct timer_key keys[MODEL_TIMERS];
    bool delivered[MODEL_TIMERS];
    uint64_t count;
    int64_t now_ms;
};

static void fail_over(struct model *model)
{
    struct buffer saved = {0};
    struct error err;
    timer_progress_write(&model->progress, &saved);
    timer_progress_clear(&model->progress);
    assert_true(timer_progress_merge_written(&model->progress, buffer_bytes(&saved), &err));
    buffer_free(&saved);
    schedule_clear(&model->schedule);
    for (uint64_t i = 0; i < model->count; i++) {
        assert_int_equal(timer_is_done(&model->progress, model->keys[i]), model->delivered[i]);
        if (!model->delivered[i])
            schedule_add(&model->schedule, model->keys[i]);
    }
    model->now_ms += (int64_t)roll(200) - 100; /* The next master's clock differs. */
}

static void deliver_due(struct model *model)
{
    struct timer_mark mark = {.horizon = model->count};
    while (schedule_peek(&model->schedule, &mark.through) && mark.through.due_ms <= model->now_ms &&
           roll(5)) {
        schedule_pop(&model->schedule);
        assert_false(model->delivered[mark.through.queue_offset]);
        model->delivered[mark.through.queue_offset] = true;
        struct timer_progress step = {schedule_lowest_offset(&model->schedule), &mark, 1};
        step.floor = MIN_OF(step.floor, model->count);
        timer_progress_merge(&model->progress, &step);
    }
}

static void progress_says_exactly_what_was_delivered_whatever_the_clocks_do(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        struct model model = {.now_ms = 100000};
        dice = seed;
        for (; model.count < MODEL_TIMERS; model.now_ms += (int64_t)roll(4)) {
            struct timer_key key = {model.now_ms + (int64_t)roll(300) - 50, model.count};
            schedule_add(&model.schedule, model.keys[model.count++] = key);
            deliver_due(&model);
            if (roll(10) == 0)
                fail_over(&model);
            assert_in_range(model.progress.mark_count, 0, 40);
        }
        for (model.now_ms += YEAR_MS; model.schedule.count > 0;)
            deliver_due(&model);
        assert_int_equal(model.progress.floor, MODEL_TIMERS);
        assert_int_equal(model.progress.mark_count, 0);
        timer_progress_clear(&model.progress);
        schedule_clear(&model.schedule);
    }
}

static int64_t due_of(const char *properties, int64_t store_ms)
{
    struct record record = {.properties = bytes_of(properties), .store_ms = store_ms};
    return parked_timer_of(&record, 1000).key.due_ms;
}

static void a_time_that_apache_rounded_down_is_not_early(void **state)
{
    (void)state;
    assert_int_equal(due_of("TIMER_OUT_MS\0017000\2TIMER_DELIVER_MS\0017456", 0), 7456);
    assert_int_equal(due_of("TIMER_OUT_MS\0017000\2TIMER_DELAY_SEC\0015", 2456), 7456);
    assert_int_equal(due_of("TIMER_OUT_MS\0017000\2TIMER_DELAY_MS\0015000", 6000),
                     8000); /* Rolled. */
    assert_int_equal(
        due_of("TIMER_OUT_MS\0017000\2TIMER_DELAY_MS\0015000\2TIMER_DELIVER_MS\0017001", 6000),
        7001);
    assert_int_equal(due_of("TIMER_OUT_MS\1soon", 0), 1);
}

static void a_copy_that_apache_rolled_replaces_only_the_earlier_ones(void **state)
{
    (void)state;
#define MESSAGE "TIMER_OUT_MS\0017000\2REAL_TOPIC\1T\2UNIQ_KEY\1"
    struct record records[] = {
        {.queue_offset = 0, .properties = BYTES(MESSAGE "a")},
        {.queue_offset = 1, .properties = BYTES(MESSAGE "b")},
        {.queue_offset = 2, .properties = BYTES(MESSAGE "a\2TIMER_ROLL_TIMES\0011")},
        {.queue_offset = 3, .properties = BYTES(MESSAGE "a\2TIMER_ROLL_TIMES\0012")},
    };
    struct cancellations all = {0};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        cancellations_note(&all, &records[i], parked_timer_of(&records[i], 1000));
    for (size_t i = 0; i < COUNT_OF(records); i++)
        assert_int_equal(cancellations_cover(&all, &records[i]), i % 2 == 0);
    cancellations_sweep(&all, &(struct timer_progress){.floor = 3});
    assert_int_equal(all.by_message.count, 1);
    cancellations_sweep(&all, &(struct timer_progress){.floor = 4});
    assert_int_equal(all.by_message.count, 0);
    cancellations_clear(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schedule_gives_each_timer_once_in_order_from_a_few_bytes),
        cmocka_unit_test(progress_says_exactly_what_was_delivered_whatever_the_clocks_do),
        cmocka_unit_test(a_time_that_apache_rounded_down_is_not_early),
        cmocka_unit_test(a_copy_that_apache_rolled_replaces_only_the_earlier_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
