#include "node/broker/consume/rewinds.h"

#include "common/memory.h"
#include "node/broker/consume/weaken.h"

#define ANY_GROUP BYTES("*")

/* The reuses that bear on one topic. */
struct doubt {
    uint64_t log_id;
    uint64_t topic_id;
    uint64_t from;
    bool is_recent;
};

/* What one connection has done with one queue since those reuses. */
struct checked_reader {
    uint64_t log_id;
    uint64_t topic_id;
    enum {
        READER_NEW,
        READER_STALE, /* It has committed an unsafe offset. */
        READER_SENT_BACK,
        READER_SAFE,
    } state;
    uint64_t next;      /* Where it last pulled, or was sent. */
    uint64_t stale_end; /* Where it was sent back from. */

    /* Questions about a queue's bounds name no group, so these are in an entry for ANY_GROUP. */
    bool was_told;
    bool seeks;
    uint64_t told;
};

struct rewinds {
    const struct journal *journal;
    const struct offsets *offsets;
    const struct reuses *reuses;
    struct table sessions; /* A session's address in memory to a table from position to reader. */
    size_t count;
};

static struct bytes key_of(struct client_session *const *session)
{
    return (struct bytes){(const uint8_t *)session, sizeof(void *)};
}

static struct doubt doubt_about(const struct rewinds *rewinds, struct bytes topic)
{
    struct reuse log = reuse_of_log(rewinds->reuses);
    struct reuse own = reuse_of_topic(rewinds->reuses, topic);
    uint64_t from = own.id && log.is_recent ? MIN_OF(own.from, log.from)
                    : own.id                ? own.from
                                            : log.from;
    return (struct doubt){log.id, own.id, from, log.is_recent || own.is_recent};
}

bool rewinds_are_recent(const struct rewinds *rewinds, struct bytes topic)
{
    return doubt_about(rewinds, topic).is_recent;
}

/* NULL if there is none. What it knew before a newer reuse is forgotten. */
static struct checked_reader *find_reader(const struct rewinds *rewinds,
                                          struct client_session *session, struct position position,
                                          struct doubt doubt)
{
    struct position_key room;
    const struct table *readers = table_get(&rewinds->sessions, key_of(&session));
    struct checked_reader *reader =
        readers ? table_get(readers, position_key(position, &room)) : NULL;
    if (!reader || CONSUME_WEAKENED(WEAK_TRUST_OLD_CONNECTIONS))
        return reader;
    if (reader->log_id != doubt.log_id || (doubt.topic_id && reader->topic_id != doubt.topic_id))
        *reader = (struct checked_reader){.log_id = doubt.log_id, .topic_id = doubt.topic_id};
    return reader;
}

/* NULL past the limit, and for a session that has gone. */
static struct checked_reader *need_reader(struct rewinds *rewinds, struct client_session *session,
                                          struct position position, struct doubt doubt)
{
    struct checked_reader *reader = find_reader(rewinds, session, position, doubt);
    if (reader || rewinds->count >= REWINDS_MAX_READERS || !session_is_open(session))
        return reader;
    struct table *readers = table_get(&rewinds->sessions, key_of(&session));
    if (!readers) {
        readers = NEW(struct table);
        table_put(&rewinds->sessions, key_of(&session), readers);
    }
    struct position_key room;
    reader = NEW(struct checked_reader);
    *reader = (struct checked_reader){.log_id = doubt.log_id, .topic_id = doubt.topic_id};
    table_put(readers, position_key(position, &room), reader);
    rewinds->count++;
    return reader;
}

static struct queue *queue_at(const struct rewinds *rewinds, struct position position)
{
    return store_find_queue(rewinds->journal->store, position.topic, position.queue_id);
}

/* Finds the highest safe offset up to this one. */
static enum offset_verdict check_offset(const struct rewinds *rewinds, struct position position,
                                        uint64_t from, uint64_t offset, uint64_t *safe,
                                        struct read_miss *miss)
{
    struct queue *queue = queue_at(rewinds, position);
    uint64_t low = queue_min_offset(queue);
    uint64_t max = queue_max_offset(queue);
    int64_t committed = offsets_get(rewinds->offsets, position);
    if (committed != NO_OFFSET && (uint64_t)committed <= max)
        low = MAX_OF(low, (uint64_t)committed);
    if (offset <= low)
        return OFFSET_GOOD;
    if (!reuse_find_first(rewinds->journal->store, queue, from, low, MIN_OF(offset, max), safe,
                          miss))
        return OFFSET_COLD;
    return offset <= *safe ? OFFSET_GOOD : OFFSET_STALE;
}

/* Long after a reuse, only a group that has committed nothing past it can still be unaware. */
static enum offset_verdict check_late(const struct rewinds *rewinds, struct position position,
                                      uint64_t from, uint64_t offset, uint64_t *safe,
                                      struct read_miss *miss)
{
    struct queue *queue = queue_at(rewinds, position);
    int64_t committed = offsets_get(rewinds->offsets, position);
    if (committed == NO_OFFSET || offset <= (uint64_t)committed)
        return OFFSET_GOOD;
    uint64_t end = (uint64_t)committed;
    uint64_t first = end;
    bool is_stored = end > queue_min_offset(queue) && end <= queue_max_offset(queue);
    if (is_stored &&
        !reuse_find_first(rewinds->journal->store, queue, from, end - 1, end, &first, miss))
        return OFFSET_COLD;
    return first < end ? OFFSET_GOOD : check_offset(rewinds, position, from, offset, safe, miss);
}

/* Java asks for the queue's bounds before each seek, and a new consumer asks for its end. */
static bool chose_offset(const struct rewinds *rewinds, struct client_session *session,
                         struct position position, struct doubt doubt, uint64_t offset,
                         bool may_seek)
{
    position.group = ANY_GROUP;
    const struct checked_reader *asked = find_reader(rewinds, session, position, doubt);
    return asked && asked->was_told && (asked->told == offset || (asked->seeks && may_seek)) &&
           !CONSUME_WEAKENED(WEAK_NO_SEEKS);
}

static enum offset_verdict check_pull(const struct rewinds *rewinds, struct client_session *session,
                                      struct position position, const struct checked_reader *reader,
                                      struct pull_offsets offsets, uint64_t *safe,
                                      struct read_miss *miss)
{
    struct doubt doubt = doubt_about(rewinds, position.topic);
    bool commits = offsets.consumed > 0;
    /* A consumer follows the answer, so a pull that insists is an application's own choice. */
    bool insists = reader->state == READER_SENT_BACK && !offsets.waits && !commits;
    if (reader->state == READER_SAFE || insists ||
        chose_offset(rewinds, session, position, doubt, offsets.next, !commits))
        return OFFSET_GOOD;
    if (doubt.is_recent || reader->state != READER_NEW)
        return check_offset(rewinds, position, doubt.from, offsets.next, safe, miss);
    return commits ? check_late(rewinds, position, doubt.from, offsets.next, safe, miss)
                   : OFFSET_GOOD;
}

/* A deletion is known before it is applied, and a pull from the old queue says nothing of the new
 * one. Where the queue cannot tell yet, the next pull is checked again. */
static bool may_be_deleted_queue(const struct rewinds *rewinds, struct position position)
{
    struct reuse deletion = reuse_of_topic(rewinds->reuses, position.topic);
    struct queue *queue = queue_at(rewinds, position);
    uint64_t max = queue_max_offset(queue);
    uint64_t first_new = 0;
    struct read_miss unused;
    if (!deletion.id || max == 0 || CONSUME_WEAKENED(WEAK_TRUST_DELETED_QUEUE))
        return false;
    return queue_min_offset(queue) == max ||
           !reuse_find_first(rewinds->journal->store, queue, deletion.from, max - 1, max,
                             &first_new, &unused) ||
           first_new == max;
}

enum offset_verdict rewinds_check_pull(struct rewinds *rewinds, struct client_session *session,
                                       struct position position, struct pull_offsets offsets,
                                       uint64_t *restart, struct read_miss *miss)
{
    struct doubt doubt = doubt_about(rewinds, position.topic);
    bool is_master = journal_is_master(rewinds->journal);
    /* Past the master's end, a consumer has been in another log, whether or not we knew of one. */
    bool overshoots = is_master && (doubt.is_recent || offsets.consumed > 0) &&
                      (doubt.is_recent ? offsets.next : (uint64_t)offsets.consumed) >
                          queue_max_offset(queue_at(rewinds, position));
    if ((!doubt.log_id && !doubt.topic_id && !overshoots) ||
        (!is_master && CONSUME_WEAKENED(WEAK_MASTERS_ONLY)))
        return OFFSET_GOOD;
    struct checked_reader *reader = need_reader(rewinds, session, position, doubt);
    if (!reader)
        return OFFSET_GOOD;
    enum offset_verdict verdict =
        overshoots ? check_offset(rewinds, position, doubt.from, offsets.next, restart, miss)
                   : check_pull(rewinds, session, position, reader, offsets, restart, miss);
    if (reader->state != READER_SAFE && may_be_deleted_queue(rewinds, position))
        return verdict;
    if (verdict == OFFSET_GOOD) {
        reader->state = READER_SAFE;
        reader->next = offsets.next;
    } else if (verdict == OFFSET_STALE) {
        /* A push consumer that is moved drops what it has pulled and not yet consumed. */
        if (offsets.consumed > 0 && !CONSUME_WEAKENED(WEAK_IGNORE_UNCONSUMED))
            *restart = MIN_OF(*restart, (uint64_t)offsets.consumed);
        reader->state = READER_SENT_BACK;
        reader->next = *restart;
        reader->stale_end = MAX_OF(reader->stale_end, offsets.next);
    }
    return verdict;
}

enum offset_verdict rewinds_check_commit(struct rewinds *rewinds, const struct caller *caller,
                                         const struct offset_commit *commit, bool is_push,
                                         struct read_miss *miss)
{
    struct position position = commit->position;
    uint64_t offset = (uint64_t)commit->offset;
    struct doubt doubt = doubt_about(rewinds, position.topic);
    if ((!doubt.log_id && !doubt.topic_id && rewinds->count == 0) ||
        CONSUME_WEAKENED(WEAK_TRUST_COMMITS))
        return OFFSET_GOOD;
    struct client_session *session = caller->session;
    struct checked_reader *reader = find_reader(rewinds, session, position, doubt);
    /* Consumers commit one-way, and tools wait for the answer. Forwarding hides the difference. */
    bool is_forwarded = caller->is_forwarded;
    bool is_deliberate = !commit->is_one_way && !is_forwarded;
    /* Consumers go on committing their old offset for a while after they were sent back. */
    if (reader && reader->state == READER_SAFE)
        return !is_deliberate && offset > reader->next && offset <= reader->stale_end ? OFFSET_STALE
                                                                                      : OFFSET_GOOD;
    if (reader && reader->state == READER_SENT_BACK)
        return offset > reader->next ? OFFSET_STALE : OFFSET_GOOD;

    if (is_deliberate || (!doubt.is_recent && !is_push) || (!doubt.is_recent && !doubt.log_id) ||
        chose_offset(rewinds, session, position, doubt, offset, !is_push))
        return OFFSET_GOOD;
    uint64_t safe = 0;
    enum offset_verdict verdict =
        doubt.is_recent ? check_offset(rewinds, position, doubt.from, offset, &safe, miss)
                        : check_late(rewinds, position, doubt.from, offset, &safe, miss);
    if (verdict == OFFSET_STALE && !is_forwarded)
        reader = need_reader(rewinds, session, position, doubt);
    if (verdict == OFFSET_STALE && reader)
        reader->state = READER_STALE;
    return verdict;
}

void rewinds_note_answer(struct rewinds *rewinds, const struct caller *caller,
                         struct topic_queue queue, uint64_t offset, bool is_start)
{
    struct position position = {queue.topic, ANY_GROUP, queue.queue_id};
    struct doubt doubt = doubt_about(rewinds, position.topic);
    if (!doubt.is_recent || !queue_at(rewinds, position) || caller->is_forwarded)
        return;
    struct checked_reader *reader = need_reader(rewinds, caller->session, position, doubt);
    if (!reader)
        return;
    reader->was_told = true;
    reader->told = offset;
    reader->seeks |= is_start;
}

static void free_readers(void *readers)
{
    table_clear(readers, free);
    free(readers);
}

void rewinds_drop_session(struct rewinds *rewinds, struct client_session *session)
{
    struct table *readers = table_remove(&rewinds->sessions, key_of(&session));
    if (!readers)
        return;
    rewinds->count -= readers->count;
    free_readers(readers);
}

struct rewinds *rewinds_new(const struct journal *journal, const struct offsets *offsets,
                            const struct reuses *reuses)
{
    struct rewinds *rewinds = NEW(struct rewinds);
    rewinds->journal = journal;
    rewinds->offsets = offsets;
    rewinds->reuses = reuses;
    return rewinds;
}

void rewinds_free(struct rewinds *rewinds)
{
    table_clear(&rewinds->sessions, free_readers);
    free(rewinds);
}
