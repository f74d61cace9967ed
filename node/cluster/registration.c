#include "node/cluster/registration.h"

#include <libdeflate.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/codes.h"
#include "ha/freshness.h"
#include "ha/nameserver_requests.h"
#include "ha/read_lease.h"

/* Within the 3 s that a tool gives us to create a topic. */
#define CALL_TIMEOUT_MS 2000
#define RETRY_MS 200
#define LEASE_CHECK_MS 500

struct nameserver_link {
    struct registration *registration;
    struct client *client;
    struct spreading_link *spreading;
    struct timer *timer;
    bool wants_all;
    bool wants_answer; /* Though there may be nothing to tell. */
    struct table changed_topics;
    bool closing;
    bool calling;
    bool failing;
    bool is_refusing;        /* It fails by answering. */
    bool resting;            /* Between a failure and the next try. */
    uint64_t sent_version;   /* What the call under way, or the last one, covers. */
    uint64_t done_version;   /* What has been answered, or has failed. */
    uint64_t sent_fresh_end; /* In the witness of that same call. */
    struct witness witness;  /* From its last answer. */
    int64_t sent_ms;         /* By uptime_ms. */
    int64_t verified_ms;     /* When the last call that got a verified witness was sent. */
    bool sent_lease;         /* That same call said that this node has one. */
    bool sent_early;         /* The nameserver may not have known that this group is forgotten. */
    bool is_unverified;
    bool is_foreign; /* It is no witness, so there is nothing to ask it. */
};

struct wait {
    uint64_t version;
    void (*done)(void *arg, bool heard);
    void *arg;
    STAILQ_ENTRY(wait) link;
};

struct registration {
    const struct journal *journal;
    const struct node_settings *settings;
    struct topics *topics;
    const struct identity *identity;
    struct spreading *spreading;
    struct admission *admission;
    enum route_standing standing;
    char *nameservers; /* The list that the links were made for. */
    struct nameserver_link **links;
    size_t link_count;
    bool running;
    bool has_removal; /* Of a topic, in this pass. */
    uint16_t grpc_port;
    bool takes_spread_polls;
    uint64_t version; /* Rises with each change. */
    int64_t started_ms;
    int64_t told_id;
    int64_t told_term;
    bool told_cut_off;
    struct timer *grace_timer;
    struct timer *lease_timer;
    struct task task;
    STAILQ_HEAD(, wait) waits;
};

static void write_body(const struct nameserver_link *link, struct buffer *out)
{
    const struct registration *registration = link->registration;
    int cap = (int)registration->settings->permission | PERM_INHERIT;
    if (registration->settings->drain != DRAIN_OFF)
        cap &= ~PERM_WRITE;
    json_open_object(out);
    json_open_array_field(out, "filterServerList");
    json_close_array(out);
    json_open_object_field(out, "topicConfigSerializeWrapper");
    json_open_object_field(out, "dataVersion");
    json_put_int_field(out, "counter", (int64_t)registration->version);
    json_put_int_field(out, "timestamp", registration->started_ms);
    json_close_object(out);
    json_open_object_field(out, "topicConfigTable");
    if (link->wants_all) {
        topics_write_all(registration->topics, cap, out);
    } else {
        TABLE_FOREACH (at, &link->changed_topics) {
            json_put_key(out, at.key);
            topic_write(topics_find_applied(registration->topics, at.key), cap, out);
        }
    }
    json_close_object(out);
    json_close_object(out);
    json_close_object(out);
}

static void schedule(void *arg)
{
    struct registration *registration = arg;
    loop_defer(registration->journal->loop, &registration->task);
}

static void take_witness(struct nameserver_link *answering, const struct frame *response)
{
    const struct registration *registration = answering->registration;
    witness_decode(frame_field(response, FIELD_WITNESS), &answering->witness);
    const struct witness *newest = &answering->witness;
    for (size_t i = 0; i < registration->link_count; i++) {
        const struct nameserver_link *link = registration->links[i];
        if (!link->failing && witness_is_newer(&link->witness, newest))
            newest = &link->witness;
    }
    replica_take_witness(registration->journal->replica, newest);
}

static void set_standing(struct registration *registration, enum route_standing standing)
{
    registration->standing = standing;
    admission_set_standing(registration->admission, standing);
    read_lease_set_registered(registration->journal->replica, standing == STANDING_GOOD);
}

static size_t count_verified(const struct registration *registration, int64_t since_ms)
{
    size_t count = 0;
    for (size_t i = 0; i < registration->link_count; i++)
        count +=
            registration->links[i]->is_foreign || registration->links[i]->verified_ms >= since_ms;
    return count;
}

static void renew_lease_from(const struct registration *registration, int64_t since_ms)
{
    if (2 * count_verified(registration, since_ms) >= registration->link_count)
        read_lease_renew(registration->journal->replica, since_ms);
}

static void renew_lease(const struct registration *registration)
{
    renew_lease_from(registration, uptime_ms());
    for (size_t i = 0; i < registration->link_count; i++)
        renew_lease_from(registration, registration->links[i]->verified_ms);
}

/* A nameserver that has restarted should be verified while some node can still do that. */
static void offer_lease(struct nameserver_link *link)
{
    link->wants_answer |= link->is_unverified && !link->sent_lease &&
                          replica_can_verify_witness(link->registration->journal->replica);
}

static void check_lease(void *arg)
{
    struct registration *registration = arg;
    const struct replica *replica = registration->journal->replica;
    /* During that grace, any call would take the master out of the routes. */
    if (!registration->running || replica_route_grace_ms(replica) > 0)
        return;
    renew_lease(registration);
    for (size_t i = 0; i < registration->link_count; i++) {
        struct nameserver_link *link = registration->links[i];
        link->wants_answer |= !link->is_foreign && read_lease_is_due(replica);
        offer_lease(link);
    }
    schedule(registration);
}

static void take_acceptance(struct nameserver_link *link, const struct frame *response)
{
    link->is_foreign = !frame_field(response, FIELD_WITNESS).data;
    spreading_link_set_foreign(link->spreading, link->is_foreign);
    link->is_unverified = frame_bool(response, FIELD_UNVERIFIED, false);
    if (!link->is_unverified)
        link->verified_ms = link->sent_ms;
    renew_lease(link->registration);
    offer_lease(link);
}

static void registered(void *arg, const struct frame *response, const struct error *err)
{
    struct nameserver_link *link = arg;
    if (link->closing)
        return;
    bool failed = !response || response->code != RES_SUCCESS;
    const char *address = client_address(link->client);
    bool is_forgotten = response && frame_bool(response, FIELD_FORGOTTEN, false);
    bool is_refusing = failed && response;
    if (failed && (!link->failing || is_refusing != link->is_refusing ||
                   (is_forgotten && link->registration->standing != STANDING_FORGOTTEN)))
        log_warn("cannot register with the nameserver %s, and will keep trying: %.*s", address,
                 BYTES_ARG(response ? response->remark : bytes_of(err->text)));
    if (!failed && link->failing)
        log_info("registered with the nameserver %s", address);
    /* A restored nameserver accepts a forgotten group until it has been told, so ask it again. */
    bool stays_out = link->sent_early && link->registration->standing == STANDING_FORGOTTEN;
    if (is_forgotten || (!failed && !stays_out))
        set_standing(link->registration, is_forgotten ? STANDING_FORGOTTEN : STANDING_GOOD);
    if (response)
        take_witness(link, response);
    if (!failed)
        take_acceptance(link, response);
    link->calling = false;
    link->is_refusing = is_refusing;
    link->failing = link->resting = failed;
    link->done_version = link->sent_version;
    if (failed || link->sent_early)
        timer_once(link->timer, RETRY_MS);
    schedule(link->registration);
}

/* Apache's nameserver reads only brokerAddr, and tells it to clients. */
static void add_addresses(const struct registration *registration, struct fields *fields)
{
    const struct identity *identity = registration->identity;
    const struct node_settings *settings = registration->settings;
    fields_add(fields, "brokerAddr", bytes_of(identity->outside_address));
    if (strcmp(identity->address, identity->outside_address) != 0)
        fields_add(fields, FIELD_INSIDE_ADDRESS, bytes_of(identity->address));
    if (registration->grpc_port)
        fields_add_int(fields, FIELD_GRPC_PORT, registration->grpc_port);
    if (registration->takes_spread_polls)
        fields_add(fields, FIELD_TAKES_SPREAD_POLLS, BYTES("true"));
    if (settings->outside_grpc_port)
        fields_add_int(fields, FIELD_OUTSIDE_GRPC_PORT, settings->outside_grpc_port);
    if (*settings->group_address)
        fields_add(fields, FIELD_GROUP_ADDRESS, bytes_of(settings->group_address));
}

static void call(struct nameserver_link *link)
{
    struct registration *registration = link->registration;
    const struct identity *identity = registration->identity;
    const struct replica *replica = registration->journal->replica;
    struct buffer body = {0};
    write_body(link, &body);

    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(identity->broker_name));
    add_addresses(registration, &fields);
    fields_add(&fields, "clusterName", bytes_of(identity->cluster_name));
    fields_add(&fields, "haServerAddr", bytes_of(identity->ha_address));
    fields_add_int(&fields, "brokerId", replica_broker_id(replica));
    fields_add(&fields, "compressed", BYTES("false"));
    fields_add_int(&fields, "bodyCrc32", libdeflate_crc32(0, body.data, body.size) & INT32_MAX);
    fields_add_int(&fields, FIELD_TERM, replica_term(replica));
    fields_add_int(&fields, FIELD_NODE_ID, (int64_t)replica_node_id(replica));
    if (replica_is_cut_off(replica))
        fields_add(&fields, FIELD_STALE, BYTES("true"));
    link->sent_lease = replica_can_verify_witness(replica);
    fields_add(&fields, FIELD_HAS_LEASE, bytes_of(link->sent_lease ? "true" : "false"));
    struct witness testimony;
    struct buffer testimony_text = {0};
    replica_testify(replica, &testimony);
    witness_encode(&testimony, &testimony_text);
    fields_add(&fields, FIELD_WITNESS, buffer_bytes(&testimony_text));
    if (link->wants_all) {
        fields_add(&fields, FIELD_FULL, BYTES("true"));
        timer_once(link->timer, registration->settings->register_period_ms);
    }
    client_call(link->client, REQ_REGISTER_BROKER, &fields, buffer_bytes(&body), CALL_TIMEOUT_MS,
                registered, link);
    buffer_free(&body);
    buffer_free(&testimony_text);
    table_clear(&link->changed_topics, NULL);
    link->wants_all = link->wants_answer = false;
    link->sent_ms = uptime_ms();
    link->sent_early = spreading_link_may_lack_forgotten(link->spreading, identity->broker_name);
    link->calling = true;
    link->sent_version = registration->version;
    link->sent_fresh_end = testimony.fresh_end;
}

static void finish_waits(struct registration *registration)
{
    uint64_t told = UINT64_MAX;
    bool heard = registration->running ? registration->link_count == 0
                                       : !*registration->identity->nameservers;
    for (size_t i = 0; registration->running && i < registration->link_count; i++) {
        const struct nameserver_link *link = registration->links[i];
        heard |= !link->failing;
        if (!link->failing)
            told = MIN_OF(told, link->done_version);
    }
    struct wait *wait;
    while ((wait = STAILQ_FIRST(&registration->waits)) && wait->version <= told) {
        STAILQ_REMOVE_HEAD(&registration->waits, link);
        wait->done(wait->arg, heard);
        free(wait);
    }
}

static void advance(void *arg)
{
    struct registration *registration = arg;
    if (registration->has_removal && registration->running)
        replica_note_deletion(registration->journal->replica);
    registration->has_removal = false;
    for (size_t i = 0; registration->running && i < registration->link_count; i++) {
        struct nameserver_link *link = registration->links[i];
        if (!link->calling && !link->resting && spreading_link_is_settled(link->spreading) &&
            (link->wants_all || link->wants_answer || link->changed_topics.count))
            call(link);
    }
    finish_waits(registration);
}

static void resend_all(void *arg)
{
    struct nameserver_link *link = arg;
    link->wants_all = true;
    link->resting = false;
    schedule(link->registration);
}

static void link_free(struct nameserver_link *link)
{
    link->closing = true;
    spreading_link_free(link->spreading);
    timer_free(link->timer);
    table_clear(&link->changed_topics, NULL);
    free(link);
}

/* Takes the link out of the registration's if it is there, so that its connection stays. */
static struct nameserver_link *take_link(struct registration *registration, struct bytes address)
{
    for (size_t i = 0; i < registration->link_count; i++) {
        struct nameserver_link *link = registration->links[i];
        if (bytes_equal(address, bytes_of(client_address(link->client)))) {
            registration->links[i] = registration->links[--registration->link_count];
            return link;
        }
    }
    struct loop *loop = registration->journal->loop;
    char *text = bytes_duplicate(address);
    struct nameserver_link *link = NEW(struct nameserver_link);
    *link = (struct nameserver_link){registration, client_new(loop, text),
                                     .timer = timer_new(loop, resend_all, link)};
    link->spreading =
        spreading_link_new(registration->spreading, link->client, schedule, registration);
    client_watch_disconnect(link->client, resend_all, link);
    free(text);
    return link;
}

static void link_to(struct registration *registration, const char *nameservers)
{
    struct bytes rest = bytes_of(nameservers);
    struct nameserver_link **links =
        allocate_zeroed(rest.size / 2 + 1, sizeof(struct nameserver_link *));
    size_t count = 0;
    for (struct bytes part; bytes_split(&rest, ';', &part);)
        if (bytes_trim(part).size > 0)
            links[count++] = take_link(registration, bytes_trim(part));
    struct nameserver_link **unwanted = registration->links;
    size_t unwanted_count = registration->link_count;
    registration->links = links;
    registration->link_count = count;
    free(registration->nameservers);
    registration->nameservers = text_duplicate(nameservers);
    for (size_t i = 0; i < unwanted_count; i++)
        link_free(unwanted[i]);
    free(unwanted);
}

void registration_refresh(struct registration *registration)
{
    if (!registration->running)
        return;
    const char *nameservers = registration->identity->nameservers;
    if (!bytes_equal(bytes_of(nameservers), bytes_of(registration->nameservers)))
        link_to(registration, nameservers);
    if (registration->link_count == 0 && registration->standing == STANDING_UNASKED)
        set_standing(registration, STANDING_GOOD);
    registration->version++;
    for (size_t i = 0; i < registration->link_count; i++)
        resend_all(registration->links[i]);
}

static void topic_changed(void *arg, struct bytes name)
{
    struct registration *registration = arg;
    if (!registration->running)
        return;
    if (!name.data || !topics_find_applied(registration->topics, name)) {
        if (journal_is_master(registration->journal))
            registration->has_removal = true;
        else if (name.data)
            replica_note_applied_deletion(registration->journal->replica);
        registration_refresh(registration);
        return;
    }
    registration->version++;
    for (size_t i = 0; i < registration->link_count; i++)
        table_put(&registration->links[i]->changed_topics, name, registration);
    schedule(registration);
}

static void role_changed(void *arg)
{
    struct registration *registration = arg;
    const struct replica *replica = registration->journal->replica;
    check_lease(registration);
    if (replica_broker_id(replica) == registration->told_id &&
        replica_term(replica) == registration->told_term &&
        replica_is_cut_off(replica) == registration->told_cut_off)
        return;
    int64_t grace_ms = replica_route_grace_ms(replica);
    if (grace_ms > 0) {
        timer_once(registration->grace_timer, grace_ms);
        return;
    }
    registration->told_id = replica_broker_id(replica);
    registration->told_term = replica_term(replica);
    registration->told_cut_off = replica_is_cut_off(replica);
    registration_refresh(registration);
}

struct registration *registration_new(const struct journal *journal,
                                      const struct node_settings *settings, struct topics *topics,
                                      const struct identity *identity, struct spreading *spreading,
                                      struct admission *admission)
{
    struct registration *registration = NEW(struct registration);
    *registration =
        (struct registration){.journal = journal, .settings = settings, .topics = topics};
    registration->identity = identity;
    registration->spreading = spreading;
    registration->admission = admission;
    set_standing(registration, *identity->nameservers ? STANDING_UNASKED : STANDING_GOOD);
    registration->started_ms = wall_ms();
    registration->told_id = -1;
    registration->task = (struct task){.run = advance, .arg = registration};
    registration->grace_timer = timer_new(registration->journal->loop, role_changed, registration);
    registration->lease_timer = timer_new(registration->journal->loop, check_lease, registration);
    STAILQ_INIT(&registration->waits);
    topics_watch(registration->topics, topic_changed, registration);
    replica_watch(registration->journal->replica, role_changed, registration);
    return registration;
}

void registration_set_grpc_port(struct registration *registration, uint16_t port)
{
    registration->grpc_port = port;
}

void registration_offer_spread_polls(struct registration *registration)
{
    registration->takes_spread_polls = true;
}

void registration_start(struct registration *registration)
{
    registration->running = true;
    timer_every(registration->lease_timer, LEASE_CHECK_MS);
    registration_refresh(registration);
}

void registration_stop(struct registration *registration)
{
    registration->running = false;
    /* Freeing a link ends waits, whose callbacks look at the links that are left. */
    while (registration->link_count > 0)
        link_free(registration->links[--registration->link_count]);
    finish_waits(registration);
}

void registration_free(struct registration *registration)
{
    registration_stop(registration);
    loop_cancel(registration->journal->loop, &registration->task);
    timer_free(registration->grace_timer);
    timer_free(registration->lease_timer);
    free(registration->links);
    free(registration->nameservers);
    free(registration);
}

struct client *registration_nameserver(const struct registration *registration)
{
    for (size_t i = 0; registration->running && i < registration->link_count; i++)
        if (!registration->links[i]->failing)
            return registration->links[i]->client;
    return NULL;
}

const char *registration_missing_witness(const struct registration *registration)
{
    struct log_mark deletion = replica_last_deletion(registration->journal->replica);
    const char *missing = NULL;
    size_t count = 0;
    for (size_t i = 0; i < registration->link_count; i++) {
        const struct nameserver_link *link = registration->links[i];
        if (link->is_foreign)
            return NULL;
        if (!link->failing || link->witness.deletion.end >= deletion.end)
            continue;
        missing = client_address(link->client);
        count++;
    }
    return 2 * count >= registration->link_count ? missing : NULL;
}

/* A purge changes no topic, so nothing else would bring about a call that carries the witness. */
static void tell_of_deletions(struct registration *registration)
{
    uint64_t fresh_end = replica_fresh_end(registration->journal->replica);
    bool is_news = false;
    for (size_t i = 0; i < registration->link_count; i++)
        is_news |= registration->links[i]->sent_fresh_end < fresh_end;
    if (!is_news)
        return;
    registration->version++;
    for (size_t i = 0; i < registration->link_count; i++)
        registration->links[i]->wants_all |= registration->links[i]->changed_topics.count == 0;
}

void registration_when_told(struct registration *registration, void (*done)(void *arg, bool heard),
                            void *arg)
{
    tell_of_deletions(registration);
    struct wait *wait = NEW(struct wait);
    *wait = (struct wait){.version = registration->version, .done = done, .arg = arg};
    STAILQ_INSERT_TAIL(&registration->waits, wait, link);
    schedule(registration);
}
