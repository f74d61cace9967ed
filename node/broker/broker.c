/* The operations of broker.h: each authorizes its caller, and hands the work to a module. Where a
 * topic is known only from a stored record, the module that reads it authorizes that. */
#include "node/broker/broker.h"

#include "common/clock.h"
#include "common/memory.h"
#include "ha/freshness.h"
#include "node/broker/audited.h"
#include "node/broker/consume/pull.h"
#include "node/broker/deleter.h"
#include "node/broker/keep/trim.h"
#include "node/broker/modules.h"
#include "node/broker/pop/leases.h"
#include "node/broker/pop/modes.h"
#include "node/broker/pop/pop.h"
#include "node/broker/produce.h"
#include "node/broker/quota/send_turns.h"
#include "node/broker/quota/topic_owners.h"
#include "node/broker/state/attributes.h"
#include "node/broker/topic_changes.h"
#include "store/properties.h"

static bool may_consume(struct broker *broker, const struct caller *caller,
                        struct position position, struct refusal *refusal)
{
    return authorize_consumer(broker->access, caller, position.group, position.topic, refusal);
}

static bool accept_send(struct broker *broker, const struct caller *caller, struct send *send,
                        struct refusal *refusal)
{
    struct send_limits limits = {broker->settings,
                                 (size_t)broker->store_settings->max_message_bytes};
    return authorize_topic(broker->access, caller, send->topic, RIGHT_PUB, refusal) &&
           (!send->is_restored ||
            authorize_topic(broker->access, caller, send->topic, RIGHT_CREATE, refusal)) &&
           send_prepare(send, caller, limits, refusal);
}

bool broker_send(struct broker *broker, const struct caller *caller, struct send *send,
                 struct refusal *refusal)
{
    if (!accept_send(broker, caller, send, refusal) ||
        !send_turns_take(broker->send_turns, caller->account, send, refusal))
        return false;
    struct bytes topic = send->topic;
    if (!topic_counts_as_new(broker, caller, topic))
        return produce_store(broker->produce, send, refusal);
    if (!topic_owners_check_room(broker->topic_owners, caller->account, 1, refusal) ||
        !produce_store(broker->produce, send, refusal))
        return false;
    topic_owners_note(broker->topic_owners, topic, caller->account);
    return true;
}

static void answer_send(void *arg)
{
    static const struct refusal doubts[] = {
        [COMMIT_NO_SLAVE] = {REASON_NO_SLAVE, {.text = "stored, but too few slaves are connected"}},
        [COMMIT_SLAVE_TIMEOUT] = {REASON_SLAVE_TIMEOUT,
                                  {.text = "stored, but a slave did not answer in time"}},
        [COMMIT_FLUSH_TIMEOUT] = {REASON_FLUSH_TIMEOUT,
                                  {.text = "appended, but the disk did not sync in time"}},
        [COMMIT_ABANDONED] = {REASON_IN_DOUBT,
                              {.text = "this node stopped leading before it confirmed the message, "
                                       "which may or may not be kept; send it again"}},
    };
    struct send_waiter *waiter = arg;
    enum commit_outcome outcome = waiter->commit.outcome;
    waiter->done(waiter, outcome == COMMIT_CONFIRMED ? NULL : &doubts[outcome]);
}

static void send_settled(struct commit_waiter *commit, enum commit_outcome outcome)
{
    (void)outcome;
    struct send_waiter *waiter = CONTAINER_OF(commit, struct send_waiter, commit);
    if (waiter->new_route)
        new_route_when_known(waiter->new_route, answer_send, waiter);
    else
        answer_send(waiter);
}

void broker_confirm_send(struct broker *broker, struct send_waiter *waiter)
{
    waiter->commit.done = send_settled;
    if (waiter->new_route)
        new_route_pin(waiter->new_route);
    store_wait(broker->journal->store, &waiter->commit);
}

static struct client_session *find_requester(const struct broker *broker, const struct send *send,
                                             struct refusal *refusal)
{
    if (send->batch) {
        refuse(refusal, REASON_BAD_MESSAGE, "a reply cannot be a batch");
        return NULL;
    }
    struct bytes id = properties_get(send->records[0].properties, BYTES("REPLY_TO_CLIENT"));
    const struct group_member *requester =
        client_registry_find_client(clients_producers(broker->clients), id);
    if (!requester)
        refuse(refusal, REASON_CLIENT_UNREACHABLE,
               "the requester \"%.*s\" that REPLY_TO_CLIENT names is not connected", BYTES_ARG(id));
    return requester ? requester->session : NULL;
}

void broker_reply(struct broker *broker, const struct caller *caller, struct send *send,
                  done_callback done, void *arg)
{
    struct refusal refusal;
    struct client_session *requester =
        accept_send(broker, caller, send, &refusal) ? find_requester(broker, send, &refusal) : NULL;
    if (requester)
        requester->type->push_reply(requester, send, done, arg);
    else
        done(arg, &refusal);
}

void broker_end_transaction(struct broker *broker, const struct caller *caller,
                            const struct transaction_end *end, done_callback done, void *arg)
{
    transactions_end(broker->transactions, caller, end, done, arg);
}

void broker_resume_transaction(struct broker *broker, const struct caller *caller, uint64_t offset,
                               done_callback done, void *arg)
{
    struct refusal refusal;
    if (authorize_admin(broker->access, caller, &refusal))
        transactions_resume(broker->transactions, offset, done, arg);
    else
        done(arg, &refusal);
}

void broker_recall(struct broker *broker, const struct caller *caller, struct bytes topic,
                   struct bytes handle, recall_callback done, void *arg)
{
    struct refusal refusal;
    if (authorize_topic(broker->access, caller, topic, RIGHT_PUB, &refusal) &&
        (broker->settings->drain != DRAIN_CLOSED ||
         refuse(&refusal, REASON_NOT_RECALLABLE,
                "this group is being drained, and its timers move to another")))
        recalls_serve(delay_recalls(broker->delay), caller, topic, handle, done, arg);
    else
        done(arg, NO_BYTES, &refusal);
}

bool broker_check_filter(struct broker *broker, struct filter_text text, struct refusal *refusal)
{
    struct filter *filter = NULL;
    bool ok = filter_parse(broker->settings, text.type, text.expression, &filter, refusal);
    filter_free(filter);
    return ok;
}

void broker_pull(struct broker *broker, const struct caller *caller,
                 const struct pull_request *request, struct pull_listener listener)
{
    struct refusal refusal;
    if (may_consume(broker, caller, request->position, &refusal))
        pulls_serve(broker->pulls, caller, request, listener);
    else
        listener.done(listener.arg, &(struct pull_result){.began_ns = steady_ns()}, &refusal);
}

void broker_commit_offset(struct broker *broker, const struct caller *caller,
                          const struct offset_commit *commit, done_callback done, void *arg)
{
    struct refusal refusal;
    if (may_consume(broker, caller, commit->position, &refusal))
        progress_serve_commit(broker->progress, caller, commit, done, arg);
    else
        done(arg, &refusal);
}

void broker_query_offset(struct broker *broker, const struct caller *caller,
                         struct position position, bool or_start, offset_callback done, void *arg)
{
    struct refusal refusal;
    if (!may_consume(broker, caller, position, &refusal)) {
        done(arg, NO_OFFSET, &refusal);
        return;
    }
    progress_serve_query(broker->progress, position, or_start, done, arg);
}

uint64_t broker_queue_bound(struct broker *broker, const struct caller *caller,
                            struct topic_queue queue, bool start)
{
    const struct queue *found =
        store_find_queue(broker->journal->store, queue.topic, queue.queue_id);
    uint64_t offset = start ? queue_min_offset(found) : queue_max_offset(found);
    rewinds_note_answer(progress_rewinds(broker->progress), caller, queue, offset, start);
    return offset;
}

void broker_send_back(struct broker *broker, const struct caller *caller,
                      const struct failed_message *failed, done_callback done, void *arg)
{
    struct refusal refusal;
    if (authorize_group(broker->access, caller, failed->group, &refusal))
        retries_send_back(broker->retries, caller, failed, done, arg);
    else
        done(arg, &refusal);
}

static bool may_lock(struct broker *broker, const struct caller *caller,
                     const struct lock_request *request, struct refusal *refusal)
{
    bool ok = authorize_group(broker->access, caller, request->group, refusal) &&
              clients_check_consumer_id(broker->clients, caller, request->group, request->client_id,
                                        refusal);
    for (size_t i = 0; ok && i < request->count; i++)
        ok = authorize_topic(broker->access, caller, request->queues[i].topic, RIGHT_SUB, refusal);
    return ok;
}

void broker_lock(struct broker *broker, const struct caller *caller,
                 const struct lock_request *request, lock_callback done, void *arg)
{
    struct refusal refusal;
    if (may_lock(broker, caller, request, &refusal))
        locks_take(broker->locks, request, done, arg);
    else
        done(arg, NULL, &refusal);
}

void broker_unlock(struct broker *broker, const struct caller *caller,
                   const struct lock_request *request, done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = may_lock(broker, caller, request, &refusal) &&
              locks_release(broker->locks, request, &refusal);
    journal_finish(broker->journal, ok, &refusal, done, arg);
}

void broker_pop(struct broker *broker, const struct caller *caller,
                const struct pop_request *request, struct pop_listener listener)
{
    struct refusal refusal;
    if (may_consume(broker, caller, request->position, &refusal) &&
        journal_admits_reads(broker->journal, &refusal))
        pops_serve(broker->pops, caller, request, listener);
    else
        listener.done(listener.arg, &(struct pop_result){0}, &refusal);
}

bool broker_count_waiting_pops(struct broker *broker, const struct caller *caller,
                               struct position position, size_t *count, struct refusal *refusal)
{
    return may_consume(broker, caller, position, refusal) &&
           pops_count_waiting(broker->pops, position, count, refusal);
}

void broker_ack(struct broker *broker, const struct caller *caller,
                const struct receipt_handle *handle, done_callback done, void *arg)
{
    struct refusal refusal;
    if (may_consume(broker, caller, handle->position, &refusal))
        acks_take(pops_acks(broker->pops), handle, done, arg);
    else
        done(arg, &refusal);
}

void broker_ack_sets(struct broker *broker, const struct caller *caller, const struct ack_set *sets,
                     size_t count, done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = may_consume(broker, caller, sets[i].first.position, &refusal);
    ok = ok && acks_take_sets(pops_acks(broker->pops), sets, count, &refusal);
    journal_finish(broker->journal, ok, &refusal, done, arg);
}

void broker_change_invisibility(struct broker *broker, const struct caller *caller,
                                const struct receipt_handle *handle, int64_t invisible_ms,
                                invisibility_callback done, void *arg)
{
    struct refusal refusal;
    if (may_consume(broker, caller, handle->position, &refusal))
        acks_change_invisibility(pops_acks(broker->pops), handle, invisible_ms, done, arg);
    else
        done(arg, (struct invisibility){0, invisible_ms}, &refusal);
}

/* Anyone may join a producer group. A member's rights are looked at before it is shown a message.
 */
bool broker_heartbeat(struct broker *broker, const struct caller *caller,
                      const struct heartbeat *heartbeat, struct refusal *refusal)
{
    return clients_take_heartbeat(broker->clients, caller, heartbeat, refusal);
}

bool broker_leave(struct broker *broker, const struct caller *caller,
                  const struct farewell *farewell, struct refusal *refusal)
{
    struct bytes group = farewell->consumer_group;
    if (group.size && !authorize_group(broker->access, caller, group, refusal))
        return false;
    clients_leave(broker->clients, caller, farewell);
    return true;
}

void broker_session_closed(struct broker *broker, struct client_session *session)
{
    clients_drop_session(broker->clients, session);
    rewinds_drop_session(progress_rewinds(broker->progress), session);
}

const struct table *broker_consumers(struct broker *broker, const struct caller *caller,
                                     struct bytes group, struct refusal *refusal)
{
    if (!authorize_group(broker->access, caller, group, refusal))
        return NULL;
    return client_registry_members(clients_consumers(broker->clients), group);
}

void broker_take_back(struct broker *broker, const struct receipt_handle *handle)
{
    const struct acks *acks = pops_acks(broker->pops);
    pop_batch_take_back(acks->sources, handle);
    long_polls_look_again(acks->waiting, handle->position);
}

void broker_lease(struct broker *broker, struct bytes holder, const struct host *from,
                  struct position position, const struct pop_result *popped)
{
    leases_add(broker->leases, holder, from, position, popped);
}

void broker_extend_leases(struct broker *broker, struct bytes holder, const struct host *from)
{
    leases_extend(broker->leases, holder, from);
}

void broker_hear_lease_connection(struct broker *broker, struct bytes holder,
                                  const struct host *from)
{
    leases_hear_connection(broker->leases, holder, from);
}

void broker_end_leases(struct broker *broker, struct bytes holder, int64_t after_ms)
{
    leases_end(broker->leases, holder, after_ms);
}

bool broker_group_is_fifo(const struct broker *broker, struct bytes group)
{
    const struct group *found = groups_find(broker->metadata.groups, group);
    return found && found->is_fifo;
}

bool broker_retry_policy(struct broker *broker, const struct caller *caller, struct bytes group,
                         struct retry_policy *policy, struct refusal *refusal)
{
    if (!authorize_group(broker->access, caller, group, refusal))
        return false;
    const struct group *found = groups_need(broker->metadata.groups, group, refusal);
    if (!found)
        return false;
    struct error has_no_document;
    const struct json *config = json_parse(found->document, &has_no_document);
    retry_policy_read(config, policy);
    json_free(config);
    return true;
}

bool broker_consume_mode(struct broker *broker, const struct caller *caller, struct bytes group,
                         struct bytes topic, struct consume_mode *mode, struct refusal *refusal)
{
    if (!authorize_consumer(broker->access, caller, group, topic, refusal) ||
        !check_topic_name(topic, refusal) || !check_group_name(group, refusal))
        return false;
    *mode = modes_find(broker->modes, topic, group);
    return true;
}

static bool may_change_topic(struct broker *broker, const struct caller *caller, struct bytes name,
                             enum right right, struct refusal *refusal)
{
    if (!authorize_topic(broker->access, caller, name, right, refusal) ||
        !check_topic_name(name, refusal))
        return false;
    return !topic_is_closed(name) || refuse(refusal, REASON_BAD_TOPIC_NAME,
                                            "topic %.*s is the broker's own", BYTES_ARG(name));
}

static bool may_put_topic(struct broker *broker, const struct caller *caller,
                          const struct topic *topic, struct refusal *refusal)
{
    if (!may_change_topic(broker, caller, topic->name, RIGHT_CREATE, refusal))
        return false;
    /* Where the settings leave the template out, making it would turn auto-creation on. */
    bool is_built_in = topics_is_built_in(broker->metadata.topics, topic->name) ||
                       bytes_equal(topic->name, BYTES("TBW102"));
    if (is_built_in && broker->settings->guards_built_in_topics)
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "topic %.*s is built in; to change it all the same, set "
                      "validateSystemTopicWhenUpdateTopic=false",
                      BYTES_ARG(topic->name));
    return attributes_check(topic->attributes, refusal);
}

void broker_put_topics(struct broker *broker, const struct caller *caller,
                       const struct topic *topics, size_t count, done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = may_put_topic(broker, caller, &topics[i], &refusal);
    if (ok)
        topic_changes_put(broker, caller, topics, count, done, arg);
    else
        done(arg, &refusal);
}

void broker_purge_topic(struct broker *broker, const struct caller *caller,
                        const struct trim_plan *plan, done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = may_change_topic(broker, caller, plan->topic, RIGHT_DELETE, &refusal);
    /* One that is repeated has nothing left to delete, and still waits for the nameservers. */
    if (ok && plan->count) {
        audit_purge(caller->audit, broker->journal->store, plan);
        ok = trim_append(broker->journal, &broker->metadata, plan, &refusal);
        if (ok)
            replica_note_deletion(broker->journal->replica);
    }
    journal_finish(broker->journal, ok, &refusal, done, arg);
}

void broker_delete_topic(struct broker *broker, const struct caller *caller, struct bytes name,
                         done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = may_change_topic(broker, caller, name, RIGHT_DELETE, &refusal);
    if (ok && topics_is_built_in(broker->metadata.topics, name))
        ok =
            refuse(&refusal, REASON_BAD_ARGUMENT,
                   "topic %.*s is built in, and follows from the node's settings", BYTES_ARG(name));
    if (!ok) {
        done(arg, &refusal);
        return;
    }
    audit_topic_deletion(caller->audit, broker->metadata.topics, name);
    topic_owners_note(broker->topic_owners, name, NO_BYTES);
    deleter_delete(broker->deleter, DELETED_TOPIC, name, done, arg);
}

void broker_put_groups(struct broker *broker, const struct caller *caller, const struct json *first,
                       done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = true;
    for (const struct json *config = first; ok && config; config = config->next)
        ok = authorize_group_for(broker->access, caller, json_text_field(config, "groupName"),
                                 RIGHT_CREATE, &refusal) &&
             groups_check(config, &refusal);
    for (const struct json *config = first; ok && config; config = config->next) {
        audit_group(caller->audit, broker->metadata.groups, json_text_field(config, "groupName"),
                    config);
        ok = shared_groups_put(broker->metadata.shared_groups, config, &refusal);
    }
    shared_finish(broker->metadata.shared, ok, &refusal, done, arg);
}

void broker_delete_group(struct broker *broker, const struct caller *caller, struct bytes name,
                         done_callback done, void *arg)
{
    struct refusal refusal;
    if (!authorize_group_for(broker->access, caller, name, RIGHT_DELETE, &refusal) ||
        !check_group_name(name, &refusal)) {
        done(arg, &refusal);
        return;
    }
    audit_group(caller->audit, broker->metadata.groups, name, NULL);
    deleter_delete(broker->deleter, DELETED_GROUP, name, done, arg);
}
