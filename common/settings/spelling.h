/* common/settings/spelling.h: finds the key that a misspelt one was meant to be. */
#pragma once

#include "common/bytes.h"

struct spelling {
    struct bytes written;
    struct bytes nearest; /* Absent until a candidate comes close. */
    size_t distance;
};

/* The first of equally near candidates stays. */
void spelling_consider(struct spelling *spelling, struct bytes candidate);
