#include "node/broker/consume/rewinds.h"

#include "common/clock.h"
#include "common/memory.h"
#include "ha/freshness.h"
#include "node/broker/consume/told_offsets.h"
#include "node/broker/consume/weaken.h"

struct rewinds {
    struct rewind_sources uses;
    struct checked_readers checked;
    struct told_offsets *told;
};

bool rewinds_are_recent(const struct rewinds *rewinds, struct bytes topic)
{
    return doubt_about(rewinds->uses.reuses, topic).recent_from != NO_REUSE;
}

static bool chose_offset(const struct rewinds *rewinds, struct client_session *session,
                         struct position position, uint64_t offset, bool may_seek)
{
    return told_offsets_cover(rewinds->told, session, position, offset, may_seek) &&
           !CONSUME_WEAKENED(WEAK_NO_SEEKS);
}

/* Past the master's end, a consumer has been in another log, whether or not we knew of one. */
static bool overshoots(const struct rewinds *rewinds, struct position position, struct doubt doubt,
                       struct pull_offsets offsets)
{
    bool is_recent = doubt.recent_from != NO_REUSE;
    return journal_is_master(rewinds->uses.journal) && (is_recent || offsets.consumed > 0) &&
           (is_recent ? offsets.next : (uint64_t)offsets.consumed) >
               queue_max_offset(queue_at(rewinds->uses.journal, position));
}

/* It has sought, or has read elsewhere, maybe in a stale replica. */
static bool has_jumped(const struct checked_reader *reader, uint64_t offset)
{
    return offset > MAX_OF(reader->next, reader->served) && !CONSUME_WEAKENED(WEAK_TRUST_JUMPS);
}

struct pull_check {
    struct client_session *session;
    struct reader_name name;
    struct doubt doubt;
    struct pull_offsets offsets;
    bool overshoots;
    uint64_t *restart;
    struct read_miss *miss;
};

static bool may_seek(const struct pull_check *pull)
{
    return pull->offsets.has_filter && !pull->name.is_pushed;
}

static enum offset_verdict check_pull(const struct rewinds *rewinds, const struct pull_check *pull,
                                      struct checked_reader *reader)
{
    struct pull_offsets offsets = pull->offsets;
    struct reader_name name = pull->name;
    bool commits = offsets.consumed > 0;
    /* A consumer follows the answer, so a pull that insists is an application's own choice. One
     * that waits may be a consumer's whose answer came too late, so it has to ask a third time. */
    reader->repeats = reader->state == READER_SENT_BACK && offsets.next == reader->stale_end
                          ? reader->repeats + 1
                          : 0;
    bool insists = reader->state == READER_SENT_BACK && !commits &&
                   (!offsets.waits || (offsets.has_filter && reader->repeats >= 2));
    /* Push consumers never seek, so their jumps are always suspect. */
    bool jumps = (commits || !offsets.has_filter || pull->doubt.may_linger) &&
                 pull->doubt.recent_from != NO_REUSE && has_jumped(reader, offsets.next);
    if (!pull->overshoots &&
        ((reader->state == READER_SAFE && !jumps) || insists ||
         chose_offset(rewinds, pull->session, name.position, offsets.next, may_seek(pull))))
        return OFFSET_GOOD;
    uint64_t from = pull->doubt.recent_from;
    if (reader->state == READER_STALE || reader->state == READER_SENT_BACK)
        from = MIN_OF(from, reader->from);
    else if (pull->overshoots && from == NO_REUSE)
        from = reuse_of_log(rewinds->uses.reuses).from;
    /* One that has consumed nothing yet names no offset of its own. */
    bool is_push =
        name.kind == READER_OF_PUSH_GROUP || (name.kind == READER_UNHEARD && !offsets.has_filter);
    enum offset_verdict verdict = check_held_offset(&rewinds->uses, name, is_push, offsets.next,
                                                    &from, pull->restart, pull->miss);
    if (verdict == OFFSET_STALE)
        reader->from = from;
    if (verdict != OFFSET_COLD && !commits &&
        known_readers_await_heartbeat(rewinds->uses.readers, name)) {
        reader->unproven = MAX_OF(reader->unproven, offsets.next);
        reader->unproven_next =
            MAX_OF(reader->unproven_next, verdict == OFFSET_STALE ? *pull->restart : offsets.next);
    }
    return verdict;
}

/* Old clients send a heartbeat only every 30 s. They are served meanwhile, and sent back later. */
static enum offset_verdict check_unproven(const struct rewinds *rewinds,
                                          const struct pull_check *pull,
                                          struct checked_reader *reader)
{
    if (!reader->unproven || pull->name.kind == READER_UNHEARD ||
        CONSUME_WEAKENED(WEAK_TRUST_UNHEARD))
        return OFFSET_GOOD;
    uint64_t from = NO_REUSE;
    enum offset_verdict verdict = check_held_offset(
        &rewinds->uses, pull->name, false, reader->unproven, &from, pull->restart, pull->miss);
    if (verdict == OFFSET_STALE) {
        *pull->restart = MIN_OF(*pull->restart, pull->offsets.next);
        reader->from = from;
        reader->stale_end = MAX_OF(reader->stale_end, reader->unproven);
    }
    /* It has been sent back that far already. */
    if (verdict == OFFSET_STALE && *pull->restart >= reader->unproven_next)
        verdict = OFFSET_GOOD;
    if (verdict != OFFSET_COLD)
        reader->unproven = reader->unproven_next = 0;
    return verdict;
}

/* Only a connection's first offset needs it, and none does that is this node's own answer.
 * False for READ_COLD. */
static bool check_first_offset(const struct rewinds *rewinds, const struct pull_check *pull,
                               struct checked_reader *reader)
{
    uint64_t offset = pull->offsets.next;
    if (reader->state == READER_SENT_BACK || reader->state == READER_SAFE || reader->is_on_trust ||
        chose_offset(rewinds, pull->session, pull->name.position, offset, false))
        return true;
    enum offset_verdict verdict = check_strangers_offset(&rewinds->uses, pull->name, offset,
                                                         &reader->trusted_from, pull->miss);
    reader->is_on_trust = verdict == OFFSET_STALE;
    return verdict != OFFSET_COLD;
}

/* Whether the first offset was kept from earlier pulls, and not chosen. Go's pull consumer shows
 * that only by its age: one that was started after the reuse would have asked for its offset. In a
 * crowded map, any consumer may be one that was forgotten. */
static bool kept_offset(const struct rewinds *rewinds, const struct pull_check *pull)
{
    return pull->offsets.is_managed || !may_seek(pull) || pull->name.kind == READER_BROADCASTING ||
           known_readers_are_crowded(rewinds->uses.readers) ||
           clients_subscribed_before(rewinds->uses.clients, pull->session, pull->name.position,
                                     wall_ms() - REUSE_RECENT_MS);
}

/* A library moves on only by our answers, so its offset from before a start is no seek. This may
 * send it further back than the verdict so far. */
static enum offset_verdict check_trust(const struct rewinds *rewinds, const struct pull_check *pull,
                                       struct checked_reader *reader, enum offset_verdict verdict)
{
    struct pull_offsets offsets = pull->offsets;
    if (!check_first_offset(rewinds, pull, reader))
        return OFFSET_COLD;
    if (!reader->is_on_trust)
        return verdict;
    bool is_kept = kept_offset(rewinds, pull);
    /* If it were served meanwhile, it would commit past the gap. */
    if (!is_kept && offsets.hides_maker && !CONSUME_WEAKENED(WEAK_SERVE_BEFORE_HEARTBEAT) &&
        !clients_have_member(rewinds->uses.clients, pull->session, pull->name.position.group))
        return OFFSET_UNHEARD;
    if (known_readers_await_heartbeat(rewinds->uses.readers, pull->name))
        return verdict;
    reader->is_on_trust = !is_kept && pull->name.kind == READER_UNHEARD;
    uint64_t next = verdict == OFFSET_STALE ? *pull->restart : offsets.next;
    if (!is_kept || next <= reader->trusted_from ||
        known_readers_have_client(rewinds->uses.readers, pull->name) ||
        chose_offset(rewinds, pull->session, pull->name.position, offsets.next, may_seek(pull)))
        return verdict;
    *pull->restart = reader->trusted_from;
    reader->from = reuse_in_log(rewinds->uses.reuses, false);
    return OFFSET_STALE;
}

/* An empty queue has no offset that could go stale. */
static bool note_safe(const struct rewinds *rewinds, const struct pull_check *pull,
                      uint64_t stale_offset, uint64_t stale_from)
{
    return pull->offsets.consumed <= 0 && pull->name.kind != READER_OF_PUSH_GROUP &&
           journal_is_master(rewinds->uses.journal) &&
           queue_max_offset(queue_at(rewinds->uses.journal, pull->name.position)) > 0 &&
           known_readers_note(rewinds->uses.readers, pull->name, pull->offsets.next, stale_offset,
                              stale_from);
}

/* Its committed offset tells from now on what it knows, and the room is needed for others. */
static bool forget_push_group(const struct rewinds *rewinds, struct reader_name name)
{
    if (name.kind != READER_OF_PUSH_GROUP || !journal_is_master(rewinds->uses.journal) ||
        offsets_get(rewinds->uses.offsets, name.position) == NO_OFFSET)
        return false;
    known_readers_forget(rewinds->uses.readers, name);
    return true;
}

/* A deletion is known before it is applied, and a pull from the old queue says nothing of the new
 * one. Where the queue cannot tell yet, the next pull is checked again. */
static bool may_be_deleted_queue(const struct rewinds *rewinds, struct position position)
{
    struct reuse deletion = reuse_of_topic(rewinds->uses.reuses, position.topic);
    struct queue *queue = queue_at(rewinds->uses.journal, position);
    uint64_t max = queue_max_offset(queue);
    uint64_t first_new = 0;
    struct read_miss unused;
    if (!deletion.is_recent || max == 0 || CONSUME_WEAKENED(WEAK_TRUST_DELETED_QUEUE))
        return false;
    return queue_min_offset(queue) == max ||
           !reuse_find_first(rewinds->uses.journal->store, queue, deletion.from, max - 1, max,
                             &first_new, &unused) ||
           first_new == max;
}

/* A broadcasting consumer keeps its old offset in its file, and only a master can note that. */
static bool only_master_may_send_back(const struct rewinds *rewinds, const struct pull_check *pull)
{
    struct reader_name name = pull->name;
    bool may_broadcast = name.kind == READER_BROADCASTING ||
                         (name.kind == READER_UNHEARD && !pull->offsets.has_filter) ||
                         known_readers_await_heartbeat(rewinds->uses.readers, name);
    if (!may_broadcast || journal_is_master(rewinds->uses.journal) ||
        CONSUME_WEAKENED(WEAK_SLAVES_SEND_ALL_BACK))
        return false;
    const struct known_reader *known = known_readers_find(rewinds->uses.readers, name);
    return !known || reuse_noted_since(rewinds->uses.reuses, name.position.topic,
                                       known->cleared_at) != NO_REUSE;
}

/* The reader stays as it was, unless this node can act on the verdict. */
static enum offset_verdict check_reader(const struct rewinds *rewinds,
                                        const struct pull_check *pull,
                                        struct checked_reader *reader)
{
    struct checked_reader checked = *reader;
    enum offset_verdict verdict = check_unproven(rewinds, pull, &checked);
    if (verdict == OFFSET_GOOD)
        verdict = check_pull(rewinds, pull, &checked);
    if (verdict != OFFSET_COLD)
        verdict = check_trust(rewinds, pull, &checked, verdict);
    if (verdict == OFFSET_STALE && only_master_may_send_back(rewinds, pull))
        return OFFSET_FOR_MASTER;
    if (verdict != OFFSET_UNHEARD)
        *reader = checked;
    return verdict;
}

enum offset_verdict rewinds_check_pull(struct rewinds *rewinds, struct client_session *session,
                                       struct position position, struct pull_offsets offsets,
                                       uint64_t *restart, struct read_miss *miss)
{
    if (replica_is_stale(rewinds->uses.journal->replica) &&
        !CONSUME_WEAKENED(WEAK_STALE_REPLICAS_SERVE))
        return OFFSET_FOR_MASTER;
    struct doubt doubt = doubt_about(rewinds->uses.reuses, position.topic);
    struct reader_name name =
        offsets.consumed > 0
            ? (struct reader_name){READER_OF_PUSH_GROUP, position, .is_pushed = true}
            : name_reader(rewinds->uses.clients, session, position);
    bool is_past_end = overshoots(rewinds, position, doubt, offsets);
    struct pull_check pull = {session, name, doubt, offsets, is_past_end, restart, miss};
    if (!doubt_exists(doubt) && !pull.overshoots) {
        note_safe(rewinds, &pull, 0, 0);
        return OFFSET_GOOD;
    }
    if (!journal_is_master(rewinds->uses.journal) && CONSUME_WEAKENED(WEAK_MASTERS_ONLY))
        return OFFSET_GOOD;
    struct checked_reader *reader =
        checked_readers_need(&rewinds->checked, session, position, doubt);
    pull.doubt = doubt_for(reader, doubt);
    enum offset_verdict verdict =
        check_reader(rewinds, &pull, reader ?: &(struct checked_reader){doubt});
    if (!reader)
        return verdict == OFFSET_STALE ? OFFSET_NO_ROOM : verdict;
    if (reader->state != READER_SAFE && may_be_deleted_queue(rewinds, position))
        return verdict;
    if (verdict == OFFSET_GOOD) {
        reader->state = READER_SAFE;
        reader->doubt = doubt;
        reader->next = offsets.next;
        reader->is_noted |=
            note_safe(rewinds, &pull, reader->is_noted ? 0 : reader->stale_end, reader->from);
        reader->is_noted = reader->is_noted || forget_push_group(rewinds, name);
    } else if (verdict == OFFSET_STALE) {
        /* A push consumer that is moved drops what it has pulled and not yet consumed. */
        if (offsets.consumed > 0 && !CONSUME_WEAKENED(WEAK_IGNORE_UNCONSUMED))
            *restart = MIN_OF(*restart, (uint64_t)offsets.consumed);
        reader->state = READER_SENT_BACK;
        reader->next = reader->sent_to = *restart;
        reader->stale_end = MAX_OF(reader->stale_end, offsets.next);
        reader->is_noted = false;
    }
    return verdict;
}

enum offset_verdict rewinds_check_commit(struct rewinds *rewinds, const struct caller *caller,
                                         const struct offset_commit *commit, bool is_push,
                                         uint64_t *safe, struct read_miss *miss)
{
    struct position position = commit->position;
    uint64_t offset = (uint64_t)commit->offset;
    struct doubt doubt = doubt_about(rewinds->uses.reuses, position.topic);
    if ((!doubt_exists(doubt) && rewinds->checked.count == 0) ||
        CONSUME_WEAKENED(WEAK_TRUST_COMMITS))
        return OFFSET_GOOD;
    struct client_session *session = caller->session;
    struct checked_reader *reader =
        checked_readers_find(&rewinds->checked, session, position, doubt);
    doubt = doubt_for(reader, doubt);
    /* A forwarded commit looks like a tool's, whoever made it. */
    bool is_forwarded = caller->is_forwarded;
    bool is_deliberate = commit->is_deliberate && !is_forwarded;
    *safe = reader ? reader->sent_to : 0;
    /* Consumers go on committing their old offset for a while after they were sent back. */
    if (reader && reader->state == READER_SAFE) {
        if (!is_deliberate && offset > reader->next && offset <= reader->stale_end)
            return OFFSET_STALE;
        if (!doubt.may_linger || !has_jumped(reader, offset))
            return OFFSET_GOOD;
    }
    if (reader && reader->state == READER_SENT_BACK)
        return offset > reader->next ? OFFSET_STALE : OFFSET_GOOD;

    if (is_deliberate || chose_offset(rewinds, session, position, offset, !is_push))
        return OFFSET_GOOD;
    uint64_t from = doubt.recent_from;
    struct reader_name name = name_reader(rewinds->uses.clients, session, position);
    enum offset_verdict verdict =
        check_held_offset(&rewinds->uses, name, is_push, offset, &from, safe, miss);
    /* Only a push group's offset tells which starts it knows of. */
    if (verdict == OFFSET_GOOD &&
        (!is_push || offsets_get(rewinds->uses.offsets, position) == NO_OFFSET))
        return check_strangers_offset(&rewinds->uses, name, offset, safe, miss);
    if (verdict == OFFSET_STALE && !is_forwarded)
        reader = checked_readers_need(&rewinds->checked, session, position, doubt);
    if (verdict == OFFSET_STALE && reader) {
        reader->state = READER_STALE;
        reader->from = from;
    }
    return verdict;
}

void rewinds_note_new_group(struct rewinds *rewinds, struct position position)
{
    struct known_readers *readers = rewinds->uses.readers;
    struct reader_name name = {READER_UNHEARD, position};
    if (!strangers_are_doubted(&rewinds->uses, position.topic) ||
        known_readers_await_heartbeat(readers, name) || known_readers_vouch_for(readers, name))
        return;
    /* Only a clustering consumer asks. */
    name.kind = READER_OF_PULL_GROUP;
    known_readers_note(readers, name, 0, 0, 0);
}

void rewinds_note_served(struct rewinds *rewinds, struct client_session *session,
                         struct position position, uint64_t next)
{
    struct doubt doubt = doubt_about(rewinds->uses.reuses, position.topic);
    struct checked_reader *reader =
        doubt_exists(doubt) ? checked_readers_find(&rewinds->checked, session, position, doubt)
                            : NULL;
    if (reader)
        reader->served = next;
}

void rewinds_note_answer(struct rewinds *rewinds, const struct caller *caller,
                         struct topic_queue queue, uint64_t offset, bool is_start)
{
    struct position position = {queue.topic, .queue_id = queue.queue_id};
    struct doubt doubt = doubt_about(rewinds->uses.reuses, position.topic);
    if (doubt_exists(doubt) && queue_at(rewinds->uses.journal, position) && !caller->is_forwarded)
        told_offsets_note(rewinds->told, caller->session, position, offset, is_start);
}

void rewinds_drop_session(struct rewinds *rewinds, struct client_session *session)
{
    told_offsets_drop_session(rewinds->told, session);
    checked_readers_drop_session(&rewinds->checked, session);
}

struct rewinds *rewinds_new(const struct rewind_sources *sources)
{
    struct rewinds *rewinds = NEW(struct rewinds);
    rewinds->uses = *sources;
    rewinds->told = told_offsets_new(sources->reuses);
    return rewinds;
}

void rewinds_free(struct rewinds *rewinds)
{
    checked_readers_clear(&rewinds->checked);
    told_offsets_free(rewinds->told);
    free(rewinds);
}
