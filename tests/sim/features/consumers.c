/* Consumers keep running while the master loses confirmed records and their topic is deleted and
 * made again. In the end each has seen every message that the queue holds. */
#include "tests/sim/features/model.h"

#define TOPIC "Consumed"

static struct consumer {
    const char *group;
    bool pushes;
    int64_t next;
    int64_t consumed;  /* A push consumer works behind its pulls. */
    int pulled[STEPS]; /* The numbers that it has not worked on yet. */
    size_t pulled_count;
    bool has_seen[STEPS];
    bool is_at_end;
} consumers[2];
static int count, accidents;

static void reset(void)
{
    consumers[0] = (struct consumer){"sim_pushed", true};
    consumers[1] = (struct consumer){"sim_pulling", false};
    count = accidents = 0;
}

static void work(struct consumer *consumer)
{
    while (consumer->pulled_count)
        consumer->has_seen[consumer->pulled[--consumer->pulled_count]] = true;
    consumer->consumed = consumer->next;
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
    const struct consumer *consumer = &consumers[number];
    struct pull_request request =
        describe_pull(consumer->group, consumer->next, consumer->pushes ? consumer->consumed : 0);
    ask_pull((struct sim_call){pair, number, pulled}, &host->usual, &request);
}

/* A push consumer also commits by a timer, one-way. */
static void commit(struct pair *pair)
{
    struct position position = {BYTES(TOPIC), bytes_of(consumers[0].group)};
    ask_commit_one_way((struct sim_call){pair}, position, consumers[0].consumed);
}

static void sought(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair, !answer->ok || answer->pulled->outcome != PULL_REWOUND, "a seek was undone");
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
    int number = pair_draw(pair, 2);
    struct sim_host *host = pair_draw(pair, 4) ? pair->master : pair->slave;
    for (int left = 1 + pair_draw(pair, 4); left > 0; left--)
        pull(pair, host, number);
}

/* Every message that the queue holds was acknowledged, or might have been. */
static void audit(struct pair *pair)
{
    struct stored stored[STEPS];
    pair_replicate(pair, true);
    read_stored(pair, TOPIC, stored);
    for (int number = 0; number < (int)COUNT_OF(consumers); number++) {
        struct consumer *consumer = &consumers[number];
        struct sim_host *host = pair_draw(pair, 2) ? pair->master : pair->slave;
        consumer->is_at_end = false;
        for (int pulls = 0; !consumer->is_at_end; pulls++) {
            EXPECT(pair, pulls < STEPS, "a consumer never reached the end");
            pull(pair, host, number);
        }
        work(consumer);
        for (int i = 0; i < count; i++)
            EXPECT(pair, !stored[i].copies || consumer->has_seen[i],
                   "a consumer skipped a message");
    }
}

static void make_again(struct pair *pair)
{
    ask_delete((struct sim_call){pair}, DELETED_TOPIC, TOPIC);
    while (pair_draw(pair, 5) && pair_replicate_a_little(pair))
        pull(pair, pair->slave, pair_draw(pair, 2));
    pair_replicate(pair, true);
    ask_put_topic((struct sim_call){pair}, TOPIC, "");
    pair_replicate(pair, true);
}

static void lose_messages(struct pair *pair)
{
    send_some(pair);
    pair_confirm_alone(pair);
    for (int left = pair_draw(pair, 12); left > 0; left--)
        pull(pair, pair->master, pair_draw(pair, 2));
    (pair_draw(pair, 3) ? pair_promote_behind : pair_recover_and_fail_over)(pair);
    if (pair_draw(pair, 2))
        return;
    /* The consumers sleep through this one. */
    send_some(pair);
    pair_replicate(pair, true);
    pair_promote_behind(pair);
}

static void act(struct pair *pair)
{
    int dice = pair_draw(pair, 100);
    if (dice < 25) {
        send_some(pair);
        pair_replicate(pair, pair_draw(pair, 4));
    } else if (dice < 65) {
        pull_some(pair);
    } else if (dice < 75) {
        commit(pair);
    } else if (dice < 79) {
        seek(pair);
    } else if (dice < 86) {
        audit(pair);
    } else {
        (dice < 93 ? make_again : lose_messages)(pair);
        accidents++;
        send_some(pair);
        pair_replicate(pair, true);
        if (pair_draw(pair, 3) == 0)
            audit(pair);
    }
}

static int finish(struct pair *pair)
{
    audit(pair);
    return accidents;
}

const struct model consumer_model = {TOPIC, "", reset, act, finish};
