/* A relay repeats each send until it has the answer, also to the next master. It is stored once. */
#include <stdio.h>

#include "common/memory.h"
#include "common/remoting/origin.h"
#include "tests/sim/features/model.h"

#define TOPIC "Forwarded"
#define FAILING_GROUP "sim_failing"
#define RELAYS 2

enum kind { PLAIN, WITHOUT_KEY, BATCH_OF_TWO, AT_A_LEVEL, AT_A_TIME, HALF, SEND_BACK, KIND_COUNT };

static const char *const kind_properties[KIND_COUNT] = {
    [AT_A_LEVEL] = "DELAY\0011\002",
    [AT_A_TIME] = "TIMER_DELAY_MS\001700\002",
    [HALF] = "TRAN_MSG\001true\002",
};

static struct forward {
    enum kind kind;
    int failed; /* Of a send-back: the number of its message. */
    bool is_sent_back;
    bool is_answered;
    bool has_place;
    int tries;
    int64_t queue_offset;
    int64_t log_offset;
} forwards[STEPS];
static int count;
static bool loses_answers;

static void reset(void)
{
    memset(forwards, 0, sizeof forwards);
    count = 0;
    loses_answers = true;
}

static void answered(struct pair *pair, int number, int code, const struct frame *response)
{
    struct forward *forward = &forwards[number];
    if (code != RES_SUCCESS)
        return;
    if (forward->kind != SEND_BACK) {
        int64_t log_offset = log_offset_in(response);
        int64_t queue_offset = frame_int(response, "queueOffset", -1);
        EXPECT(pair,
               !forward->has_place ||
                   (forward->log_offset == log_offset && forward->queue_offset == queue_offset),
               "a forwarded send was stored twice, or its answers differ");
        forward->has_place = true;
        forward->log_offset = log_offset;
        forward->queue_offset = queue_offset;
    }
    /* The master may be lost between confirming a send and answering it. */
    forward->is_answered |= !loses_answers || pair_draw(pair, 3);
}

static int lowest_unanswered(int from, int step)
{
    while (from < count && forwards[from].is_answered)
        from += step;
    return from;
}

static void add_batched(struct buffer *out, struct bytes body)
{
    uint8_t head[20] = {0};
    store_be32(head, (uint32_t)(sizeof head + body.size + 2));
    store_be32(head + 16, (uint32_t)body.size);
    buffer_add(out, (struct bytes){head, sizeof head});
    buffer_add(out, body);
    buffer_add(out, BYTES("\0\0"));
}

static void send_forwarded(struct pair *pair, int number, struct fields *fields)
{
    enum kind kind = forwards[number].kind;
    char digits[DECIMAL_MAX_BYTES];
    struct bytes text = {(uint8_t *)digits, format_decimal(digits, number)};
    struct buffer properties = {0};
    struct buffer batch = {0};
    if (kind != WITHOUT_KEY)
        buffer_printf(&properties, "UNIQ_KEY\001%032X\002", (unsigned)number);
    buffer_add(&properties, bytes_of(kind_properties[kind]));
    add_batched(&batch, text);
    add_batched(&batch, text);
    fields_add(fields, "a", BYTES(GROUP));
    fields_add(fields, "b", BYTES(TOPIC));
    fields_add_int(fields, "e", 0);
    fields_add(fields, "i", properties.size ? buffer_bytes(&properties) : BYTES(""));
    if (kind == BATCH_OF_TWO)
        ask_with(pair, REQ_SEND_BATCH_MESSAGE, fields, buffer_bytes(&batch), number, answered);
    else
        ask_with(pair, REQ_SEND_MESSAGE_V2, fields, text, number, answered);
    buffer_free(&properties);
    buffer_free(&batch);
}

static void forward(struct pair *pair, int number)
{
    int relay = number % RELAYS;
    struct forward_id id = {(uint64_t)relay + 1, (uint64_t)number,
                            (uint64_t)lowest_unanswered(relay, RELAYS)};
    char room[FORWARD_ID_MAX_BYTES];
    struct fields fields = {0};
    fields_add(&fields, FORWARD_ID, format_forward_id(id, room));
    forwards[number].tries++;
    if (forwards[number].kind != SEND_BACK) {
        send_forwarded(pair, number, &fields);
        return;
    }
    fields_add(&fields, "group", BYTES(FAILING_GROUP));
    fields_add_int(&fields, "offset", forwards[forwards[number].failed].log_offset);
    fields_add_int(&fields, "delayLevel", -1);
    ask(pair, REQ_CONSUMER_SEND_MSG_BACK, &fields, "", number, answered);
}

static void act(struct pair *pair)
{
    int waiting = lowest_unanswered(pair_draw(pair, 2) ? 0 : MAX_OF(count - 3, 0), 1);
    if (waiting < count && pair_draw(pair, 2)) {
        forward(pair, waiting);
        return;
    }
    struct forward *next = &forwards[count];
    *next = (struct forward){(enum kind)pair_draw(pair, KIND_COUNT), pair_draw(pair, count + 1)};
    struct forward *failed = &forwards[next->failed];
    if (next->kind == SEND_BACK &&
        (failed->kind > WITHOUT_KEY || !failed->has_place || failed->is_sent_back))
        next->kind = PLAIN;
    failed->is_sent_back |= next->kind == SEND_BACK;
    forward(pair, count++);
}

static int finish(struct pair *pair)
{
    loses_answers = false;
    run_healthy(pair, 1);
    for (int i = 0; i < count; i++)
        if (!forwards[i].is_answered)
            forward(pair, i);
    run_healthy(pair, 1);
    for (int i = 0; i < count; i++)
        if (forwards[i].kind == HALF)
            commit_half(pair, forwards[i].queue_offset, forwards[i].log_offset, i, NULL);
    run_healthy(pair, 1500);

    struct stored stored[STEPS];
    struct stored buried[STEPS];
    int repeats = 0;
    read_stored(pair, TOPIC, stored);
    read_stored(pair, "%DLQ%" FAILING_GROUP, buried);
    for (int i = 0; i < count; i++) {
        enum kind kind = forwards[i].kind;
        int copies = kind == BATCH_OF_TWO ? 2 : kind != SEND_BACK;
        EXPECT(pair, forwards[i].is_answered, "a forwarded send was refused");
        EXPECT(pair, stored[i].copies <= copies && buried[i].copies <= forwards[i].is_sent_back,
               "a forwarded send was stored twice");
        EXPECT(pair, stored[i].copies == copies && buried[i].copies == forwards[i].is_sent_back,
               "a forwarded send was lost");
        EXPECT(pair,
               kind > BATCH_OF_TWO ||
                   stored[i].queue_offset == forwards[i].queue_offset + copies - 1,
               "a forwarded send is not where its answer said");
        repeats += forwards[i].tries > 1;
    }
    return repeats;
}

const struct model forward_model = {TOPIC, "", reset, act, finish};
