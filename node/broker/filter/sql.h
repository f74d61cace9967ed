/* node/broker/filter/sql.h: SQL92 filters over a message's properties. docs/messaging.md has the
 * language.
 *
 * Threads: a compiled filter never changes, so any number may match against it at once. */
#pragma once

#include "common/bytes.h"
#include "common/error.h"

/* These bound the stack, and the time that one message can take. */
#define SQL_MAX_BYTES 32768
#define SQL_MAX_DEPTH 64
#define SQL_MAX_OPERATORS 512
#define SQL_MAX_NAMES 128

struct sql_filter;

/* Borrows nothing. An error names the line and column. */
struct sql_filter *sql_filter_compile(struct bytes text, struct error *err);
/* Takes NULL too. */
void sql_filter_free(struct sql_filter *filter);
/* Whether the filter is true, as opposed to false or unknown. */
bool sql_filter_matches(const struct sql_filter *filter, struct bytes properties);
