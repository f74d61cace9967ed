/* tests/unit/common/scratch.h: a fresh working folder for each test, and checks of text. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/bytes.h"

int scratch_enter(void **state);
int scratch_leave(void **state);
#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

void scratch_write(const char *path, struct bytes content);
/* Valid until the next call. */
const char *scratch_read(const char *path);

void assert_text(struct bytes actual, const char *expected);
void assert_contains(const char *text, const char *part);
