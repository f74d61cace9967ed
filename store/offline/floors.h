/* store/offline/floors.h: the floors of store/trim.h, as records and checkpoints hold them. What
 * cannot be read shows none. */
#pragma once

#include "store/offline/history.h"
#include "store/trim.h"

/* raised_at is the log offset of the record that raised it. */
typedef void (*floor_visitor)(void *arg, struct bytes topic, struct queue_floor floor,
                              uint64_t raised_at);

/* Takes any record. */
void visit_floors_of_record(const struct record *record, floor_visitor visit, void *arg);
void visit_floors_of_checkpoint(const struct loaded_checkpoint *loaded, floor_visitor visit,
                                void *arg);
