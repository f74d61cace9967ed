/* common/random.h: unpredictable ids from the kernel. */
#pragma once

#include <stdint.h>

/* Never 0, and below 2^63 so that it fits every signed field. */
uint64_t random_id(void);
