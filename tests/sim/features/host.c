#include "tests/sim/features/host.h"

#include <stdio.h>

#include "common/file.h"
#include "common/memory.h"
#include "ha/continuity.h"
#include "tests/sim/features/wrap.h"
#include "tests/unit/store/rig.h"

#define SEGMENT_BYTES 65536

REPLACE(enum role, replica_role, (const struct replica *replica))
{
    return replica->leads ? ROLE_MASTER : ROLE_SLAVE;
}

REPLACE(int64_t, replica_term, (const struct replica *replica))
{
    return replica->term;
}

REPLACE(bool, replica_may_append, (const struct replica *replica, struct error *why))
{
    *why = (struct error){.text = "this node is a slave"};
    return replica->leads;
}

REPLACE(void, replica_watch, (struct replica * replica, callback changed, void *arg))
{
    INVARIANT(replica->watcher_count < WATCHERS_MAX);
    replica->watchers[replica->watcher_count++] = (struct task){changed, arg};
}

REPLACE(bool, replica_has_room, (const struct replica *replica, struct error *why))
{
    (void)replica, (void)why;
    return true;
}

REPLACE(bool, replica_knows_time, (const struct replica *replica))
{
    (void)replica;
    return true;
}

enum continuity replica_continuity(const struct replica *replica, uint64_t since, uint64_t *from)
{
    bool follows_recovery = replica->recovered_at && replica->recovered_at >= since;
    *from = follows_recovery ? replica->recovered_at : replica->led_from;
    if (follows_recovery)
        return LOG_GIVEN_UP;
    return replica->may_lack_records ? LOG_UNPROVEN : LOG_WHOLE;
}

REPLACE(bool, replica_is_under_apache, (const struct replica *replica))
{
    (void)replica;
    return false;
}

REPLACE(bool, replica_is_stale, (const struct replica *replica))
{
    const struct sim_host *host = CONTAINER_OF(replica, struct sim_host, replica);
    return store_ends(host->journal.store).applied < replica->fresh_end;
}

REPLACE(void, replica_note_deletion, (struct replica * replica))
{
    (void)replica;
}

static bool is_open(const struct client_session *session)
{
    return CONTAINER_OF(session, struct sim_session, session)->host->is_up;
}

/* Each simulated consumer reads the one queue, whoever else is in its group. */
static void ignore_rebalance(struct client_session *session, struct bytes group)
{
    (void)session;
    (void)group;
}

static const struct session_type session_type = {is_open, ignore_rebalance};

struct sim_session sim_host_connect(struct sim_host *host)
{
    return (struct sim_session){{&session_type}, host};
}

static void start(struct sim_host *host)
{
    struct error err;
    struct journal *journal = &host->journal;
    host->replica = (struct replica){0};
    journal->leader_watch = leader_watch_new(journal->replica);
    journal->store = store_open(journal->loop, &host->config.store, host->config.store_host, &err);
    if (!journal->store)
        fail_msg("%s", err.text);
    const struct node_config *config = &host->config;
    host->broker = broker_new(
        &(struct broker_setup){journal, NULL, &config->node, &config->store, &config->delay});
    if (!store_recover(journal->store, false, &err))
        fail_msg("%s", err.text);
    broker_start(host->broker);
    host->usual = sim_host_connect(host);
    host->is_up = true;
}

static void stop(struct sim_host *host)
{
    struct error err;
    host->is_up = false;
    broker_session_closed(host->broker, &host->usual.session);
    broker_stop(host->broker);
    if (!store_close(host->journal.store, &err))
        fail_msg("%s", err.text);
    broker_free(host->broker);
    leader_watch_free(host->journal.leader_watch);
}

void sim_host_create(struct sim_host *host, struct loop *loop)
{
    const char *scratch = getenv("TMPDIR");
    *host = (struct sim_host){.journal = {.loop = loop, .replica = &host->replica}};
    host->root = text_format("%s/gantry-sim-XXXXXX", scratch ? scratch : "/tmp");
    assert_non_null(mkdtemp(host->root));
    char *settings[] = {text_format("storePathRootDir=%s", host->root),
                        "brokerIP1=127.0.0.1",
                        "logLevel=error",
                        "namesrvAddr=",
                        "flushDiskType=ASYNC_FLUSH",
                        "mappedFileSizeConsumeQueue=2000",
                        "maxHashSlotNum=64",
                        "maxIndexNum=500",
                        "messageDelayLevel=1s 2s",
                        "queueLockTimeout=3000",
                        "transactionCheckMax=1000"};
    struct error err;
    node_config_init(&host->config);
    if (!node_config_load(&host->config, NULL, settings, COUNT_OF(settings), &err))
        fail_msg("%s", err.text);
    free(settings[0]);
    host->config.store.segment_bytes = SEGMENT_BYTES;
    start(host);
}

void sim_host_destroy(struct sim_host *host)
{
    struct error err;
    stop(host);
    assert_true(folder_remove(host->root, &err));
    node_config_free(&host->config);
    free(host->root);
}

void sim_host_crash(struct sim_host *host)
{
    struct error err;
    char *image = text_format("%s.image", host->root);
    copy_folder(host->root, image);
    stop(host);
    assert_true(folder_remove(host->root, &err));
    assert_int_equal(rename(image, host->root), 0);
    free(image);
    start(host);
}

void sim_host_set_role(struct sim_host *host, bool leads, int64_t term)
{
    struct replica *replica = &host->replica;
    replica->leads = leads;
    replica->term = term;
    replica->led_from = store_ends(host->journal.store).appended;
    if (!leads)
        store_abandon_waiters(host->journal.store);
    for (size_t i = 0; i < replica->watcher_count; i++)
        replica->watchers[i].run(replica->watchers[i].arg);
}
