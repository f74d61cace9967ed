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

REPLACE(bool, replica_knows_time, (const struct replica *replica))
{
    (void)replica;
    return true;
}

bool replica_may_lack_records(const struct replica *replica, uint64_t *from)
{
    *from = replica->led_from;
    return replica->may_lack_records;
}

REPLACE(bool, replica_is_under_apache, (const struct replica *replica))
{
    (void)replica;
    return false;
}

REPLACE(int64_t, replica_route_grace_ms, (const struct replica *replica))
{
    (void)replica;
    return 0;
}

/* There is no nameserver to tell. */
REPLACE(void, registration_when_told,
        (struct registration * registration, void (*told)(void *arg, bool heard), void *arg))
{
    (void)registration;
    told(arg, true);
}

static void start(struct sim_host *host)
{
    struct error err;
    struct journal *journal = &host->journal;
    host->replica = (struct replica){0};
    host->server = server_new(journal->loop);
    journal->store = store_open(journal->loop, &host->config.store, host->config.store_host, &err);
    if (!journal->store)
        fail_msg("%s", err.text);
    host->features = features_new(journal, &host->config, host->server);
    if (!store_recover(journal->store, false, &err) || !features_start(host->features, &err) ||
        !server_listen(host->server, "127.0.0.1", 0, &err))
        fail_msg("%s", err.text);
    char *address = text_format("127.0.0.1:%d", server_port(host->server));
    host->client = client_new(journal->loop, address);
    free(address);
}

static void stop(struct sim_host *host)
{
    struct error err;
    client_free(host->client);
    features_stop(host->features);
    server_close(host->server);
    if (!store_close(host->journal.store, &err))
        fail_msg("%s", err.text);
    features_free(host->features);
    server_free(host->server);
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
