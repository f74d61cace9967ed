/* nameserver/definitions/file.h: a table of definitions on disk: one batch, then its CRC-32. It has
 * accounts' secrets, so only its owner may enter the folder. Both calls wait for the disk. */
#pragma once

#include "common/definitions.h"

/* A missing file is no error. Nor is a damaged one, which is logged. */
bool definitions_file_load(const char *folder, struct definitions *table, struct error *err);
bool definitions_file_save(const char *folder, const struct sorted_view *snapshot,
                           struct error *err);
