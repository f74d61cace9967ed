#include "tests/sim/features/model.h"

#include <stdio.h>

#include "common/memory.h"

struct question {
    struct pair *pair;
    int number;
    answer_callback answered;
    bool *is_answered; /* Optional. */
};

static void take_answer(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct question question = *(struct question *)arg;
    free(arg);
    if (question.is_answered)
        *question.is_answered = true;
    if (question.answered)
        question.answered(question.pair, question.number, response ? response->code : NO_ANSWER,
                          response);
}

void ask_with(struct pair *pair, int code, const struct fields *fields, struct bytes body,
              int number, answer_callback answered)
{
    struct question *question = NEW(struct question);
    *question = (struct question){pair, number, answered};
    client_call(pair->master->client, code, fields, body, INT32_MAX, take_answer, question);
    pair_settle(pair);
}

void ask(struct pair *pair, int code, const struct fields *fields, const char *body, int number,
         answer_callback answered)
{
    ask_with(pair, code, fields, bytes_of(body), number, answered);
}

void ask_on(struct pair *pair, struct client *client, int code, const struct fields *fields,
            int number, answer_callback answered)
{
    struct question *question = NEW(struct question);
    bool is_answered = false;
    *question = (struct question){pair, number, answered, &is_answered};
    client_call(client, code, fields, NO_BYTES, INT32_MAX, take_answer, question);
    pair_await(pair, &is_answered);
}

void commit_half(struct pair *pair, int64_t queue_offset, int64_t log_offset, int number,
                 answer_callback answered)
{
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES(GROUP));
    fields_add_int(&fields, "tranStateTableOffset", queue_offset);
    fields_add_int(&fields, "commitLogOffset", log_offset);
    fields_add_int(&fields, "commitOrRollback", SYS_TRANSACTION_COMMIT);
    ask(pair, REQ_END_TRANSACTION, &fields, "", number, answered);
}

int64_t log_offset_in(const struct frame *response)
{
    struct bytes id = frame_field(response, "msgId");
    char digits[17] = {0};
    memcpy(digits, id.data + id.size - 16, 16);
    return strtoll(digits, NULL, 16);
}

void send_numbered(struct pair *pair, const char *topic, int number, const char *properties,
                   answer_callback answered)
{
    char *body = text_format("%d", number);
    char *all = text_format("UNIQ_KEY\001%032X\002%s", (unsigned)number, properties);
    struct fields fields = {0};
    fields_add(&fields, "a", BYTES(GROUP));
    fields_add(&fields, "b", bytes_of(topic));
    fields_add(&fields, "c", BYTES("TBW102"));
    fields_add_int(&fields, "d", 1);
    fields_add_int(&fields, "e", 0);
    fields_add_int(&fields, "f", strstr(all, "TRAN_MSG") ? SYS_TRANSACTION_PREPARED : 0);
    fields_add_int(&fields, "g", wall_ms());
    fields_add_int(&fields, "h", 0);
    fields_add(&fields, "i", bytes_of(all));
    ask(pair, REQ_SEND_MESSAGE_V2, &fields, body, number, answered);
    free(all);
    free(body);
}

int number_of(const struct record *record)
{
    int64_t number = -1;
    assert_true(bytes_to_int(record->body, &number));
    assert_in_range(number, 0, STEPS - 1);
    return (int)number;
}

void run_healthy(struct pair *pair, int64_t ms)
{
    for (; ms > 0; ms -= 250) {
        pair_pass_time(pair, 250);
        pair_replicate(pair, true);
    }
}

static void do_nothing(void *arg)
{
    (void)arg;
}

static void read_queue(struct sim_host *host, const char *topic, struct stored stored[STEPS])
{
    struct store *store = host->journal.store;
    struct queue *queue = store_find_queue(store, bytes_of(topic), 0);
    memset(stored, 0, STEPS * sizeof *stored);
    for (uint64_t offset = queue_min_offset(queue); offset < queue_max_offset(queue); offset++) {
        struct record record;
        struct slice slice;
        struct error err;
        enum read_status status = READ_COLD;
        while ((status = store_read_at(store, queue, offset, &record, &slice, &err)) == READ_COLD) {
            store_warm(store, do_nothing, NULL);
            loop_run_once(host->journal.loop, 1);
        }
        assert_int_equal(status, READ_OK);
        struct stored *entry = &stored[number_of(&record)];
        *entry = (struct stored){entry->copies + 1, record.store_ms, (int64_t)offset};
        slice_release(&slice);
    }
}

void read_stored(struct pair *pair, const char *topic, struct stored stored[STEPS])
{
    struct stored on_slave[STEPS];
    read_queue(pair->master, topic, stored);
    read_queue(pair->slave, topic, on_slave);
    for (int i = 0; i < STEPS; i++)
        EXPECT(pair, stored[i].copies == on_slave[i].copies, "the nodes' queues differ");
}
