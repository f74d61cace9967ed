#include "ha/control/lookup.h"

#include <errno.h>
#include <stdio.h>

#include "common/json.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/client.h"
#include "common/remoting/codes.h"
#include "common/table.h"
#include "ha/control/report.h"
#include "ha/nameserver_requests.h"

#define CALL_TIMEOUT_MS 1000
/* Once a master has answered: how long the others have to tell of a newer one. */
#define GRACE_MS 100
#define MAX_CONTACTS 128
#define IDLE_ROUNDS_TO_TELL 2

/* A nameserver or a node. Its connection is kept from one round to the next. */
struct contact {
    struct lookup *lookup;
    struct client *client;
    int idle_rounds; /* In a row, in which this node neither led nor followed. */
    char *witnessed; /* What a nameserver that is a witness was last heard or told to know. */
    bool asked;
    bool waiting;
    bool listed_as_master;
    bool required;
    bool failed;
    bool is_foreign;
    struct replica_report *report;
    struct error problem;
};

struct round {
    bool open;
    bool as_master;
    size_t calls;
    bool listed; /* A nameserver has answered. */
    struct error unlisted;
    bool asks_replicas;
    struct witness witness;
    char apache_master[HA_ADDRESS_BYTES];
    struct node_set nodes;
    struct node_set foreign;
};

struct lookup {
    struct loop *loop;
    const struct identity *identity;
    lookup_done done;
    void *arg;
    struct timer *timer;
    struct table contacts; /* By address. */
    struct round round;
};

void node_set_add(struct node_set *list, const char *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], address) == 0)
            return;
    if (list->count < COUNT_OF(list->items))
        snprintf(list->items[list->count++], HA_ADDRESS_BYTES, "%s", address);
}

static void contact_free(void *value)
{
    struct contact *contact = value;
    client_free(contact->client);
    report_free(contact->report);
    free(contact->witnessed);
    free(contact);
}

/* Asks once a round. NULL past the limit. */
static struct contact *ask(struct lookup *lookup, struct bytes address, int code,
                           response_callback done)
{
    struct contact *contact = table_get(&lookup->contacts, address);
    if (!contact && lookup->contacts.count < MAX_CONTACTS) {
        char *text = bytes_duplicate(address);
        contact = NEW(struct contact);
        *contact = (struct contact){lookup, client_new(lookup->loop, text)};
        table_put(&lookup->contacts, address, contact);
        free(text);
    }
    if (contact && !contact->asked) {
        contact->asked = contact->waiting = true;
        lookup->round.calls++;
        struct fields fields = {0};
        fields_add(&fields, FIELD_WITNESS_OF, bytes_of(lookup->identity->broker_name));
        fields_add(&fields, FIELD_INSIDE, BYTES("true"));
        client_call(contact->client, code, &fields, NO_BYTES, CALL_TIMEOUT_MS, done, contact);
    }
    return contact;
}

static void end_call(struct contact *contact)
{
    contact->waiting = false;
    if (--contact->lookup->round.calls == 0)
        timer_once(contact->lookup->timer, 0);
}

/* Why it is unknown whether there is a master, or NULL. */
static const struct error *doubt(const struct lookup *lookup)
{
    if (!lookup->round.listed)
        return &lookup->round.unlisted;
    TABLE_FOREACH (cursor, &lookup->contacts) {
        const struct contact *node = cursor.value;
        if (node->listed_as_master && node->failed && node->problem.system_code != ECONNREFUSED)
            return &node->problem;
        if (node->required && node->failed && node->problem.system_code != CAUSE_FOREIGN_BROKER)
            return &node->problem;
    }
    return NULL;
}

/* A late answer must not count for the next round, so its connection goes. */
static void close_round(struct lookup *lookup)
{
    lookup->round.open = false;
    TABLE_FOREACH (cursor, &lookup->contacts) {
        struct contact *contact = cursor.value;
        if (contact->waiting || !contact->asked)
            contact_free(table_remove(&lookup->contacts, cursor.key));
        else
            *contact =
                (struct contact){lookup, contact->client, contact->idle_rounds, contact->witnessed};
    }
}

static void finish(void *arg)
{
    struct lookup *lookup = arg;
    struct round round = lookup->round;
    struct replica_report *reports[MAX_CONTACTS] = {0};
    char *addresses[MAX_CONTACTS] = {0};
    struct peer_seen peers[MAX_CONTACTS];
    struct group_seen group = {peers, 0, round.listed ? &round.witness : NULL};
    bool has_master = false;
    TABLE_FOREACH (cursor, &lookup->contacts) {
        struct contact *node = cursor.value;
        if (!node->report && !node->is_foreign)
            continue;
        size_t at = group.count++;
        addresses[at] = text_duplicate(client_address(node->client));
        reports[at] = node->report;
        peers[at] = node->report ? report_as_peer(node->report) : (struct peer_seen){addresses[at]};
        has_master |= peers[at].leads;
        node->report = NULL;
    }
    struct ha_event event = {.kind = EV_MASTER_SEEN, .group = &group};
    const struct error *why = doubt(lookup);
    struct error problem;
    if (*round.apache_master) {
        event.address = round.apache_master;
        event.apache = true;
    } else if (why) {
        problem = *why;
        event.kind = EV_NO_ANSWER;
        event.text = problem.text;
    }
    event.master_unknown = round.listed && !has_master && why;
    close_round(lookup);
    lookup->done(lookup->arg, (struct lookup_result){
                                  .event = event,
                                  .listed = &round.nodes,
                                  .foreign = &round.foreign,
                              });
    for (size_t i = 0; i < group.count; i++) {
        report_free(reports[i]);
        free(addresses[i]);
    }
}

static void take_report(struct contact *node, struct replica_report *report)
{
    struct lookup *lookup = node->lookup;
    /* An old address may now serve another group, or be another name of this node. */
    if (strcmp(report->hello.broker_name, lookup->identity->broker_name) != 0 ||
        strcmp(report->hello.member.address, lookup->identity->address) == 0) {
        report_free(report);
        return;
    }
    node->report = report;
    if (report_leads(report))
        timer_once(lookup->timer, GRACE_MS);
}

/* A slave that cannot reach the HA port has no other way to tell its master. */
static void tell_of_idle_slave(struct contact *node, const struct replica_report *report)
{
    if (!node->lookup->round.as_master || *report->master_address)
        node->idle_rounds = 0;
    else if (++node->idle_rounds == IDLE_ROUNDS_TO_TELL)
        log_warn("%s is registered but copies nothing: %s", client_address(node->client),
                 report->why);
}

static void take_foreigner(struct contact *node)
{
    node->is_foreign = true;
    struct round *round = &node->lookup->round;
    node_set_add(&round->foreign, client_address(node->client));
    if (node->listed_as_master)
        snprintf(round->apache_master, HA_ADDRESS_BYTES, "%s", client_address(node->client));
}

static void on_report(void *arg, const struct frame *response, const struct error *err)
{
    struct contact *node = arg;
    struct replica_report *report = NULL;
    if (!node->lookup->round.open)
        return;
    if (err)
        node->problem = *err;
    else
        report = report_of_response(client_address(node->client), response, &node->problem);
    node->failed = !report;
    if (report) {
        tell_of_idle_slave(node, report);
        take_report(node, report);
    } else if (!err && response->code == RES_REQUEST_CODE_NOT_SUPPORTED) {
        take_foreigner(node);
    } else {
        error_context(&node->problem, "%s gives no report",
                      node->required ? "the log may have lost its end, and a replica that may "
                                       "have it (see repairWaitsForReplicas)"
                                     : "the registered master");
    }
    end_call(node);
}

/* NULL for this node itself, and past the limit. */
static struct contact *ask_node(struct lookup *lookup, struct bytes address)
{
    /* Apache's nameserver lists outside addresses. */
    if (address.size == 0 || bytes_equal(address, bytes_of(lookup->identity->address)) ||
        bytes_equal(address, bytes_of(lookup->identity->outside_address)))
        return NULL;
    return ask(lookup, address, REQ_REPLICA_REPORT, on_report);
}

static void take_witness(struct contact *nameserver, struct bytes text)
{
    struct round *round = &nameserver->lookup->round;
    struct witness witness;
    free(nameserver->witnessed);
    nameserver->witnessed = text.data ? bytes_duplicate(text) : NULL;
    if (!witness_decode(text, &witness) || !witness_is_newer(&witness, &round->witness))
        return;
    round->witness = witness;
    char address[HA_ADDRESS_BYTES];
    struct bytes rest = bytes_of(witness.replicas);
    while (round->asks_replicas && witness_next_replica(&rest, address))
        ask_node(nameserver->lookup, bytes_of(address));
}

static bool take_cluster(struct lookup *lookup, const struct frame *response, struct error *err)
{
    if (response->code != RES_SUCCESS)
        return error_set(err, "it refused: %.*s", BYTES_ARG(response->remark));
    const struct json *cluster = json_parse(response->body, err);
    if (!cluster)
        return false;
    const struct json *group =
        json_field(json_field(cluster, "brokerAddrTable"), lookup->identity->broker_name);
    JSON_FOREACH (entry, json_field(group, "brokerAddrs")) {
        struct contact *node = ask_node(lookup, json_text(entry));
        if (!node)
            continue;
        node_set_add(&lookup->round.nodes, client_address(node->client));
        node->listed_as_master |= json_int(entry->key, -1) == 0;
    }
    json_free(cluster);
    return true;
}

static void on_cluster(void *arg, const struct frame *response, const struct error *err)
{
    struct contact *nameserver = arg;
    struct round *round = &nameserver->lookup->round;
    if (!round->open)
        return;
    if (err)
        round->unlisted = *err;
    else if (take_cluster(nameserver->lookup, response, &round->unlisted))
        round->listed = true;
    take_witness(nameserver, err ? NO_BYTES : frame_field(response, FIELD_WITNESS));
    end_call(nameserver);
}

void lookup_start(struct lookup *lookup, struct lookup_plan plan)
{
    INVARIANT(!lookup->round.open);
    lookup->round = (struct round){
        .open = true, .as_master = plan.as_master, .asks_replicas = plan.asks_replicas};
    struct bytes rest = bytes_of(lookup->identity->nameservers);
    struct bytes address;
    while (bytes_split(&rest, ';', &address))
        if (bytes_trim(address).size > 0)
            ask(lookup, bytes_trim(address), REQ_GET_BROKER_CLUSTER_INFO, on_cluster);
    lookup->round.listed = lookup->round.calls == 0;
    for (rest = bytes_of(plan.required); bytes_split(&rest, ';', &address);) {
        struct contact *node = ask_node(lookup, address);
        if (node)
            node->required = true;
    }
    for (size_t i = 0; plan.asks_replicas && i < plan.replica_count; i++)
        ask_node(lookup, bytes_of(plan.replicas[i].address));
    if (lookup->round.calls == 0)
        timer_once(lookup->timer, 0);
}

/* The next round shows whether it has arrived. */
void lookup_testify(struct lookup *lookup, const struct witness *testimony)
{
    struct buffer text = {0};
    witness_encode(testimony, &text);
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(lookup->identity->broker_name));
    fields_add(&fields, "brokerAddr", bytes_of(lookup->identity->address));
    fields_add(&fields, FIELD_WITNESS, buffer_bytes(&text));
    TABLE_FOREACH (cursor, &lookup->contacts) {
        struct contact *nameserver = cursor.value;
        if (!nameserver->witnessed ||
            bytes_equal(bytes_of(nameserver->witnessed), buffer_bytes(&text)))
            continue;
        free(nameserver->witnessed);
        nameserver->witnessed = bytes_duplicate(buffer_bytes(&text));
        client_call(nameserver->client, REQ_TESTIFY, &fields, NO_BYTES, CALL_TIMEOUT_MS,
                    ignore_answer, NULL);
    }
    buffer_free(&text);
}

struct lookup *lookup_new(struct loop *loop, const struct identity *identity, lookup_done done,
                          void *arg)
{
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){loop, identity, done, arg, timer_new(loop, finish, lookup)};
    return lookup;
}

void lookup_free(struct lookup *lookup)
{
    lookup->round.open = false;
    table_clear(&lookup->contacts, contact_free);
    timer_free(lookup->timer);
    free(lookup);
}
