/* admin/client/letters.h: a consumer group's dead letters. A topic cannot lose single messages, so
 * a consumer offset of our own marks how far they have been resent or dropped. Threads as in
 * asker.h. */
#pragma once

#include "admin/client/queues.h"
#include "admin/client/search.h"

#define LETTERS_BATCH 32

struct letters {
    char *topic;
    struct group_list route;
    bool partial; /* A replica group that has some is missing, and is left out of the route. */
    struct queue_list queues;    /* Their committed offset is the mark, and their lag what waits. */
    void (*progress)(void *arg); /* Optional. Called after each letter of a batch. */
    void *arg;
};

/* Fills the queues from the topic and the route. */
bool letters_inquire(struct asker asker, struct letters *letters, struct error *err);
void letters_free(struct letters *letters);
/* At the first letter that waits, or with all at the first that is retained. */
struct queue_cursor letters_start(const struct letters *letters, const struct queue_state *queue,
                                  bool all);
bool letters_move_mark(struct asker asker, const struct letters *letters,
                       const struct queue_state *queue, int64_t offset, struct error *err);
/* Leaves the mark where it is. */
bool letters_resend_one(struct asker asker, const struct letters *letters,
                        const struct found_message *letter, struct error *err);
/* Resends up to most, and no more than LETTERS_BATCH, and adds their number to *done. The mark
 * follows what was acknowledged, so a failure can repeat a letter but not lose one. */
bool letters_resend_batch(struct asker asker, const struct letters *letters,
                          const struct queue_state *queue, struct queue_cursor *cursor,
                          int64_t most, int64_t *done, struct error *err);
