#include "node/features.h"

#include "common/memory.h"
#include "node/admin/group_settings.h"
#include "node/admin/runtime.h"
#include "node/broker/delay/delay.h"
#include "node/broker/pop/pop.h"
#include "node/broker/send/reply.h"
#include "node/broker/transaction/transactions.h"
#include "node/cluster/mirror.h"
#include "node/monitor/monitor.h"
#include "node/remoting/assignment.h"

struct features {
    struct metadata metadata;
    struct registration *registration;
    struct produce *produce;
    struct delay *delay;
    struct clients *clients;
    struct progress *progress;
    struct pulls *pulls;
    struct locks *locks;
    struct retries *retries;
    struct transactions *transactions;
    struct replies replies;
    struct assignments *assignments;
    struct pops *pops;
    struct mirror *mirror;
    struct admin admin;
    struct runtime *runtime;
    struct group_settings *group_settings;
    struct monitor monitor;
};

static void add_administration(struct features *features, struct node_config *config,
                               struct server *server)
{
    static const struct request_type *const tables[] = {topic_requests,      group_requests,
                                                        connection_requests, statistics_requests,
                                                        message_requests,    reset_requests};
    features->admin =
        (struct admin){.metadata = &features->metadata,
                       .clients = features->clients,
                       .progress = features->progress,
                       .deleter = deleter_new(&features->metadata, features->progress),
                       .delay = features->delay,
                       .registration = features->registration};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        server_add_handlers(server, tables[i], &features->admin);
    features->runtime = runtime_new(&features->admin, features->pulls, server);
    features->group_settings = group_settings_new(&features->admin, config->table, server);
}

struct features *features_new(const struct journal *journal, struct node_config *config,
                              struct server *server)
{
    struct features *features = NEW(struct features);
    struct metadata *metadata = &features->metadata;
    metadata->journal = journal;
    metadata->settings = &config->node;
    metadata->topics = topics_new(journal, &config->node);
    metadata->groups = groups_new(journal, &config->node);
    metadata->offsets = offsets_new(journal);
    metadata->deletions = deletions_new(journal);
    metadata->traffic = traffic_new(metadata);

    features->registration = registration_new(metadata, &config->identity);
    features->produce = produce_new(metadata, &config->store, server);
    features->delay =
        delay_new(metadata, &config->delay, &config->store, features->produce, server);
    features->clients = clients_new(metadata, server);
    features->progress = progress_new(metadata, server);
    features->pulls = pulls_new(metadata, features->clients, features->progress, server);
    features->locks = locks_new(metadata, server);
    features->retries = retries_new(metadata, features->produce, features->locks, server);
    features->transactions =
        transactions_new(metadata, features->produce, features->clients, server);
    features->replies = (struct replies){config, clients_producers(features->clients)};
    server_add_handlers(server, reply_requests, &features->replies);
    features->assignments =
        assignments_new(metadata, features->clients, features->registration, server);
    features->pops = pops_new(metadata, features->progress, features->retries, server);
    progress_add_replicated_map(features->progress, locks_replicated_map(features->locks));
    progress_add_replicated_map(features->progress, assignments_modes(features->assignments));
    features->mirror =
        mirror_new(metadata, assignments_modes(features->assignments), features->delay);
    add_administration(features, config, server);
    features->monitor =
        (struct monitor){metadata, &config->identity, features->clients, features->delay, server};
    monitor_init(&features->monitor);
    return features;
}

bool features_start(struct features *features, struct error *err)
{
    const struct metadata *metadata = &features->metadata;
    return replicated_map_start(topics_replicated_map(metadata->topics), err) &&
           assignments_start(features->assignments, err) &&
           replicated_map_start(groups_replicated_map(metadata->groups), err) &&
           replicated_map_start(offsets_replicated_map(metadata->offsets), err) &&
           delay_start(features->delay, err);
}

bool features_serve_http(struct features *features, struct error *err)
{
    return monitor_listen(&features->monitor, err);
}

struct registration *features_registration(const struct features *features)
{
    return features->registration;
}

void features_save_progress(struct features *features)
{
    struct refusal refusal;
    if (!journal_is_master(features->metadata.journal))
        return;
    transactions_note_progress(features->transactions);
    pops_note_progress(features->pops);
    (void)progress_flush(features->progress, &refusal);
}

void features_flush(struct features *features)
{
    delay_flush(features->delay);
    features_save_progress(features);
}

void features_stop(struct features *features)
{
    mirror_stop(features->mirror);
    monitor_stop(&features->monitor);
    pops_stop(features->pops);
    pulls_stop(features->pulls);
    registration_stop(features->registration);
}

void features_free(struct features *features)
{
    monitor_release(&features->monitor);
    group_settings_free(features->group_settings);
    runtime_free(features->runtime);
    deleter_free(features->admin.deleter);
    mirror_free(features->mirror);
    pops_free(features->pops);
    assignments_free(features->assignments);
    transactions_free(features->transactions);
    retries_free(features->retries);
    locks_free(features->locks);
    pulls_free(features->pulls);
    progress_free(features->progress);
    clients_free(features->clients);
    delay_free(features->delay);
    produce_free(features->produce);
    registration_free(features->registration);
    traffic_free(features->metadata.traffic);
    deletions_free(features->metadata.deletions);
    offsets_free(features->metadata.offsets);
    groups_free(features->metadata.groups);
    topics_free(features->metadata.topics);
    free(features);
}
