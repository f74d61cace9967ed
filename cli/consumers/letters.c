#include "cli/consumers/letters.h"

#include <errno.h>

#include "common/memory.h"
#include "node/broker/state/names.h"

/* Brokers serve a group with this prefix without creating it. */
#define MARK_GROUP "CID_RMQ_SYS_DEAD_LETTERS"

bool letters_open(struct session *session, const char *group, struct letters *letters,
                  struct error *err)
{
    *letters = (struct letters){text_format("%s%s", DEAD_LETTER_PREFIX, group)};
    if (!remote_route(session->remote, letters->topic, &letters->route, err))
        return err->system_code == ENOENT;
    letters->partial = !session_skip_missing(session, &letters->route);
    return inquire_lag(session->asker, &letters->route, MARK_GROUP, letters->topic,
                       &letters->queues, err);
}

void letters_free(struct letters *letters)
{
    free(letters->topic);
    group_list_free(&letters->route);
    queue_list_free(&letters->queues);
}

bool letters_move_mark(struct session *session, const struct letters *letters,
                       const struct queue_state *queue, int64_t offset, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", BYTES(MARK_GROUP));
    fields_add(&fields, "topic", bytes_of(letters->topic));
    fields_add_int(&fields, "queueId", queue->id);
    fields_add_int(&fields, "commitOffset", offset);
    return tell_master(session->asker, group_list_find(&letters->route, queue->broker_name),
                       REQ_UPDATE_CONSUMER_OFFSET, &fields, NO_BYTES, err);
}
