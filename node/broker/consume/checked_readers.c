#include "node/broker/consume/checked_readers.h"

#include "common/memory.h"
#include "node/broker/consume/weaken.h"

struct doubt doubt_about(const struct reuses *reuses, struct bytes topic)
{
    struct reuse log = reuse_of_log(reuses);
    struct reuse own = reuse_of_topic(reuses, topic);
    uint64_t from = log.is_recent ? log.from : NO_REUSE;
    return (struct doubt){log.id, own.id, own.is_recent ? MIN_OF(own.from, from) : from,
                          own.is_recent || (log.is_recent && log.is_loss)};
}

struct doubt doubt_for(const struct checked_reader *reader, struct doubt doubt)
{
    if (reader && reader->doubt.may_linger && !CONSUME_WEAKENED(WEAK_FORGET_LINGERING)) {
        doubt.may_linger = true;
        doubt.recent_from = MIN_OF(doubt.recent_from, reader->doubt.recent_from);
    }
    return doubt;
}

struct checked_reader *checked_readers_find(const struct checked_readers *all,
                                            struct client_session *session,
                                            struct position position, struct doubt doubt)
{
    struct position_key room;
    const struct table *readers = table_get(&all->sessions, SESSION_KEY(session));
    struct checked_reader *reader =
        readers ? table_get(readers, position_key(position, &room)) : NULL;
    if (!reader || CONSUME_WEAKENED(WEAK_TRUST_OLD_CONNECTIONS))
        return reader;
    if (reader->doubt.log_id != doubt.log_id ||
        (doubt.topic_id && reader->doubt.topic_id != doubt.topic_id))
        *reader = (struct checked_reader){doubt};
    return reader;
}

struct checked_reader *checked_readers_need(struct checked_readers *all,
                                            struct client_session *session,
                                            struct position position, struct doubt doubt)
{
    struct checked_reader *reader = checked_readers_find(all, session, position, doubt);
    if (reader || all->count >= CHECKED_READERS_MAX || !session_is_open(session))
        return reader;
    struct table *readers = table_get(&all->sessions, SESSION_KEY(session));
    if (!readers) {
        readers = NEW(struct table);
        table_put(&all->sessions, SESSION_KEY(session), readers);
    }
    struct position_key room;
    reader = NEW(struct checked_reader);
    *reader = (struct checked_reader){doubt};
    table_put(readers, position_key(position, &room), reader);
    all->count++;
    return reader;
}

static void free_readers(void *readers)
{
    table_clear(readers, free);
    free(readers);
}

void checked_readers_drop_session(struct checked_readers *all, struct client_session *session)
{
    struct table *readers = table_remove(&all->sessions, SESSION_KEY(session));
    if (!readers)
        return;
    all->count -= readers->count;
    free_readers(readers);
}

void checked_readers_clear(struct checked_readers *all)
{
    table_clear(&all->sessions, free_readers);
    all->count = 0;
}
