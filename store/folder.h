/* store/folder.h: the store's folder: where it is, who holds it, and how it was left. All
 * of it waits for the disk. */
#pragma once

#include "store/settings.h"

enum loss {
    NOTHING_LOST,
    LOST_TORN_TAIL,
    LOST_SYNCED_BYTES,
};

struct store_folder {
    char *root;
    char *commitlog;
    int lock_fd;
    int commitlog_fd; /* Holds a lock too, as two roots may name one commitlog. */
    bool was_open;    /* The abort marker was there. */
    enum loss loss;   /* By a recovery or a repair that no checkpoint has followed. */
    /* Apache's broker overwrites our stamp in the lock file whenever it starts. */
    bool apache_ran;
    bool is_stamped;
};

/* Changes nothing, and refuses a store in a format that we cannot read. The caller ends with
 * store_folder_close, after a failure too. */
bool store_folder_find(struct store_folder *folder, const struct store_settings *settings,
                       struct error *err);
/* The same, and then creates and locks it. */
bool store_folder_open(struct store_folder *folder, const struct store_settings *settings,
                       struct error *err);
/* Creates the commitlog's folder if need be, and locks it. */
bool store_folder_create_log(struct store_folder *folder, struct error *err);
bool store_folder_is_locked(const struct store_folder *folder);
void store_folder_close(struct store_folder *folder);

/* The abort marker also remembers a loss, so that a second crash cannot hide it. */
bool store_folder_mark_open(const struct store_folder *folder, enum loss loss, struct error *err);
bool store_folder_mark_closed(const struct store_folder *folder, struct error *err);
bool store_folder_stamp(const struct store_folder *folder, struct error *err);
bool store_folder_has_config(const struct store_folder *folder);
