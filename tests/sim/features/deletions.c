/* A topic and a group are deleted and made again. A deletion ends all that came before it or
 * nothing, all if it was acknowledged, and never what came after it. */
#include "tests/sim/features/model.h"

#define TOPIC "Deleted"
#define MEMBERS "sim_deleted"
#define PLACE ((struct position){BYTES(TOPIC), BYTES(MEMBERS)})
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

static void sent(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)pair;
    if (!answer->ok)
        return;
    messages[number].is_acknowledged = true;
    messages[number].queue_offset = answer->queue_offset;
    messages[number].log_offset = answer->log_offset;
}

static void topic_deleted(struct pair *pair, int life, const struct sim_answer *answer)
{
    (void)pair;
    if (answer->ok)
        topic.ended = life;
}

static void group_deleted(struct pair *pair, int life, const struct sim_answer *answer)
{
    (void)pair;
    if (answer->ok)
        group.ended = life;
}

static void note_use(void)
{
    last_use.topic_life = topic.now;
    last_use.group_life = group.now;
}

static void use(struct pair *pair)
{
    note_use();
    ask_lock((struct sim_call){pair, 0, NULL}, PLACE, "old");
    ask_pop((struct sim_call){pair, 0, NULL}, PLACE, 4, 0);
}

static void has_no_offset(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair, answer->refusal && answer->refusal->reason == REASON_NO_OFFSET,
           "an offset outlived its deletion");
}

static void has_no_lock(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair, answer->granted, "a lock outlived its deletion");
}

static void has_no_inflight(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    struct record first;
    struct error err;
    EXPECT(pair,
           !answer->ok ||
               (record_decode(answer->popped->records, &first, &err) && first.reconsume_times == 0),
           "a popped message outlived its deletion");
}

static void check_progress(struct pair *pair)
{
    if (last_use.topic_life >= topic.ended && last_use.group_life >= group.ended)
        return;
    note_use();
    ask_query_offset((struct sim_call){pair, 0, has_no_offset}, PLACE);
    ask_lock((struct sim_call){pair, 0, has_no_lock}, PLACE, "new");
    ask_pop((struct sim_call){pair, 0, has_no_inflight}, PLACE, 4, 0);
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
    ask_put_topic((struct sim_call){pair}, TOPIC, "");
    run_healthy(pair, 1);
    check_progress(pair);
    for (int i = 0; i < count; i++)
        if (messages[i].kind == HALF && messages[i].is_acknowledged)
            ask_end_transaction((struct sim_call){pair}, messages[i].queue_offset,
                                messages[i].log_offset, true);
    run_healthy(pair, LONGEST_MS + 500);
    check_messages(pair);
}

static void delete (struct pair *pair, bool whole_topic)
{
    if (whole_topic)
        ask_delete((struct sim_call){pair, ++topic.now, topic_deleted}, DELETED_TOPIC, TOPIC);
    else
        ask_delete((struct sim_call){pair, ++group.now, group_deleted}, DELETED_GROUP, MEMBERS);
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
    messages[number].failed_in = group.now;
    ask_send_back((struct sim_call){pair}, MEMBERS, messages[number].log_offset, 2);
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
