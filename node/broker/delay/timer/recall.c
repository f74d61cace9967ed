#include "node/broker/delay/timer/recall.h"

#include "common/clock.h"
#include "common/memory.h"
#include "store/properties.h"

static bool check_handle(const struct recalls *recalls, struct bytes topic, struct bytes text,
                         struct buffer *room, struct recall_handle *handle, struct refusal *refusal)
{
    if (!recalls->settings->recall_enabled)
        return refuse(refusal, REASON_FORBIDDEN, "no permission: recallMessageEnable is false");
    if (!topics_need(recalls->topics, topic, refusal))
        return false;
    if (!recall_handle_read(text, room, handle))
        return refuse(refusal, REASON_NOT_RECALLABLE, "the recall handle is invalid");
    if (!bytes_equal(handle->topic, topic))
        return refuse(refusal, REASON_NOT_RECALLABLE, "the recall handle is for another topic");
    if (!bytes_equal(handle->broker_name, bytes_of(recalls->broker_name)))
        return refuse(refusal, REASON_NOT_RECALLABLE, "the recall handle is for another broker");
    if (handle->last_move != timer_moves_last(recalls->moves))
        return refuse(refusal, REASON_NOT_RECALLABLE,
                      "this group was drained, and the timer may have moved to another");
    /* The last master's clock may have been a little ahead, and have delivered it. */
    int64_t now_ms = wall_ms();
    int64_t newest_ms =
        MIN_OF(store_newest_ms(recalls->journal->store), now_ms + CLOCK_TOLERANCE_MS);
    if (handle->due_ms <= MAX_OF(now_ms, newest_ms))
        return refuse(refusal, REASON_NOT_RECALLABLE, "too late to recall: the message is due");
    return handle->due_ms - now_ms <= recalls->settings->max_delay_seconds * 1000 ||
           refuse(refusal, REASON_NOT_RECALLABLE,
                  "the recall handle's time is further ahead than timerMaxDelaySec");
}

static bool append_recall(const struct recalls *recalls, const struct caller *caller,
                          const struct recall_handle *handle, struct refusal *refusal)
{
    struct buffer name = {0}, properties = {0};
    buffer_add(&name, handle->topic);
    buffer_add_byte(&name, '+');
    buffer_add(&name, handle->unique_key);
    properties_add(&properties, BYTES("TAGS"), BYTES("_RECALL_TAG_"));
    properties_add(&properties, BYTES("TIMER_DEL_UNIQKEY"), buffer_bytes(&name));
    properties_add(&properties, BYTES("UNIQ_KEY"), handle->unique_key);
    properties_add(&properties, BYTES("REAL_TOPIC"), handle->topic);
    properties_add_int(&properties, BYTES("REAL_QID"), 0);
    timer_add_due(&properties, handle->due_ms);
    struct record record = {.topic = BYTES(TIMER_TOPIC),
                            .born_ms = wall_ms(),
                            .born_host = caller->origin,
                            .body = BYTES("0"),
                            .properties = buffer_bytes(&properties)};
    bool ok = timers_recall(recalls->timers, &record, refusal);
    buffer_free(&name);
    buffer_free(&properties);
    return ok;
}

struct pending_recall {
    recall_callback done;
    void *arg;
    struct buffer text; /* The decoded handle. */
    struct recall_handle handle;
};

static void answer(void *arg, const struct refusal *refusal)
{
    struct pending_recall *pending = arg;
    pending->done(pending->arg, refusal ? NO_BYTES : pending->handle.unique_key, refusal);
    buffer_free(&pending->text);
    free(pending);
}

void recalls_serve(const struct recalls *recalls, const struct caller *caller, struct bytes topic,
                   struct bytes handle, recall_callback done, void *arg)
{
    struct pending_recall *pending = NEW(struct pending_recall);
    *pending = (struct pending_recall){done, arg};
    struct refusal refusal;
    bool ok = check_handle(recalls, topic, handle, &pending->text, &pending->handle, &refusal) &&
              append_recall(recalls, caller, &pending->handle, &refusal);
    journal_finish(recalls->journal, ok, &refusal, answer, pending);
}
