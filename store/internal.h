/* store/internal.h: the store's state, for the files of store/ only. The loop's thread owns it. */
#pragma once

#include "common/net/workers.h"
#include "store/log/commitlog.h"
#include "store/store.h"

struct store {
    struct loop *loop;
    const struct store_settings *settings;
    struct host host;
    char *root;
    struct commitlog *log;
    struct store_ends ends;

    struct queues *queues;
    struct key_index *index;
    struct reader *reader;
};
