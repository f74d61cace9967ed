/* A node's life: start-up, the report that it is ready, and an orderly stop. */
#include "node/node.h"

#include <errno.h>
#include <stdio.h>

#include "common/auth/reach.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/tls/tls.h"
#include "common/remoting/gate.h"
#include "common/service.h"
#include "common/settings/reload.h"
#include "ha/repair/startup_repair.h"
#include "node/bucket/publisher.h"
#include "node/cluster/drain.h"
#include "node/features.h"
#include "store/repair/repairer.h"

/* On fixed roles a role is known in moments, unless a peer is silent. */
#define ROLE_WAIT_MS 5000
#define FORWARDED_DRAIN_MS 1000
/* Each may uncover damage that recovery had not reached yet. */
#define STARTUP_REPAIRS_MAX 4

struct node {
    struct node_config config;
    struct journal journal;
    struct server *server;
    struct access *access;
    struct admission *admission;
    struct drain *drain;
    struct publisher *publisher;
    struct features *features;
    struct timer *role_timer;
    struct repair_stats repaired;
    struct error failure;
    bool has_failed;
    bool has_served;
    bool announcing;
    bool stopping;
};

static void report_ready(void *arg, bool heard)
{
    struct node *node = arg;
    if (node->stopping)
        return;
    static const char *const roles[] = {[ROLE_UNDECIDED] = "waiting for its role",
                                        [ROLE_SLAVE] = "a slave",
                                        [ROLE_MASTER] = "the master"};
    const struct identity *identity = &node->config.identity;
    if (!*identity->nameservers)
        log_warn("namesrvAddr is not set, so clients will not find this node");
    char *guarantee = replica_describe_guarantee(node->journal.replica);
    char *line = text_format("GantryMQ node of %s ready on %s, %s%s", identity->broker_name,
                             identity->address, roles[replica_role(node->journal.replica)],
                             heard ? "" : ", but no nameserver has answered yet");
    printf("%s\n%s\n", line, guarantee);
    fflush(stdout);
    service_notify(SERVICE_READY);
    if (*node->config.node.log_folder)
        log_info("%s. %s", line, guarantee);
    free(line);
    free(guarantee);
}

static void announce(void *arg)
{
    struct node *node = arg;
    if (node->announcing || node->stopping)
        return;
    node->announcing = true;
    struct registration *registration = features_registration(node->features);
    registration_start(registration);
    registration_when_told(registration, report_ready, node);
}

/* In controller mode a role may have to wait for other nodes, or for an operator. */
static void announce_if_ready(void *arg)
{
    struct node *node = arg;
    const struct replica *replica = node->journal.replica;
    if (node->config.ha.controller_mode ? replica_has_started(replica)
                                        : replica_role(replica) != ROLE_UNDECIDED)
        announce(node);
}

static void stop_loop(void *arg)
{
    loop_stop(arg);
}

static void begin_stop(void *arg)
{
    struct node *node = arg;
    if (node->stopping)
        return;
    node->stopping = true;
    log_info("stopping");
    service_notify(SERVICE_STOPPING);
    broker_flush(features_broker(node->features));
    replica_stop(node->journal.replica, stop_loop, node->journal.loop);
}

/* Only a start can tell what the disk still holds, and a supervisor notices only an exit. */
static void stop_if_failed(void *arg)
{
    struct node *node = arg;
    const char *why = replica_failure(node->journal.replica);
    if (!why)
        return;
    node->has_failed = true;
    error_set(&node->failure, "%s", why);
    begin_stop(node);
}

static void on_stop_signal(void *arg)
{
    struct node *node = arg;
    if (!node->drain && !node->stopping) {
        broker_save_progress(features_broker(node->features));
        node->drain = drain_start(&node->journal, node->admission, begin_stop, node);
        if (node->drain)
            return;
    }
    begin_stop(node);
}

static void reopen_log(void *arg)
{
    struct node *node = arg;
    struct error err;
    if (!node_config_open_log(&node->config, &err))
        log_error("the log goes on in its old file: %s", err.text);
}

static void register_again(void *arg)
{
    struct node *node = arg;
    if (node->features)
        registration_refresh(features_registration(node->features));
}

static bool listen_for_clients(struct node *node, struct error *err)
{
    const struct node_settings *settings = &node->config.node;
    if (!server_listen(node->server, settings->bind_name, (uint16_t)settings->port, err))
        return error_context(err, "listenPort");
    return server_listen(node->server, settings->bind_name, (uint16_t)(settings->port - 2), err) ||
           error_context(err, "listenPort - 2, which some clients use");
}

static bool control_access(struct node *node, struct error *err)
{
    struct node_config *config = &node->config;
    struct access *access = access_open(node->journal.loop, &config->access, config->path, err);
    if (!access)
        return false;
    node->access = config->identity.access = access;
    access_guard(access, node->server, true);
    const struct named_machines others[] = {
        {"namesrvAddr", config->node.nameservers, MACHINES_ADDRESSES},
        {"haMasterAddress", config->ha.master_ha_address, MACHINES_ADDRESSES},
        {"groupAddress", config->node.group_address, MACHINES_ADDRESSES},
        {"brokerIP1", config->node.advertised_host, MACHINES_HOSTS},
        {"brokerIP2", config->node.advertised_ha_host, MACHINES_HOSTS},
        {"insideHost", config->node.inside_host, MACHINES_HOSTS},
        {NULL}};
    return access_check_reach(access, config->node.bind_name, others, err);
}

static bool start(struct node *node, struct error *err)
{
    struct node_config *config = &node->config;
    struct journal *journal = &node->journal;
    journal->store = store_open(journal->loop, &config->store, config->store_host, err);
    if (!journal->store)
        return false;
    repair_stats_add(repairer_stats(store_repairer(journal->store)), &node->repaired);
    journal->replica = replica_new(journal->loop, journal->store, node->server, &config->identity,
                                   &config->ha, err);
    if (!journal->replica)
        return false;
    journal->leader_watch = leader_watch_new(journal->replica);
    node->admission = admission_new(journal, config->ha.controller_mode, config->ha.drain_ms);
    node->publisher = publisher_new(journal, &config->bucket, &config->identity);
    node->features = features_new(journal, node->admission, node->publisher, config, node->server);
    replica_watch(journal->replica, announce_if_ready, node);
    replica_watch(journal->replica, stop_if_failed, node);
    /* Ports open last: peers take a refused connection as the sign that this node is down. */
    if (!publisher_open(node->publisher, err) ||
        !store_recover(journal->store, replica_applies_tail(journal->replica), err) ||
        !features_start(node->features, err) || !listen_for_clients(node, err) ||
        !replica_start(journal->replica, err) || !features_listen(node->features, err))
        return false;
    timer_once(node->role_timer, ROLE_WAIT_MS);
    announce_if_ready(node);
    return true;
}

static void stop_serving(struct node *node)
{
    int64_t deadline_ms = steady_ms() + FORWARDED_DRAIN_MS;
    while (admission_is_busy(node->admission) && steady_ms() < deadline_ms)
        loop_run_once(node->journal.loop, 10);
    admission_stop(node->admission);
    features_stop(node->features);
    /* Senders still waiting get their answer before their connections close. */
    store_abandon_waiters(node->journal.store);
    loop_run_once(node->journal.loop, 0);
}

static bool take_down(struct node *node, struct error *err)
{
    drain_free(node->drain);
    if (node->features) {
        features_close(node->features);
        publisher_stop(node->publisher);
    }
    server_close(node->server);
    bool ok = !node->journal.store || store_close(node->journal.store, err);
    if (node->features) {
        admission_stop(node->admission);
        features_free(node->features);
        publisher_free(node->publisher);
        admission_free(node->admission);
        leader_watch_free(node->journal.leader_watch);
    }
    if (node->journal.replica)
        replica_free(node->journal.replica);
    server_free(node->server);
    access_close(node->access);
    return ok;
}

static bool serve(struct node *node, struct error *err)
{
    struct loop *loop = loop_new();
    node->journal.loop = loop;
    node->server = server_new(loop);
    server_configure(node->server, &node->config.server);
    node->role_timer = timer_new(loop, announce, node);
    loop_on_stop_signal(loop, on_stop_signal, node);
    struct reloader *reloader =
        reloader_new(loop, node->config.table, reopen_log, register_again, node);
    struct address_group *nameservers = address_group_follow(
        loop, node->config.node.nameservers, node->config.nameservers, register_again, node);
    bool started = control_access(node, err) && start(node, err);
    node->has_served = started;
    if (started) {
        loop_run(loop);
        stop_serving(node);
    }
    node->stopping = true;
    address_group_free(nameservers);
    reloader_free(reloader);
    struct error later;
    bool closed = take_down(node, started ? err : &later);
    timer_free(node->role_timer);
    loop_free(loop);
    if (node->has_failed)
        *err = node->failure;
    return started && closed && !node->has_failed;
}

static bool run_startup_repair(struct node *node, bool *has_changed, struct error *err)
{
    struct node_config *config = &node->config;
    struct loop *loop = node->journal.loop;
    struct startup_repair *startup_repair = startup_repair_start(
        loop, node->server, &config->identity, &config->store, &config->ha, err);
    if (!startup_repair)
        return false;
    bool listens = listen_for_clients(node, err);
    if (listens)
        loop_run(loop);
    server_close(node->server);
    return startup_repair_end(startup_repair, &node->repaired, has_changed, err) && listens;
}

/* Says whether starting is worth another try. */
static bool repair_store(struct node *node, const struct error *damage)
{
    log_warn("trying to repair the store: %s", damage->text);
    *node = (struct node){.config = node->config, .repaired = node->repaired};
    struct loop *loop = node->journal.loop = loop_new();
    node->server = server_new(loop);
    server_configure(node->server, &node->config.server);
    loop_on_stop_signal(loop, stop_loop, loop);
    struct error err;
    bool has_changed = false;
    bool ok = control_access(node, &err) && run_startup_repair(node, &has_changed, &err);
    if (!ok)
        log_error("cannot repair the store: %s", err.text);
    (void)take_down(node, &err);
    loop_free(loop);
    return ok && has_changed;
}

static bool serve_or_repair(struct node *node, struct error *err)
{
    for (int repairs = 0; !serve(node, err); repairs++)
        if (node->has_served || err->system_code != CAUSE_DAMAGED ||
            repairs == STARTUP_REPAIRS_MAX || !repair_store(node, err))
            return false;
    return true;
}

bool node_run(const char *config_path, char *const *overrides, size_t override_count,
              struct error *err)
{
    struct node node = {0};
    memory_free_promptly();
    node_config_init(&node.config);
    bool ok = node_config_load(&node.config, config_path, overrides, override_count, err)
                  ? tls_start(&node.config.server.tls, err) && serve_or_repair(&node, err)
                  : err->system_code == ECANCELED;
    tls_stop();
    node_config_free(&node.config);
    return ok;
}
