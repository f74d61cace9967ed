/* Lets the simulator wait for the reads that features hand to the store's workers. */
#pragma once

#include <stdbool.h>

bool disk_is_reading(void);
