#include "common/settings/spelling.h"

#include <ctype.h>

#define WORD_MAX_BYTES 64
#define MAX_EDITS 3

/* Levenshtein's, without regard to letter case. */
static size_t edit_distance(struct bytes a, struct bytes b)
{
    size_t row[WORD_MAX_BYTES + 1];
    for (size_t j = 0; j <= b.size; j++)
        row[j] = j;
    for (size_t i = 1; i <= a.size; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b.size; j++) {
            size_t by_change = diagonal + (tolower(a.data[i - 1]) != tolower(b.data[j - 1]));
            size_t by_gap = MIN_OF(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN_OF(by_change, by_gap);
        }
    }
    return row[b.size];
}

void spelling_consider(struct spelling *spelling, struct bytes candidate)
{
    if (spelling->written.size > WORD_MAX_BYTES || candidate.size > WORD_MAX_BYTES)
        return;
    size_t distance = edit_distance(spelling->written, candidate);
    if (distance > MIN_OF(MAX_EDITS, candidate.size / 3))
        return;
    if (!spelling->nearest.data || distance < spelling->distance) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}
