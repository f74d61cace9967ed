/* nameserver/definitions/file.h: a table of definitions on disk: one batch, then its CRC-32. It has
 * accounts' secrets, so only its owner may enter the folder. All calls wait for the disk. */
#pragma once

#include "common/definitions.h"

/* A missing file is no error. Nor is a damaged one, which is logged. */
bool definitions_file_load(const char *folder, struct definitions *table, struct error *err);
bool definitions_file_save(const char *folder, const struct sorted_view *snapshot,
                           struct error *err);

/* The mark of the first cluster that came to this nameserver. */
bool definitions_file_mark_first(const char *folder, struct error *err);
bool definitions_file_is_first(const char *folder);
