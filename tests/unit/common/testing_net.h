/* What the tests of loops, connections and servers share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/net/loop.h"

#define RUN_UNTIL(loop, condition)                                                                 \
    for (int64_t give_up_ms = steady_ms() + 30000; !(condition); loop_run_once(loop, 20))          \
    assert_true(steady_ms() < give_up_ms)

#define assert_text(actual, literal) assert_true(bytes_equal(actual, BYTES(literal)))

/* For showing that something does not happen. Returns the number of passes. */
static inline int run_for(struct loop *loop, int64_t ms)
{
    int passes = 0;
    for (int64_t end_ms = steady_ms() + ms; steady_ms() < end_ms; passes++)
        loop_run_once(loop, end_ms - steady_ms() + 1);
    return passes;
}

static inline void count_up(void *counter)
{
    ++*(int *)counter;
}
