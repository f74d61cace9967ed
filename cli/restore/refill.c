#include "cli/restore/refill.h"

#include <inttypes.h>

#include "cli/restore/resume.h"
#include "cli/shared/progress_bar.h"
#include "common/memory.h"
#include "store/properties.h"

#define WINDOW_MESSAGES 1024
#define WINDOW_BYTES (8U << 20)
#define SEND_TIMEOUT_MS 60000

struct refill {
    struct remote *remote;
    const char *master;
    const char *topic;
    const struct topic_past *past;
    const struct queue_list *held;
    struct table sent; /* From a queue id to its count. */
    struct buffer properties;
    size_t waiting;
    size_t window_bytes;
    int64_t acknowledged;
    struct progress_bar bar;
    struct error failure; /* Has a text after the first. */
};

static void answered(void *arg, const struct frame *response, const struct error *err)
{
    struct refill *refill = arg;
    refill->waiting--;
    if (!err && response->code == RES_SUCCESS)
        refill->acknowledged++;
    else if (*refill->failure.text)
        return;
    else if (err)
        refill->failure = *err;
    else
        remote_refusal(refill->master, response, &refill->failure);
}

static bool await_answers(struct refill *refill, struct error *err)
{
    while (refill->waiting > 0)
        loop_wait(remote_loop(refill->remote));
    refill->window_bytes = 0;
    progress_bar_show(&refill->bar, refill->acknowledged, (int64_t)refill->past->messages);
    if (*refill->failure.text)
        *err = refill->failure;
    return !*refill->failure.text;
}

static int64_t take_offset(struct refill *refill, int32_t queue_id)
{
    struct bytes key = {(const uint8_t *)&queue_id, sizeof queue_id};
    int64_t *count = table_get(&refill->sent, key);
    if (!count) {
        count = NEW(int64_t);
        table_put(&refill->sent, key, count);
    }
    return (*count)++;
}

static bool send_one(void *arg, const struct record *message, struct error *err)
{
    /* It has had its delay or its decision. */
    static const char *const spent[] = {"DELAY",          "TRAN_MSG",         "TIMER_DELAY_SEC",
                                        "TIMER_DELAY_MS", "TIMER_DELIVER_MS", NULL};
    struct refill *refill = arg;
    int64_t queue_offset = take_offset(refill, message->queue_id);
    if (queue_offset < held_in_queue(refill->held, message->queue_id)) {
        refill->acknowledged++;
        return true;
    }
    refill->properties.size = 0;
    properties_copy_without(&refill->properties, message->properties, spent);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES("gantry"));
    fields_add(&fields, "topic", bytes_of(refill->topic));
    fields_add_int(&fields, "queueId", message->queue_id);
    fields_add_int(&fields, "sysFlag", message->sys_flag & ~SYS_TRANSACTION_MASK);
    fields_add_int(&fields, "bornTimestamp", message->born_ms);
    fields_add_int(&fields, "flag", message->flag);
    fields_add_int(&fields, "reconsumeTimes", message->reconsume_times);
    fields_add(&fields, "properties", buffer_bytes(&refill->properties));
    fields_add(&fields, RESENT_FIELD, BYTES("true"));
    fields_add_int(&fields, RESTORED_AT_FIELD, queue_offset);
    client_call(remote_client(refill->remote, refill->master), REQ_SEND_MESSAGE, &fields,
                message->body, SEND_TIMEOUT_MS, answered, refill);
    refill->window_bytes += message->size;
    return (++refill->waiting < WINDOW_MESSAGES && refill->window_bytes < WINDOW_BYTES) ||
           await_answers(refill, err);
}

bool refill_topic(struct remote *remote, const char *master, const char *topic,
                  const struct topic_past *past, const struct queue_list *held, struct error *err)
{
    struct refill refill = {remote, master, topic, past, held, .bar = {"messages"}};
    struct error later;
    bool ok = topic_past_each(past, send_one, &refill, err);
    ok = await_answers(&refill, ok ? err : &later) && ok;
    progress_bar_clear(&refill.bar);
    table_clear(&refill.sent, free);
    buffer_free(&refill.properties);
    return ok || error_context(err, "stopped after %" PRId64 " messages", refill.acknowledged);
}
