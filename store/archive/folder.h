/* store/archive/folder.h: what the archive needs of its folder beyond store/archive/backend.h. */
#pragma once

#include "store/archive/backend.h"

#define FETCHED_SUFFIX ".fetched"

/* A backend whose files have this after their objects' names. */
struct archive_backend *archive_folder_with_suffix(const char *path, const char *suffix);
/* Removes the files whose names end so, from the last dot on. */
bool archive_folder_remove_ending(struct archive_backend *backend, const char *suffix,
                                  struct error *err);
