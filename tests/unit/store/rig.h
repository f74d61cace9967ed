/* A store in a scratch folder, with one part that checks how it is fed. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/clock.h"
#include "store/replicate.h"

#define RIG_SEGMENT_BYTES 16384
#define RIG_TIMEOUT_MS 30000

/* Counts the messages that it is given, and fails the test if one comes twice or out of order. */
struct tally {
    int64_t messages;
    uint64_t end;
    int64_t applied_here; /* Since the store was opened. */
    int64_t observed;     /* Since it was loaded. */
    uint64_t oldest_needed;
    bool refuses_state;
};

struct rig {
    char *root;
    struct loop *loop;
    struct settings *settings;
    struct store_settings values;
    struct store *store;
    struct tally tally;
    bool applies_tail;
    bool confirms; /* Confirms what is durable, as a lone master does. */
    int events[STORE_FAILED + 1];
    void (*prepare)(struct rig *rig); /* Between open and recover. May be NULL. */
    void *arg;
};

/* For cmocka: *state is a rig with small files, whose store is not open yet. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)
struct rig *rig_new(struct loop *shared_loop);
void rig_free(struct rig *rig);

void rig_set(struct rig *rig, const char *key, const char *value);
bool rig_try_open(struct rig *rig, struct error *err);
void rig_open(struct rig *rig);
void rig_close(struct rig *rig);
/* Leaves the store closed, with the files that kill -9 would have left at this moment. */
void rig_kill(struct rig *rig);

#define RUN_UNTIL(rig, condition)                                                                  \
    for (int64_t deadline_ms = steady_ms() + RIG_TIMEOUT_MS; !(condition);                         \
         loop_run_once((rig)->loop, 2))                                                            \
        if (steady_ms() > deadline_ms)                                                             \
    fail_msg("timed out waiting for %s", #condition)

/* Every message's body follows from its number. The result borrows from room. */
#define RIG_BODY_MAX_BYTES 400
struct record rig_message(const char *topic, int number, uint8_t room[RIG_BODY_MAX_BYTES]);
/* Appends the messages from first on as one batch, and returns where it starts. */
uint64_t rig_append(struct rig *rig, const char *topic, int first, int count);
/* Appends them one by one, and runs the loop until they are applied. */
void rig_send(struct rig *rig, const char *topic, int first, int count);
void rig_settle(struct rig *rig);
void rig_await_checkpoint(struct rig *rig);
/* The topic's queue 0 holds these messages, each at the offset that is its number, and no others.
 */
void rig_expect_queue(struct rig *rig, const char *topic, uint64_t min, uint64_t max);

/* The end of a truncation, a reseed or a sync. */
struct completion {
    bool ended;
    bool ok;
    struct error err;
};
void completion_end(void *completion, const struct error *err);
struct completion rig_truncate(struct rig *rig, uint64_t end, bool quarantine);
/* Copies the log that to lacks, as replication does, in pieces of at most piece_bytes. */
void rig_copy_log(struct rig *from, struct rig *to, size_t piece_bytes);

/* Paths are under the root. The text lasts until the next call. */
const char *rig_path(const struct rig *rig, const char *name);
size_t rig_count_files(const struct rig *rig, const char *folder);
void rig_remove(const struct rig *rig, const char *name);
void rig_write_file(const struct rig *rig, const char *name, uint64_t position, struct bytes bytes);
void rig_write_log(const struct rig *rig, uint64_t offset, struct bytes bytes);
void rig_read_log(const struct rig *rig, uint64_t offset, size_t size, struct buffer *out);
void copy_folder(const char *from, const char *to);

#define assert_mentions(text, part)                                                                \
    if (!strstr(text, part))                                                                       \
    fail_msg("\"%s\" does not mention \"%s\"", text, part)
