/* store/index/appender.h: adding keys to the newest index file. The pages of slots that it touches
 * are held in memory until it finishes. They are not mapped, so a full disk is only an error. */
#pragma once

#include "store/index/file.h"

struct index_key {
    uint32_t hash;
    uint64_t offset;
    int64_t store_ms;
};

struct appender;

/* Takes the descriptor. The file must be checked, or else new, and then its slots are not read. */
struct appender *appender_new(struct index_file *file, int fd, bool is_new, struct error *err);
/* Without appender_commit, the file's header in memory is then ahead of the disk. */
void appender_free(struct appender *appender);
/* The file must have room for them. */
bool appender_add(struct appender *appender, const struct index_key *keys, size_t count,
                  struct error *err);
/* The slot's newest entry. The file then holds every entry, if not durably. */
bool appender_newest(struct appender *appender, uint32_t slot, uint32_t *number, struct error *err);
bool appender_commit(struct appender *appender, struct error *err);
