/* A key is a position, "@", and a broadcasting consumer's client id. A value is the three numbers
 * of struct known_reader, big-endian, and one more byte if it is unheard. */
#include "node/broker/consume/known_readers.h"

#include "common/memory.h"
#include "node/broker/consume/weaken.h"

#define VALUE_BYTES 24
#define SWEEP_MS 5000
#define SWEEP_REMOVALS 1024

struct known_readers {
    const struct journal *journal;
    const struct reuses *reuses;
    const struct clients *clients;
    struct replicated_map *map;
    struct timer *sweep_timer;
};

struct reader_key {
    struct position_key position;
    uint8_t rest[1 + CLIENT_ID_MAX_BYTES];
};

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    if (value.size >= VALUE_BYTES)
        *(struct known_reader *)parsed =
            (struct known_reader){load_be64(value.data), load_be64(value.data + 8),
                                  load_be64(value.data + 16), value.size > VALUE_BYTES};
}

static const struct replicated_map_kind readers_kind = {
    .name = "readers",
    .parsed_bytes = sizeof(struct known_reader),
    .parse = parse,
    .retries = true,
    .since_format = 2,
    .is_hashed = true,
};

static struct bytes key_of(struct position position, struct bytes client_id,
                           struct reader_key *room)
{
    uint8_t *start = (uint8_t *)room;
    uint8_t *end = start + position_key(position, &room->position).size;
    *end++ = '@';
    if (client_id.size)
        end = mempcpy(end, client_id.data, client_id.size);
    return (struct bytes){start, (size_t)(end - start)};
}

static const struct known_reader *find(const struct known_readers *readers,
                                       struct position position, struct bytes client_id)
{
    struct reader_key room;
    return replicated_map_latest(readers->map, key_of(position, client_id, &room));
}

struct reader_name name_reader(const struct clients *clients, struct client_session *session,
                               struct position position)
{
    const struct subscriptions *subscriptions = clients_subscriptions(clients, position.group);
    if (!subscriptions)
        return (struct reader_name){READER_UNHEARD, position};
    if (!subscriptions->style.broadcast && subscriptions->style.kind == CONSUMER_PULLS)
        return (struct reader_name){READER_OF_PULL_GROUP, position};
    if (!subscriptions->style.broadcast)
        return (struct reader_name){READER_OF_PUSH_GROUP, position, .is_pushed = true};
    const struct group_member *member = clients_find_member(clients, session, position.group);
    if (member)
        return (struct reader_name){READER_BROADCASTING, position, bytes_of(member->client_id),
                                    subscriptions->style.kind == CONSUMER_PUSHED};
    return (struct reader_name){READER_UNHEARD, position};
}

/* A broadcasting consumer that left before its first heartbeat is known only by its group. */
const struct known_reader *known_readers_find(const struct known_readers *readers,
                                              struct reader_name name)
{
    const struct known_reader *known = find(readers, name.position, name.client_id);
    return known || !name.client_id.size ? known : find(readers, name.position, NO_BYTES);
}

bool known_readers_vouch_for(const struct known_readers *readers, struct reader_name name)
{
    const struct known_reader *known = known_readers_find(readers, name);
    return known && (!known->is_unheard || CONSUME_WEAKENED(WEAK_UNHEARD_VOUCHES));
}

bool known_readers_have_client(const struct known_readers *readers, struct reader_name name)
{
    return name.client_id.size && find(readers, name.position, name.client_id);
}

/* Making room never takes the count below this. */
bool known_readers_are_crowded(const struct known_readers *readers)
{
    return replicated_map_count(readers->map) > KNOWN_READERS_MAX - 2 * SWEEP_REMOVALS;
}

bool known_readers_await_heartbeat(const struct known_readers *readers, struct reader_name name)
{
    if (name.kind != READER_UNHEARD || find(readers, name.position, NO_BYTES))
        return false;
    struct reader_key room;
    struct bytes prefix = key_of(name.position, NO_BYTES, &room);
    const struct sorted_view *view = replicated_map_view(readers->map);
    struct sorted_cursor cursor = sorted_seek(view, prefix);
    const struct sorted_entry *entry = sorted_next(view, &cursor);
    return entry && bytes_start_with(sorted_key(entry), prefix);
}

static void flush(struct known_readers *readers)
{
    struct refusal left_to_the_sweep;
    (void)replicated_map_flush(readers->map, &left_to_the_sweep);
}

static void stage(struct known_readers *readers, struct reader_name name, struct known_reader known)
{
    struct reader_key room;
    uint8_t value[VALUE_BYTES + 1] = {0};
    store_be64(value, known.cleared_at);
    store_be64(value + 8, known.stale_offset);
    store_be64(value + 16, known.stale_from);
    replicated_map_put(readers->map, key_of(name.position, name.client_id, &room),
                       (struct bytes){value, VALUE_BYTES + known.is_unheard});
    /* Nobody would renew the group's entry, and after a reuse it would send every member back. */
    if (name.client_id.size && find(readers, name.position, NO_BYTES))
        replicated_map_remove(readers->map, key_of(name.position, NO_BYTES, &room));
}

bool known_readers_note(struct known_readers *readers, struct reader_name name, uint64_t next,
                        uint64_t stale_offset, uint64_t stale_from)
{
    const struct known_reader *known = find(readers, name.position, name.client_id);
    bool is_full = replicated_map_count(readers->map) >= KNOWN_READERS_MAX;
    if (!known && (is_full || known_readers_await_heartbeat(readers, name)))
        return false;
    struct known_reader wanted = {store_ends(readers->journal->store).appended};
    if (stale_offset > next)
        wanted = (struct known_reader){wanted.cleared_at, stale_offset, stale_from};
    else if (known && known->stale_offset > next)
        wanted = (struct known_reader){wanted.cleared_at, known->stale_offset, known->stale_from};
    wanted.is_unheard = name.kind == READER_UNHEARD && (!known || known->is_unheard);
    if (known && known->stale_offset == wanted.stale_offset &&
        known->is_unheard == wanted.is_unheard &&
        reuse_noted_since(readers->reuses, name.position.topic, known->cleared_at) == NO_REUSE)
        return true;
    stage(readers, name, wanted);
    flush(readers);
    return true;
}

void known_readers_forget(struct known_readers *readers, struct reader_name name)
{
    struct reader_key room;
    if (find(readers, name.position, name.client_id))
        replicated_map_remove(readers->map, key_of(name.position, name.client_id, &room));
}

/* A reader that is still there is noted again by its next pull. */
static bool has_expired(const struct known_readers *readers, struct bytes key,
                        const struct known_reader *known)
{
    (void)key;
    return known->cleared_at < store_ends(readers->journal->store).first;
}

/* A client id holds an address, so each new container leaves an entry behind. */
static bool has_left(const struct known_readers *readers, struct bytes key,
                     const struct known_reader *known)
{
    (void)known;
    struct position position = position_of_key(key);
    struct reader_key room;
    struct bytes client_id = bytes_after(key, key_of(position, NO_BYTES, &room).size);
    const struct client_registry *consumers = clients_consumers(readers->clients);
    return client_id.size &&
           !table_get(client_registry_members(consumers, position.group), client_id);
}

static size_t remove_some(struct known_readers *readers, size_t most,
                          bool (*may_go)(const struct known_readers *readers, struct bytes key,
                                         const struct known_reader *known))
{
    size_t removals = 0;
    SORTED_FOREACH (entry, replicated_map_view(readers->map)) {
        if (removals == most)
            break;
        const struct known_reader *known = replicated_map_latest(readers->map, sorted_key(entry));
        if (known && may_go(readers, sorted_key(entry), known)) {
            replicated_map_remove(readers->map, sorted_key(entry));
            removals++;
        }
    }
    return removals;
}

static void make_room(struct known_readers *readers)
{
    size_t removals = remove_some(readers, SWEEP_REMOVALS, has_expired);
    if (clients_are_all_heard(readers->clients))
        remove_some(readers, SWEEP_REMOVALS - removals, has_left);
}

static void sweep(void *arg)
{
    struct known_readers *readers = arg;
    if (!journal_is_master(readers->journal))
        return;
    if (replicated_map_count(readers->map) > KNOWN_READERS_MAX - SWEEP_REMOVALS)
        make_room(readers);
    flush(readers);
}

struct known_readers *known_readers_new(const struct journal *journal, const struct reuses *reuses,
                                        const struct clients *clients)
{
    struct known_readers *readers = NEW(struct known_readers);
    *readers = (struct known_readers){journal, reuses, clients};
    readers->map = replicated_map_new(journal, &readers_kind, readers);
    readers->sweep_timer = timer_new(journal->loop, sweep, readers);
    timer_every(readers->sweep_timer, SWEEP_MS);
    return readers;
}

void known_readers_free(struct known_readers *readers)
{
    timer_free(readers->sweep_timer);
    replicated_map_free(readers->map);
    free(readers);
}

struct replicated_map *known_readers_replicated_map(const struct known_readers *readers)
{
    return readers->map;
}
