/* store/archive/stretch_scan.h: what a first walk over a stretch finds, from which its objects are
 * written queue by queue. */
#pragma once

#include "common/table.h"
#include "store/archive/stretch.h"

#define NO_NEXT UINT32_MAX

struct scanned_queue {
    struct queue_plan plan;
    struct queue_run run;
    uint32_t period_s; /* Of the object that gets its records, or 0. */
    uint32_t first_record;
    uint32_t last_record;
};

struct scanned_record {
    uint32_t distance; /* From the stretch's start. */
    uint32_t next;     /* Its queue's next record. */
    uint32_t block;    /* In the object that is being written, or NO_NEXT. */
};

struct stretch_scan {
    struct table by_name;
    struct scanned_queue **queues; /* In the order of their names. */
    size_t queue_count;
    struct scanned_record *records; /* In the order of the log. */
    size_t record_count;
    uint64_t *keys; /* A hash in the upper half and a record's index in the lower, in order. */
    size_t key_count;
};

/* Checks every CRC, and fails on damage. Sets the stretch's times, and may lower its end. */
bool stretch_scan(const struct stretch_plan *plan, struct object_summary *stretch,
                  struct stretch_scan *scan, struct error *err);
void stretch_scan_free(struct stretch_scan *scan);
bool stretch_goes_on(const struct stretch_plan *plan, struct error *err);
