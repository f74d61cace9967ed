/* store/queue/upcoming.h: the queues of records that are appended and not applied yet, as many as
 * fit. With many topics, applying would otherwise wait for memory to find each queue again.
 * A zeroed one is empty. Clear it when the log is cut, and before a queue is freed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UPCOMING_MAX 1024

struct queue;

struct upcoming {
    struct {
        uint64_t log_offset;
        struct queue *queue;
    } ring[UPCOMING_MAX];
    size_t first;
    size_t end;
};

/* Both go in log order. */
void upcoming_add(struct upcoming *upcoming, uint64_t log_offset, struct queue *queue);
/* NULL for a record that it does not hold. */
struct queue *upcoming_take(struct upcoming *upcoming, uint64_t log_offset);
void upcoming_clear(struct upcoming *upcoming);
