#include "tests/sim/features/disk.h"

#include "common/memory.h"
#include "store/read.h"
#include "tests/sim/features/wrap.h"

struct reading {
    callback done;
    void *arg;
};

static int under_way;

void real_store_load(struct store *store, const struct read_miss *miss, callback ready,
                     void *arg) __asm__("__real_store_load");
void real_store_look_up(struct store *store, struct queue *queue, struct queue_lookup *lookups,
                        size_t count, callback done, void *arg) __asm__("__real_store_look_up");

static struct reading *begin(callback done, void *arg)
{
    struct reading *reading = NEW(struct reading);
    *reading = (struct reading){done, arg};
    under_way++;
    return reading;
}

static void end(void *arg)
{
    struct reading *reading = arg;
    reading->done(reading->arg);
    free(reading);
    under_way--;
}

REPLACE(void, store_load,
        (struct store * store, const struct read_miss *miss, callback ready, void *arg))
{
    real_store_load(store, miss, end, begin(ready, arg));
}

REPLACE(void, store_look_up,
        (struct store * store, struct queue *queue, struct queue_lookup *lookups, size_t count,
         callback done, void *arg))
{
    real_store_look_up(store, queue, lookups, count, end, begin(done, arg));
}

/* The power never fails here, so syncs would only cost time. */
REPLACE(int, fsync, (int fd))
{
    (void)fd;
    return 0;
}

REPLACE(int, fdatasync, (int fd))
{
    (void)fd;
    return 0;
}

REPLACE(int, syncfs, (int fd))
{
    (void)fd;
    return 0;
}

bool disk_is_reading(void)
{
    return under_way > 0;
}
