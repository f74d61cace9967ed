#include "admin/client/letters.h"

#include "common/memory.h"
#include "common/remoting/auditor.h"
#include "store/properties.h"

bool letters_inquire(struct asker asker, struct letters *letters, struct error *err)
{
    return inquire_lag(asker, &letters->route, DEAD_LETTER_MARK_GROUP, letters->topic,
                       &letters->queues, err);
}

struct queue_cursor letters_start(const struct letters *letters, const struct queue_state *queue,
                                  bool all)
{
    int64_t next = all ? queue->first : queue->end - queue->lag;
    return (struct queue_cursor){group_list_find(&letters->route, queue->broker_name),
                                 letters->topic, queue->id, next, next >= queue->end};
}

void letters_free(struct letters *letters)
{
    free(letters->topic);
    group_list_free(&letters->route);
    queue_list_free(&letters->queues);
}

bool letters_move_mark(struct asker asker, const struct letters *letters,
                       const struct queue_state *queue, int64_t offset, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", BYTES(DEAD_LETTER_MARK_GROUP));
    fields_add(&fields, "topic", bytes_of(letters->topic));
    fields_add_int(&fields, "queueId", queue->id);
    fields_add_int(&fields, "commitOffset", offset);
    fields_add(&fields, BY_OPERATOR_FIELD, BYTES("true"));
    return tell_master(asker, group_list_find(&letters->route, queue->broker_name),
                       REQ_UPDATE_CONSUMER_OFFSET, &fields, NO_BYTES, err);
}

/* Through the retry topic it reaches this group alone, whose clients restore the topic's name. */
static bool resend(struct asker asker, const struct letters *letters,
                   const struct found_message *letter, bool is_audited, struct error *err)
{
    static const char *const spent[] = {"DELAY", "RECONSUME_TIME", "MAX_RECONSUME_TIMES", NULL};
    const struct record *record = &letter->record;
    char *topic = text_format("%s%s", RETRY_PREFIX, letters->topic + strlen(DEAD_LETTER_PREFIX));
    struct buffer properties = {0};
    properties_copy_without(&properties, record->properties, spent);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES("gantry"));
    fields_add(&fields, "topic", bytes_of(topic));
    fields_add(&fields, "defaultTopic", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "defaultTopicQueueNums", 1);
    fields_add_int(&fields, "queueId", 0);
    fields_add_int(&fields, "sysFlag", record->sys_flag & ~(SYS_BORN_IPV6 | SYS_STORE_IPV6));
    fields_add_int(&fields, "bornTimestamp", record->born_ms);
    fields_add_int(&fields, "flag", record->flag);
    fields_add_int(&fields, "reconsumeTimes", 0);
    fields_add(&fields, "properties", buffer_bytes(&properties));
    fields_add(&fields, RESENT_FIELD, BYTES("true"));
    struct bytes id = properties_get(record->properties, BYTES("UNIQ_KEY"));
    if (is_audited) {
        fields_add(&fields, BY_OPERATOR_FIELD, BYTES("true"));
        fields_add_int(&fields, "deadLetterOffset", (int64_t)record->queue_offset);
    }
    if (is_audited && id.size)
        fields_add(&fields, "msgId", id);
    bool ok = tell_master(asker, group_list_find(&letters->route, letter->broker_name),
                          REQ_SEND_MESSAGE, &fields, record->body, err);
    buffer_free(&properties);
    free(topic);
    return ok;
}

bool letters_resend_one(struct asker asker, const struct letters *letters,
                        const struct found_message *letter, struct error *err)
{
    return resend(asker, letters, letter, true, err);
}

/* The audit has the mark's move, and not each letter. */
bool letters_resend_batch(struct asker asker, const struct letters *letters,
                          const struct queue_state *queue, struct queue_cursor *cursor,
                          int64_t most, int64_t *done, struct error *err)
{
    struct message_list batch = {0};
    int64_t wanted = MIN_OF(most, queue->end - cursor->next), mark = -1;
    bool ok = read_from_queue(asker, cursor, (size_t)MIN_OF(wanted, LETTERS_BATCH), &batch, err);
    for (size_t i = 0; ok && i < batch.count; i++) {
        ok = resend(asker, letters, &batch.messages[i], false, err);
        *done += ok;
        if (ok)
            mark = (int64_t)batch.messages[i].record.queue_offset + 1;
        if (letters->progress)
            letters->progress(letters->arg);
    }
    message_list_free(&batch);
    struct error second;
    bool marked = mark < 0 || letters_move_mark(asker, letters, queue, mark, ok ? err : &second);
    return ok && marked;
}
