/* Consumers keep running while the master loses confirmed records and their topic is deleted and
 * made again. In the end each has seen every message that the queue holds. */
#include "tests/sim/features/model.h"

#define TOPIC "Consumed"
#define PULL_COMMITS 1
#define PULL_HAS_SUBSCRIPTION 4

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
static int64_t seek_to;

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

static void take_messages(struct consumer *consumer, struct bytes body)
{
    struct record record;
    struct error err;
    for (; body.size; body = bytes_after(body, load_be32(body.data))) {
        assert_true(record_decode((struct bytes){body.data, load_be32(body.data)}, &record, &err));
        assert_true(consumer->pulled_count < STEPS);
        consumer->pulled[consumer->pulled_count++] = number_of(&record);
    }
}

static void pulled(struct pair *pair, int number, int code, const struct frame *response)
{
    struct consumer *consumer = &consumers[number];
    consumer->is_at_end = code == RES_PULL_NOT_FOUND;
    if (!response || !frame_field(response, "nextBeginOffset").data)
        return;
    consumer->next = frame_int(response, "nextBeginOffset", -1);
    take_messages(consumer, response->body);
    /* Stock push consumers drop what they hold when they are moved. */
    if (code == RES_PULL_OFFSET_MOVED && consumer->pushes)
        consumer->pulled_count = 0;
    if (code == RES_PULL_OFFSET_MOVED || !consumer->pushes || pair_draw(pair, 2))
        work(consumer);
}

static void describe_queue(struct fields *fields, const char *group)
{
    fields_add(fields, "consumerGroup", bytes_of(group));
    fields_add(fields, "topic", BYTES(TOPIC));
    fields_add_int(fields, "queueId", 0);
}

static void describe_pull(struct fields *fields, const char *group, int64_t offset,
                          int64_t consumed)
{
    describe_queue(fields, group);
    fields_add_int(fields, "queueOffset", offset);
    fields_add_int(fields, "maxMsgNums", 4);
    fields_add_int(fields, "sysFlag", PULL_HAS_SUBSCRIPTION | (consumed ? PULL_COMMITS : 0));
    fields_add_int(fields, "commitOffset", consumed);
    fields_add_int(fields, "suspendTimeoutMillis", 15000);
    fields_add(fields, "subscription", BYTES("*"));
}

static void pull(struct pair *pair, struct sim_host *host, int number)
{
    const struct consumer *consumer = &consumers[number];
    struct fields fields = {0};
    describe_pull(&fields, consumer->group, consumer->next,
                  consumer->pushes ? consumer->consumed : 0);
    ask_on(pair, host->client, REQ_PULL_MESSAGE, &fields, number, pulled);
}

/* A push consumer also commits by a timer, one-way. */
static void commit(struct pair *pair)
{
    struct fields fields = {0};
    describe_queue(&fields, consumers[0].group);
    fields_add_int(&fields, "commitOffset", consumers[0].consumed);
    client_call(pair->master->client, REQ_UPDATE_CONSUMER_OFFSET, &fields, NO_BYTES, 0, NULL, NULL);
    pair_settle(pair);
}

static void note_end(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)pair, (void)number;
    seek_to = code == RES_SUCCESS ? frame_int(response, "offset", 0) - 1 : -1;
}

static void sought(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)number, (void)response;
    EXPECT(pair, code != RES_PULL_RETRY_IMMEDIATELY, "a seek was undone");
}

/* As Java's lite pull consumer does it, on a connection of its own. */
static void seek(struct pair *pair)
{
    struct client *client = client_new(pair->loop, client_address(pair->master->client));
    struct fields bounds = {0}, fields = {0};
    describe_queue(&bounds, GROUP);
    ask_on(pair, client, REQ_GET_MIN_OFFSET, &bounds, 0, NULL);
    ask_on(pair, client, REQ_GET_MAX_OFFSET, &bounds, 0, note_end);
    describe_pull(&fields, GROUP, seek_to, 0);
    if (seek_to > 0)
        ask_on(pair, client, REQ_PULL_MESSAGE, &fields, 0, sought);
    client_free(client);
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
    struct fields fields = {0};
    fields_add(&fields, "topic", BYTES(TOPIC));
    fields_add_int(&fields, "readQueueNums", 1);
    fields_add_int(&fields, "writeQueueNums", 1);
    ask(pair, REQ_DELETE_TOPIC_IN_BROKER, &fields, "", 0, NULL);
    while (pair_draw(pair, 5) && pair_replicate_a_little(pair))
        pull(pair, pair->slave, pair_draw(pair, 2));
    pair_replicate(pair, true);
    ask(pair, REQ_UPDATE_AND_CREATE_TOPIC, &fields, "", 0, NULL);
    pair_replicate(pair, true);
}

static void lose_messages(struct pair *pair)
{
    send_some(pair);
    pair_confirm_alone(pair);
    for (int left = pair_draw(pair, 12); left > 0; left--)
        pull(pair, pair->master, pair_draw(pair, 2));
    pair_promote_behind(pair);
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
