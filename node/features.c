#include "node/features.h"

#include "common/auth/managed.h"
#include "common/memory.h"
#include "node/apache/mirror.h"
#include "node/broker/new_routes.h"
#include "node/broker/state/shared.h"
#include "node/grpc/adapter.h"
#include "node/monitor/monitor.h"
#include "node/private_store.h"
#include "node/remoting/admin/audit.h"
#include "node/remoting/admin/group_settings.h"
#include "node/remoting/admin/runtime.h"
#include "node/remoting/throttling.h"

struct features {
    const struct publisher *publisher;
    struct broker *broker;
    struct latencies *latencies;
    struct spreading *spreading;
    struct registration *registration;
    struct takeover *takeover;
    struct mirror *mirror;
    struct forwarding *forwarding;
    struct remoting remoting;
    struct grpc_adapter *grpc;
    struct admin admin;
    struct runtime *runtime;
    struct node_audit *audit;
    struct group_settings *group_settings;
    struct monitor monitor;
};

static void add_administration(struct features *features, struct node_config *config,
                               struct server *server)
{
    static const struct request_type *const tables[] = {
        topic_requests,       group_requests,   document_requests, connection_requests,
        statistics_requests,  message_requests, reset_requests,    rate_requests,
        all_groups_requests,  storage_requests, keeping_requests,  replication_requests,
        transaction_requests, quota_requests,   moving_requests,   account_requests};
    const struct broker *broker = features->broker;
    features->admin = (struct admin){.remoting = &features->remoting,
                                     .access = broker->access,
                                     .journal = broker->journal,
                                     .settings = broker->settings,
                                     .metadata = &broker->metadata,
                                     .clients = broker->clients,
                                     .progress = broker->progress,
                                     .modes = broker->modes,
                                     .delay = broker->delay,
                                     .takeover = features->takeover,
                                     .listings = listings_new(broker->journal->loop),
                                     .registration = features->registration,
                                     .traffic = broker->traffic,
                                     .address = config->identity.address};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        server_add_handlers(server, tables[i], &features->admin);
    features->audit = node_audit_new(&features->admin, server);
    access_follow(broker->access, shared_table(broker->metadata.shared), config->node.cluster_name);
    features->runtime = runtime_new(&features->admin, features->publisher, server);
    features->group_settings = group_settings_new(&features->admin, config->table, server);
}

/* The group that was forgotten may be this one, which a nameserver's answer shows. */
static void register_again(void *registration, const struct definition *forgotten)
{
    (void)forgotten;
    registration_refresh(registration);
}

static void route_told(void *route, bool heard)
{
    (void)heard;
    new_route_announced(route);
}

static void announce_route(void *registration, struct new_route *route)
{
    registration_when_told(registration, route_told, route);
}

struct features *features_new(const struct journal *journal, struct admission *admission,
                              const struct publisher *publisher, struct node_config *config,
                              struct server *server)
{
    struct features *features = NEW(struct features);
    struct broker *broker = features->broker = broker_new(&(struct broker_setup){
        journal, config->identity.access, &config->node, &config->store, &config->delay});
    if (access_is_on(broker->access))
        store_keep_private(&config->store);
    features->latencies = latencies_new(journal->loop);
    features->spreading = spreading_new(journal->loop, broker->metadata.shared,
                                        config->node.cluster_name, access_is_on(broker->access));
    features->registration = registration_new(journal, &config->node, broker->metadata.topics,
                                              &config->identity, features->spreading, admission);
    definitions_watch(shared_table(broker->metadata.shared), DEFINED_FORGOTTEN, register_again,
                      features->registration);
    new_routes_announce_by(broker->new_routes, announce_route, features->registration);
    /* With fixed roles, a master may outlast both slaves that an assignment would list. */
    if (config->ha.controller_mode)
        registration_offer_spread_polls(features->registration);
    features->publisher = publisher;
    features->takeover = takeover_new(broker);
    features->mirror = mirror_new(journal, features->takeover);

    server_add_gate(server, admit_connection, &features->remoting);
    features->forwarding = forwarding_new(journal->loop, server, admission);
    features->remoting = (struct remoting){broker, &config->node, config->store_host,
                                           features->latencies, features->registration};
    remoting_serve(&features->remoting, server);
    add_administration(features, config, server);
    features->grpc = grpc_adapter_new(&(struct grpc_sources){
        journal->loop, server, broker->access, broker, admission, features->latencies,
        features->registration, &config->node, &config->store.max_message_bytes});

    features->monitor = (struct monitor){.broker = broker,
                                         .journal = journal,
                                         .admission = admission,
                                         .settings = &config->node,
                                         .metadata = &broker->metadata,
                                         .traffic = broker->traffic,
                                         .latencies = features->latencies,
                                         .identity = &config->identity,
                                         .publisher = publisher,
                                         .clients = broker->clients,
                                         .delay = broker->delay,
                                         .server = server};
    monitor_init(&features->monitor);
    return features;
}

bool features_start(struct features *features, struct error *err)
{
    if (!takeover_start(features->takeover, err))
        return false;
    broker_start(features->broker);
    return true;
}

bool features_listen(struct features *features, struct error *err)
{
    const struct node_settings *settings = features->broker->settings;
    struct grpc_server *grpc = grpc_adapter_server(features->grpc);
    /* The one port between listenPort - 2 and + 2 that is free, so nodes need no more room. */
    uint16_t usual_port = (uint16_t)(settings->port - 1);
    if (!monitor_listen(&features->monitor, err) ||
        !grpc_server_listen(grpc, settings->bind_name, settings->grpc_port, usual_port, err))
        return false;
    registration_set_grpc_port(features->registration, grpc_server_port(grpc));
    return true;
}

void features_close(struct features *features)
{
    grpc_server_close(grpc_adapter_server(features->grpc));
}

struct broker *features_broker(const struct features *features)
{
    return features->broker;
}

struct registration *features_registration(const struct features *features)
{
    return features->registration;
}

void features_stop(struct features *features)
{
    listings_stop(features->admin.listings);
    mirror_stop(features->mirror);
    monitor_stop(&features->monitor);
    broker_stop(features->broker);
    registration_stop(features->registration);
}

void features_free(struct features *features)
{
    monitor_release(&features->monitor);
    group_settings_free(features->group_settings);
    runtime_free(features->runtime);
    node_audit_free(features->audit);
    grpc_adapter_free(features->grpc);
    remoting_release(&features->remoting);
    forwarding_free(features->forwarding);
    listings_free(features->admin.listings);
    mirror_free(features->mirror);
    takeover_free(features->takeover);
    registration_free(features->registration);
    spreading_free(features->spreading);
    latencies_free(features->latencies);
    broker_free(features->broker);
    free(features);
}
