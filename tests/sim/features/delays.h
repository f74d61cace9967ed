/* Timers in cases that the random steps do not reach. */
#pragma once

void a_recalled_timer_is_not_taken_while_the_timers_load(void **state);
