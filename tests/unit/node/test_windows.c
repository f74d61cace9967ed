#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "node/broker/traffic/windows.h"

#define EVENTS 3000
#define HOUR_MS INT64_C(3600000)

static void a_window_counts_exactly_what_came_in_the_time_that_it_names(void **state)
{
    (void)state;
    static const int64_t longest_ms[] = {60000, HOUR_MS, 24 * HOUR_MS};
    static const int64_t step_ms[] = {10000, HOUR_MS / 6, HOUR_MS};
    static const int64_t gaps_ms[] = {500, 500, 8000, 8000, 70000, HOUR_MS, 30 * HOUR_MS};
    static int64_t times_ms[EVENTS];
    struct flow_windows windows = {0};
    uint64_t dice = 1;
    int64_t now_ms = 0;
    for (size_t count = 0; count < EVENTS; count++) {
        dice = dice * 6364136223846793005U + 1442695040888963407U;
        now_ms += 1 + (int64_t)(dice >> 33) % gaps_ms[(dice >> 20) % (count % 100 ? 5 : 7)];
        times_ms[count] = now_ms;
        windows_add(&windows, (uint64_t)now_ms / WINDOW_STEP_MS, (struct traffic_flow){1, 7});
        now_ms += 1 + (int64_t)(dice >> 40) % 20000;
        for (enum window window = LAST_MINUTE; window <= LAST_DAY; window++) {
            struct recent_flow recent = windows_read(&windows, window, now_ms);
            uint64_t expected = 0;
            while (expected <= count && times_ms[count - expected] >= now_ms - recent.over_ms)
                expected++;
            assert_int_equal(recent.flow.messages, expected);
            assert_int_equal(recent.flow.bytes, 7 * expected);
            assert_true(recent.over_ms <= longest_ms[window]);
            assert_true(recent.over_ms == now_ms ||
                        recent.over_ms >= longest_ms[window] - step_ms[window]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_counts_exactly_what_came_in_the_time_that_it_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
