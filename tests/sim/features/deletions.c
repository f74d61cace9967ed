/* A topic and a group are deleted and made again. A deletion ends all that came before it or
 * nothing, all if it was acknowledged, and never what came after it. */
#include "tests/sim/features/model.h"

#define TOPIC "Deleted"
#define MEMBERS "sim_deleted"
#define LOCK_BY(holder)                                                                            \
    "{\"consumerGroup\":\"" MEMBERS "\",\"clientId\":\"" holder                                    \
    "\",\"mqSet\":[{\"topic\":\"" TOPIC "\",\"queueId\":0}]}"
#define LONGEST_MS 2000

enum kind {
    PLAIN,
    AT_A_LEVEL,
    AT_A_TIME,
    HALF,
    KIND_COUNT
};

static const char *const kind_properties[KIND_COUNT] = {
    "", "DELAY\0012\002", "TIMER_DELAY_MS\0011500\002", "TRAN_MSG\001true\002"};

/* A life is the time between two requests to delete, which are numbered as the life that they
 * start. What belongs to a life before `ended` must be gone. */
struct lives {
    int now;
    int ended;
};

static struct message {
    enum kind kind;
    int topic_life;
    int failed_in; /* The group's life when it was sent back, or -1. */
    bool is_acknowledged;
    int64_t queue_offset;
    int64_t log_offset;
} messages[STEPS];
static struct lives topic, group;
static struct {
    int topic_life;
    int group_life;
} last_use; /* By the group, of the topic. */
static int count, ended_checked;

static void reset(void)
{
    memset(messages, 0, sizeof messages);
    topic = group = (struct lives){0};
    last_use.topic_life = last_use.group_life = 0;
    count = ended_checked = 0;
}

static void sent(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)pair;
    if (code != RES_SUCCESS)
        return;
    messages[number].is_acknowledged = true;
    messages[number].queue_offset = frame_int(response, "queueOffset", -1);
    messages[number].log_offset = log_offset_in(response);
}

static void topic_deleted(struct pair *pair, int life, int code, const struct frame *response)
{
    (void)pair, (void)response;
    if (code == RES_SUCCESS)
        topic.ended = life;
}

static void group_deleted(struct pair *pair, int life, int code, const struct frame *response)
{
    (void)pair, (void)response;
    if (code == RES_SUCCESS)
        group.ended = life;
}

static void create_topic(struct pair *pair)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", BYTES(TOPIC));
    fields_add_int(&fields, "readQueueNums", 1);
    fields_add_int(&fields, "writeQueueNums", 1);
    ask(pair, REQ_UPDATE_AND_CREATE_TOPIC, &fields, "", 0, NULL);
}

static void ask_at_queue(struct pair *pair, int code, answer_callback answered)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", BYTES(MEMBERS));
    fields_add(&fields, "topic", BYTES(TOPIC));
    fields_add_int(&fields, "queueId", 0);
    fields_add(&fields, "setZeroIfNotFound", BYTES("false"));
    fields_add_int(&fields, "maxMsgNums", 4);
    fields_add_int(&fields, "invisibleTime", 0);
    fields_add_int(&fields, "initMode", 0);
    ask(pair, code, &fields, "", 0, answered);
}

static void note_use(void)
{
    last_use.topic_life = topic.now;
    last_use.group_life = group.now;
}

static void use(struct pair *pair)
{
    note_use();
    ask(pair, REQ_LOCK_BATCH_MQ, NULL, LOCK_BY("old"), 0, NULL);
    ask_at_queue(pair, REQ_POP_MESSAGE, NULL);
}

static void has_no_offset(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)number, (void)response;
    EXPECT(pair, code == RES_QUERY_NOT_FOUND, "an offset outlived its deletion");
}

static void has_no_lock(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)number;
    EXPECT(pair, code == RES_SUCCESS && memmem(response->body.data, response->body.size, TOPIC, 7),
           "a lock outlived its deletion");
}

static void has_no_inflight(struct pair *pair, int number, int code, const struct frame *response)
{
    (void)number;
    struct record first;
    struct error err;
    EXPECT(pair,
           code != RES_SUCCESS ||
               (record_decode(response->body, &first, &err) && first.reconsume_times == 0),
           "a popped message outlived its deletion");
}

static void check_progress(struct pair *pair)
{
    if (last_use.topic_life >= topic.ended && last_use.group_life >= group.ended)
        return;
    note_use();
    ask_at_queue(pair, REQ_QUERY_CONSUMER_OFFSET, has_no_offset);
    ask(pair, REQ_LOCK_BATCH_MQ, NULL, LOCK_BY("new"), 0, has_no_lock);
    ask_at_queue(pair, REQ_POP_MESSAGE, has_no_inflight);
    run_healthy(pair, 1);
}

static void check_messages(struct pair *pair)
{
    struct stored stored[STEPS];
    struct stored retried[STEPS];
    bool earlier_is_kept = false;
    int lost_life = -1;
    read_stored(pair, TOPIC, stored);
    read_stored(pair, "%RETRY%" MEMBERS, retried);
    for (int i = 0; i < count; i++) {
        const struct message *message = &messages[i];
        bool is_kept = stored[i].copies > 0;
        EXPECT(pair, stored[i].copies <= 1, "a message was stored twice");
        EXPECT(pair, !is_kept || message->topic_life >= topic.ended,
               "a message outlived its deletion");
        EXPECT(pair, !retried[i].copies || message->failed_in >= group.ended,
               "a retry outlived its deletion");
        if (!message->is_acknowledged)
            continue;
        EXPECT(pair, is_kept || message->topic_life < topic.now, "a new topic lost a message");
        EXPECT(pair, is_kept ? message->topic_life != lost_life : !earlier_is_kept,
               "a deletion was left half done");
        earlier_is_kept |= is_kept;
        lost_life = is_kept ? lost_life : message->topic_life;
        ended_checked += message->topic_life < topic.ended;
    }
}

static void audit(struct pair *pair)
{
    create_topic(pair);
    run_healthy(pair, 1);
    check_progress(pair);
    for (int i = 0; i < count; i++)
        if (messages[i].kind == HALF && messages[i].is_acknowledged)
            commit_half(pair, messages[i].queue_offset, messages[i].log_offset, i, NULL);
    run_healthy(pair, LONGEST_MS + 500);
    check_messages(pair);
}

static void delete (struct pair *pair, bool whole_topic)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", BYTES(TOPIC));
    fields_add(&fields, "groupName", BYTES(MEMBERS));
    if (whole_topic)
        ask(pair, REQ_DELETE_TOPIC_IN_BROKER, &fields, "", ++topic.now, topic_deleted);
    else
        ask(pair, REQ_DELETE_SUBSCRIPTIONGROUP, &fields, "", ++group.now, group_deleted);
    /* A deletion is a few short records, and chance alone would seldom cut it. */
    if (pair_draw(pair, 2)) {
        pair_replicate(pair, false);
        pair_fail_over(pair);
    }
    if (pair_draw(pair, 2))
        audit(pair);
}

static void send_back(struct pair *pair, int number)
{
    struct fields fields = {0};
    fields_add(&fields, "group", BYTES(MEMBERS));
    fields_add_int(&fields, "offset", messages[number].log_offset);
    fields_add_int(&fields, "delayLevel", 2);
    messages[number].failed_in = group.now;
    ask(pair, REQ_CONSUMER_SEND_MSG_BACK, &fields, "", number, NULL);
}

static void act(struct pair *pair)
{
    int dice = pair_draw(pair, 100);
    int recent = count - 1 - pair_draw(pair, 8);
    if (dice < 14) {
        delete (pair, dice < 9);
    } else if (dice < 30) {
        use(pair);
    } else if (dice < 55 && recent >= 0 && messages[recent].kind == PLAIN &&
               messages[recent].is_acknowledged && messages[recent].failed_in < 0) {
        send_back(pair, recent);
    } else {
        enum kind kind = (enum kind)pair_draw(pair, KIND_COUNT);
        messages[count] = (struct message){kind, topic.now, -1};
        send_numbered(pair, TOPIC, count++, kind_properties[kind], sent);
    }
}

static int finish(struct pair *pair)
{
    audit(pair);
    return ended_checked;
}

const struct model deletion_model = {TOPIC, "", reset, act, finish};
