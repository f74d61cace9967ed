/* store/offline/quarantine.h: reading back what cuts and repairs have removed from a log. It may be
 * used beside a running node, and all of it waits for the disk. */
#pragma once

#include "store/log/scan.h"
#include "store/offline/inspect.h"

/* Shows the whole records in one folder under quarantine/, in order, but for those that the store's
 * log holds again. Damaged and torn bytes are passed over. */
bool quarantine_visit(const struct stopped_store *store, const char *folder, record_visitor visit,
                      void *arg, struct error *err);
