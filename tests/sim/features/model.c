#include "tests/sim/features/model.h"

#include <stdio.h>

#include "common/memory.h"

void send_numbered(struct pair *pair, const char *topic, int number, const char *properties,
                   answer_callback answered)
{
    char *all = text_format("UNIQ_KEY\001%032X\002%s", (unsigned)number, properties);
    ask_send((struct sim_call){pair, number, answered}, topic, all, 1);
    free(all);
}

int number_of(const struct record *record)
{
    int64_t number = -1;
    assert_true(bytes_to_int(record->body, &number));
    assert_in_range(number, 0, STEPS - 1);
    return (int)number;
}

void run_healthy(struct pair *pair, int64_t ms)
{
    for (; ms > 0; ms -= 250) {
        pair_pass_time(pair, 250);
        pair_replicate(pair, true);
    }
}

static void read_queue(struct sim_host *host, const char *topic, struct stored stored[STEPS])
{
    struct store *store = host->journal.store;
    struct queue *queue = store_find_queue(store, bytes_of(topic), 0);
    memset(stored, 0, STEPS * sizeof *stored);
    for (uint64_t offset = queue_min_offset(queue); offset < queue_max_offset(queue); offset++) {
        struct record record;
        struct slice slice;
        struct read_miss miss;
        enum read_status status = READ_COLD;
        while ((status = store_read_at(store, queue, offset, &record, &slice, &miss)) ==
               READ_COLD) {
            store_load(store, &miss, do_nothing, NULL);
            loop_run_once(host->journal.loop, 1);
        }
        assert_int_equal(status, READ_OK);
        struct stored *entry = &stored[number_of(&record)];
        *entry = (struct stored){entry->copies + 1, record.store_ms, (int64_t)offset};
        slice_release(&slice);
    }
}

void read_stored(struct pair *pair, const char *topic, struct stored stored[STEPS])
{
    struct stored on_slave[STEPS];
    read_queue(pair->master, topic, stored);
    read_queue(pair->slave, topic, on_slave);
    for (int i = 0; i < STEPS; i++)
        EXPECT(pair, stored[i].copies == on_slave[i].copies, "the nodes' queues differ");
}
