/* store/retention/warning.h: tells the log and the store's figures that the disk is filling. */
#pragma once

#include "store/internal.h"
#include "store/retention/forecast.h"

/* Zeroed at first. */
struct disk_warning {
    struct forecast forecast;
    int64_t logged_ms;
};

/* After each measurement of the disk. expires_in_ms is for the oldest segment. */
void disk_warning_update(struct disk_warning *warning, struct store *store, int64_t expires_in_ms);
