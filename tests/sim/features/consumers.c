/* Consumers keep running while the master loses confirmed records and their topic is deleted and
 * made again, and some are away for long. In the end each has seen every message in the queue. */
#include <stdio.h>

#include "node/broker/consume/reuse.h"
#include "tests/sim/features/model.h"
#include "tests/sim/features/time.h"

#define TOPIC "Consumed"

enum {
    PUSHED,
    PULLING,
    BROADCASTING,
    BROADCASTING_TOO,
    NEWCOMER,
    CONSUMERS
};

static struct consumer {
    const char *group;
    bool pushes;
    const char *client_id; /* Of a broadcasting one, which has connections of its own. */
    struct sim_session sessions[2];
    int64_t next;
    int64_t consumed; /* A push consumer works behind its pulls. */
    int64_t highest;
    int pulled[STEPS]; /* The numbers that it has not worked on yet. */
    size_t pulled_count;
    bool has_seen[STEPS];
    bool is_at_end;
    int rewinds;
    int64_t sent_back_from; /* The highest. */
} consumers[CONSUMERS];
static int count, accidents, running, new_groups;
/* After any other, a newcomer that chose its own offset could not be told from one that seeks. */
static bool loss_was_known;

static void reset(void)
{
    consumers[PUSHED] = (struct consumer){"sim_pushed", true};
    consumers[PULLING] = (struct consumer){"sim_pulling"};
    consumers[BROADCASTING] = (struct consumer){"sim_broadcast", false, "one"};
    consumers[BROADCASTING_TOO] = (struct consumer){"sim_broadcast", false, "two"};
    consumers[NEWCOMER] = (struct consumer){"sim_newcomer"};
    count = accidents = new_groups = 0;
    running = NEWCOMER;
}

static void work(struct consumer *consumer)
{
    while (consumer->pulled_count)
        consumer->has_seen[consumer->pulled[--consumer->pulled_count]] = true;
    consumer->consumed = consumer->next;
    consumer->highest = MAX_OF(consumer->highest, consumer->next);
}

static struct sim_session *session_of(struct pair *pair, struct consumer *consumer,
                                      struct sim_host *host)
{
    struct sim_session *own = &consumer->sessions[host - pair->hosts];
    *own = sim_host_connect(host);
    return consumer->client_id ? own : &host->usual;
}

static void send_heartbeat(struct pair *pair, struct consumer *consumer, struct sim_host *host)
{
    struct caller caller = {.session = &session_of(pair, consumer, host)->session};
    struct consumer_style style = {consumer->pushes ? CONSUMER_PUSHED : CONSUMER_PULLS,
                                   consumer->client_id != NULL, ""};
    struct subscribed_topic topic = {BYTES(TOPIC), {BYTES("TAG"), BYTES("*")}};
    struct consumer_heartbeat member = {bytes_of(consumer->group), style, &topic, 1};
    struct heartbeat heartbeat = {bytes_of(consumer->client_id ?: "shared"), "C", 0, &member, 1};
    struct refusal refusal;
    assert_true(broker_heartbeat(host->broker, &caller, &heartbeat, &refusal));
}

static void reconnect(struct pair *pair, struct consumer *consumer)
{
    for (struct sim_host *host = pair->hosts; host < pair->hosts + 2; host++)
        broker_session_closed(host->broker, &session_of(pair, consumer, host)->session);
}

static void take_messages(struct consumer *consumer, const struct pull_result *result)
{
    struct record record;
    struct error err;
    for (size_t i = 0; i < result->count; i++) {
        assert_true(record_decode(result->records[i].bytes, &record, &err));
        assert_true(consumer->pulled_count < STEPS);
        consumer->pulled[consumer->pulled_count++] = number_of(&record);
    }
}

static void pulled(struct pair *pair, int number, const struct sim_answer *answer)
{
    struct consumer *consumer = &consumers[number];
    const struct pull_result *result = answer->pulled;
    consumer->is_at_end = answer->ok && result->outcome == PULL_NOTHING_NEW;
    if (!answer->ok)
        return;
    if (result->outcome == PULL_REWOUND) {
        consumer->rewinds++;
        consumer->sent_back_from = MAX_OF(consumer->sent_back_from, consumer->highest);
    }
    consumer->next = (int64_t)result->next_offset;
    take_messages(consumer, result);
    /* Stock push consumers drop what they hold when they are moved. */
    bool is_moved = result->outcome >= PULL_MOVED_BY_RESET;
    if (is_moved && consumer->pushes)
        consumer->pulled_count = 0;
    if (is_moved || !consumer->pushes || pair_draw(pair, 6) == 0 ||
        consumer->pulled_count > STEPS / 2)
        work(consumer);
}

static struct pull_request describe_pull(const char *group, int64_t offset, int64_t consumed)
{
    return (struct pull_request){.position = {BYTES(TOPIC), bytes_of(group)},
                                 .offset = (uint64_t)offset,
                                 .max_messages = 4,
                                 .has_filter = true,
                                 .consumed = consumed,
                                 .commits = consumed != 0};
}

static void pull(struct pair *pair, struct sim_host *host, int number)
{
    struct consumer *consumer = &consumers[number];
    struct pull_request request =
        describe_pull(consumer->group, consumer->next, consumer->pushes ? consumer->consumed : 0);
    request.has_filter = !consumer->client_id || pair_draw(pair, 2);
    request.is_managed = number == NEWCOMER && !loss_was_known;
    ask_pull((struct sim_call){pair, number, pulled}, session_of(pair, consumer, host), &request);
}

/* A push consumer also commits by a timer, one-way. */
static void commit(struct pair *pair)
{
    struct position position = {BYTES(TOPIC), bytes_of(consumers[PUSHED].group)};
    ask_commit_one_way((struct sim_call){pair}, position, consumers[PUSHED].consumed);
}

static void sought(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair,
           !answer->ok || (answer->pulled->outcome != PULL_REWOUND &&
                           answer->pulled->outcome != PULL_MOVED_BY_REWIND),
           "a seek was undone");
}

/* As Java's lite pull consumer does it, on a connection of its own. */
static void seek(struct pair *pair)
{
    struct broker *broker = pair->master->broker;
    struct sim_session own = sim_host_connect(pair->master);
    struct caller caller = {.session = &own.session};
    struct topic_queue queue = {BYTES(TOPIC)};
    broker_queue_bound(broker, &caller, queue, true);
    int64_t last = (int64_t)broker_queue_bound(broker, &caller, queue, false) - 1;
    struct pull_request request = describe_pull(GROUP, last, 0);
    if (last > 0)
        ask_pull((struct sim_call){pair, 0, sought}, &own, &request);
    broker_session_closed(broker, &own.session);
}

static void send_some(struct pair *pair)
{
    for (int left = 1 + pair_draw(pair, 6); left > 0 && count < STEPS; left--)
        send_numbered(pair, TOPIC, count++, "", NULL);
}

static void pull_some(struct pair *pair)
{
    int number = pair_draw(pair, running);
    struct sim_host *host = pair_draw(pair, 4) ? pair->master : pair->slave;
    if (pair_draw(pair, 3) == 0)
        send_heartbeat(pair, &consumers[number], host);
    for (int left = 1 + pair_draw(pair, 4); left > 0; left--)
        pull(pair, host, number);
}

static void pull_to_end(struct pair *pair, struct sim_host *host, int number)
{
    struct consumer *consumer = &consumers[number];
    consumer->is_at_end = false;
    for (int pulls = 0; !consumer->is_at_end; pulls++) {
        EXPECT(pair, pulls < STEPS, "a consumer never reached the end");
        pull(pair, host, number);
    }
    work(consumer);
}

static void all_pull_to_end(struct pair *pair)
{
    for (int number = 0; number < running; number++) {
        send_heartbeat(pair, &consumers[number], pair->master);
        pull_to_end(pair, pair->master, number);
    }
    commit(pair);
    pair_pass_time(pair, 1000);
    pair_replicate(pair, true);
}

/* Every message that the queue holds was acknowledged, or might have been. */
static void audit(struct pair *pair)
{
    struct stored stored[STEPS];
    pair_replicate(pair, true);
    read_stored(pair, TOPIC, stored);
    for (int number = 0; number < running; number++) {
        struct consumer *consumer = &consumers[number];
        struct sim_host *host = pair_draw(pair, 2) ? pair->master : pair->slave;
        if (pair_draw(pair, 2))
            pull_to_end(pair, host, number);
        send_heartbeat(pair, consumer, host);
        pull_to_end(pair, host, number);
        /* A slave may have referred it to the master. */
        if (consumer->client_id && host == pair->slave) {
            send_heartbeat(pair, consumer, pair->master);
            pull_to_end(pair, pair->master, number);
        }
        for (int i = 0; i < count; i++)
            EXPECT(pair, !stored[i].copies || consumer->has_seen[i],
                   "a consumer skipped a message");
    }
}

static void let_reuses_age(struct pair *pair)
{
    time_leap(REUSE_RECENT_MS);
    pair_pass_time(pair, 6000);
}

static void stay_away(struct pair *pair)
{
    let_reuses_age(pair);
    pair_replicate(pair, true);
    for (int number = 0; number < running; number++)
        reconnect(pair, &consumers[number]);
    send_heartbeat(pair, &consumers[PUSHED], pair->master);
    send_heartbeat(pair, &consumers[PUSHED], pair->slave);
}

/* A new group hears where the end is over one connection, and pulls from there over another. */
static void start_at_end(struct pair *pair)
{
    char group[32];
    (void)snprintf(group, sizeof group, "sim_new_%d", new_groups++);
    struct pull_request request = describe_pull(group, 0, 0);
    struct queue *queue = store_find_queue(pair->master->journal.store, BYTES(TOPIC), 0);
    request.consumed = (int64_t)(request.offset = queue_max_offset(queue));
    ask_query_offset((struct sim_call){pair}, request.position);
    ask_pull((struct sim_call){pair, 0, sought}, &pair->master->usual, &request);
}

/* Once they have caught up, consumers are believed on new connections. */
static void come_back(struct pair *pair)
{
    let_reuses_age(pair);
    all_pull_to_end(pair);
    stay_away(pair);
    start_at_end(pair);
    for (int number = 0; number < running; number++) {
        struct consumer *consumer = &consumers[number];
        int rewinds = consumer->rewinds;
        bool has_passed_old_offsets = consumer->next >= consumer->sent_back_from;
        pull_to_end(pair, pair->master, number);
        EXPECT(pair, consumer->rewinds == rewinds || !has_passed_old_offsets,
               "a consumer was sent back for nothing");
    }
}

static void make_again(struct pair *pair)
{
    ask_delete((struct sim_call){pair}, DELETED_TOPIC, TOPIC);
    while (pair_draw(pair, 5) && pair_replicate_a_little(pair))
        pull(pair, pair->slave, pair_draw(pair, running));
    pair_replicate(pair, true);
    ask_put_topic((struct sim_call){pair}, TOPIC, "");
    pair_replicate(pair, true);
}

/* The slave is cut off and keeps the old topic, and consumers turn to it for a while. */
static void make_again_without_slave(struct pair *pair)
{
    pair_replicate(pair, true);
    ask_delete((struct sim_call){pair}, DELETED_TOPIC, TOPIC);
    pair_confirm_alone(pair);
    ask_put_topic((struct sim_call){pair}, TOPIC, "");
    send_some(pair);
    pair_confirm_alone(pair);
    for (int number = 0; number < running; number++)
        pull_to_end(pair, pair->master, number);
    if (pair_draw(pair, 2)) {
        let_reuses_age(pair);
        pair_tell_slave(pair);
        for (int number = 0; number < running; number++)
            pull_to_end(pair, pair->master, number);
    }
    send_some(pair);
    pair_confirm_alone(pair);
    for (int number = 0; number < running; number++)
        pull_to_end(pair, pair->slave, number);
    if (pair_draw(pair, 2))
        commit(pair);
    if (pair_draw(pair, 2))
        let_reuses_age(pair);
}

static void lose_messages(struct pair *pair)
{
    /* A restart that loses nothing is a reuse too, and must not hide the next one. */
    if (pair_draw(pair, 3) == 0) {
        pair_replicate(pair, true);
        pair_promote_behind(pair);
        send_some(pair);
        all_pull_to_end(pair);
    }
    send_some(pair);
    pair_confirm_alone(pair);
    for (int left = pair_draw(pair, 24); left > 0; left--)
        pull(pair, pair->master, pair_draw(pair, running));
    bool is_known = pair_draw(pair, 3) == 0;
    /* The loss takes all that the group knew of this one. */
    bool has_newcomer = running == NEWCOMER && pair_draw(pair, 2);
    if (has_newcomer) {
        loss_was_known = is_known;
        pull_to_end(pair, pair->master, running++);
    }
    (is_known ? pair_recover_and_fail_over : pair_promote_behind)(pair);
    if (has_newcomer) {
        send_some(pair);
        pair_replicate(pair, true);
        stay_away(pair);
        all_pull_to_end(pair);
    }
    if (pair_draw(pair, 2))
        return;
    /* The consumers sleep through this one. */
    if (pair_draw(pair, 2))
        stay_away(pair);
    send_some(pair);
    pair_replicate(pair, true);
    pair_promote_behind(pair);
}

static void act(struct pair *pair)
{
    int dice = pair_draw(pair, 100);
    if (count == 0) {
        send_some(pair);
        pair_replicate(pair, true);
        all_pull_to_end(pair);
        /* As a reset leaves it. */
        ask_commit_one_way((struct sim_call){pair}, describe_pull("sim_broadcast", 0, 0).position,
                           1);
    } else if (dice < 25) {
        send_some(pair);
        pair_replicate(pair, pair_draw(pair, 4));
    } else if (dice < 27) {
        come_back(pair);
    } else if (dice < 65) {
        pull_some(pair);
    } else if (dice < 75) {
        commit(pair);
    } else if (dice < 79) {
        seek(pair);
    } else if (dice < 86) {
        audit(pair);
    } else {
        (dice < 91 ? make_again : dice < 94 ? make_again_without_slave : lose_messages)(pair);
        accidents++;
        send_some(pair);
        pair_replicate(pair, true);
        if (pair_draw(pair, 3) == 0)
            stay_away(pair);
        if (pair_draw(pair, 3) == 0)
            audit(pair);
    }
}

/* A stock broadcasting consumer restarts from its file, which being sent back has not lowered. */
static void restart_from_file(struct pair *pair, struct consumer *consumer)
{
    all_pull_to_end(pair);
    int64_t in_file = consumer->next;
    ask_delete((struct sim_call){pair}, DELETED_TOPIC, TOPIC);
    pair_replicate(pair, true);
    ask_put_topic((struct sim_call){pair}, TOPIC, "");
    pair_replicate(pair, true);
    send_numbered(pair, TOPIC, count++, "", NULL);
    pair_replicate(pair, true);
    if (pair_draw(pair, 2))
        pull_to_end(pair, pair->slave, (int)(consumer - consumers));
    all_pull_to_end(pair);
    let_reuses_age(pair);
    all_pull_to_end(pair);
    stay_away(pair);
    send_some(pair);
    consumer->next = in_file;
}

static int finish(struct pair *pair)
{
    audit(pair);
    if (count < STEPS)
        restart_from_file(pair, &consumers[BROADCASTING]);
    audit(pair);
    return accidents;
}

const struct model consumer_model = {TOPIC, "", reset, act, finish};
