/* Wires the broker's modules together, and hands each what it needs. */
#include "node/broker/modules.h"

#include "common/memory.h"
#include "node/broker/consume/added_queues.h"
#include "node/broker/consume/pull.h"
#include "node/broker/deleter.h"
#include "node/broker/keep/keeper.h"
#include "node/broker/pop/leases.h"
#include "node/broker/pop/modes.h"
#include "node/broker/pop/pop.h"
#include "node/broker/produce.h"
#include "node/broker/quota/send_turns.h"
#include "node/broker/quota/topic_owners.h"

static void add_consuming(struct broker *broker)
{
    const struct journal *journal = broker->journal;
    const struct metadata *metadata = &broker->metadata;
    broker->clients = clients_new(journal, broker->settings, metadata, broker->access);
    broker->progress = progress_new(journal, broker->settings, metadata, broker->clients);
    broker->added_queues = added_queues_new(journal, broker->settings, metadata);
    broker->pulls = pulls_new(&(struct pull_sources){
        journal, broker->settings, metadata, broker->clients, broker->progress, broker->traffic,
        broker->quotas, .access = broker->access});
    broker->locks = locks_new(journal, broker->settings, metadata->offsets);
    broker->retries = retries_new(&(struct retry_sources){
        journal, broker->access, broker->settings, metadata, broker->locks, broker->delay,
        broker->forwarded, broker->traffic, broker->new_routes});
    broker->modes = modes_new(journal, broker->settings, metadata);
    broker->pops = pops_new(&(struct pop_sources){
        journal, broker->settings, metadata, broker->progress, broker->retries, broker->traffic,
        broker->quotas, .access = broker->access});
    broker->leases = leases_new(pops_acks(broker->pops));
    progress_add_replicated_map(broker->progress, locks_replicated_map(broker->locks));
    progress_add_replicated_map(broker->progress, modes_replicated_map(broker->modes));
}

struct broker *broker_new(const struct broker_setup *setup)
{
    const struct journal *journal = setup->journal;
    const struct node_settings *settings = setup->settings;
    struct broker *broker = NEW(struct broker);
    *broker = (struct broker){journal, setup->access, settings, setup->store_settings};
    struct metadata *metadata = &broker->metadata;
    metadata->topics = topics_new(journal, settings);
    metadata->groups = groups_new(journal, settings);
    metadata->offsets = offsets_new(journal);
    metadata->deletions = deletions_new(journal);
    metadata->shared = shared_new(journal);
    metadata->shared_groups =
        shared_groups_new(journal, settings, metadata->groups, metadata->shared);

    broker->traffic = traffic_new(journal, metadata);
    broker->quotas = quotas_new(metadata->shared, setup->access);
    broker->send_turns = send_turns_new(journal->loop, broker->quotas);
    broker->topic_owners = topic_owners_new(journal, broker->quotas);
    broker->forwarded = forwarded_new(journal);
    broker->new_routes = new_routes_new(journal);
    broker->delay = delay_new(journal, metadata, setup->delay_settings, setup->store_settings,
                              settings->broker_name);
    add_consuming(broker);
    broker->transactions =
        transactions_new(journal, setup->access, settings, metadata, broker->clients);
    broker->produce = produce_new(&(struct produce_sources){
        journal, settings, metadata->topics, broker->retries, broker->transactions, broker->delay,
        broker->forwarded, broker->traffic, broker->new_routes});
    broker->deleter = deleter_new(journal, metadata, broker->progress);
    broker->keeper = keeper_new(journal, metadata, setup->store_settings);
    return broker;
}

void broker_start(struct broker *broker)
{
    delay_start(broker->delay);
}

void broker_save_progress(struct broker *broker)
{
    struct refusal refusal;
    if (!journal_is_master(broker->journal))
        return;
    send_turns_release(broker->send_turns);
    transactions_note_progress(broker->transactions);
    pops_note_progress(broker->pops);
    (void)progress_flush(broker->progress, &refusal);
}

void broker_flush(struct broker *broker)
{
    delay_flush(broker->delay);
    broker_save_progress(broker);
}

void broker_stop(struct broker *broker)
{
    keeper_stop(broker->keeper);
    added_queues_stop(broker->added_queues);
    send_turns_stop(broker->send_turns);
    new_routes_stop(broker->new_routes);
    pops_stop(broker->pops);
    pulls_stop(broker->pulls);
}

void broker_free(struct broker *broker)
{
    keeper_free(broker->keeper);
    deleter_free(broker->deleter);
    produce_free(broker->produce);
    transactions_free(broker->transactions);
    leases_free(broker->leases);
    pops_free(broker->pops);
    modes_free(broker->modes);
    retries_free(broker->retries);
    locks_free(broker->locks);
    pulls_free(broker->pulls);
    added_queues_free(broker->added_queues);
    progress_free(broker->progress);
    clients_free(broker->clients);
    delay_free(broker->delay);
    new_routes_free(broker->new_routes);
    forwarded_free(broker->forwarded);
    topic_owners_free(broker->topic_owners);
    send_turns_free(broker->send_turns);
    quotas_free(broker->quotas);
    traffic_free(broker->traffic);
    shared_groups_free(broker->metadata.shared_groups);
    shared_free(broker->metadata.shared);
    deletions_free(broker->metadata.deletions);
    offsets_free(broker->metadata.offsets);
    groups_free(broker->metadata.groups);
    topics_free(broker->metadata.topics);
    free(broker);
}
