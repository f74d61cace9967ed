/* node/broker/consume/known_readers.h: remembers the consumers that keep their own offsets, and
 * when each was last found at a safe one. So a consumer is checked once after a reuse, however late
 * it comes, and is believed from then on. They are a replicated map, which outlives a topic's
 * deletion. */
#pragma once

#include "node/broker/consume/clients.h"
#include "node/broker/consume/reuse.h"

/* Near it, those make room that were last noted before the log's start, and then broadcasting
 * consumers that are not connected. One that comes back may repeat messages. */
#ifndef KNOWN_READERS_MAX
#define KNOWN_READERS_MAX 65536
#endif

struct reader_name {
    enum {
        READER_OF_PUSH_GROUP, /* The group's committed offset tells what it knows. */
        READER_OF_PULL_GROUP,
        READER_BROADCASTING,
        READER_UNHEARD, /* No heartbeat has told yet. */
    } kind;
    struct position position;
    struct bytes client_id; /* Of a broadcasting one. */
    bool is_pushed;         /* By its heartbeat. */
};

struct known_reader {
    uint64_t cleared_at; /* The log's end when it was found safe. */
    /* Where it was sent back from, and by which reuse, until it has reached that offset. A stock
     * broadcasting consumer never lowers the offset in its file, and restarts from there. */
    uint64_t stale_offset;
    uint64_t stale_from;
    /* It was noted before any heartbeat, so the next pull may be another broadcasting client's. */
    bool is_unheard;
};

struct known_readers;

struct known_readers *known_readers_new(const struct journal *journal, const struct reuses *reuses,
                                        const struct clients *clients);
void known_readers_free(struct known_readers *readers);
struct replicated_map *known_readers_replicated_map(const struct known_readers *readers);

/* The name is valid until the loop's next step. */
struct reader_name name_reader(const struct clients *clients, struct client_session *session,
                               struct position position);
/* NULL for a newcomer. */
const struct known_reader *known_readers_find(const struct known_readers *readers,
                                              struct reader_name name);
/* Whether it is known, and by more than a pull that came before any heartbeat. */
bool known_readers_vouch_for(const struct known_readers *readers, struct reader_name name);
/* Whether it is known by its own client id, and not only by its group. */
bool known_readers_have_client(const struct known_readers *readers, struct reader_name name);
/* Then one that is not found may have been forgotten, or have found no room. */
bool known_readers_are_crowded(const struct known_readers *readers);
/* Whether only its heartbeat can tell which of the known readers this is. */
bool known_readers_await_heartbeat(const struct known_readers *readers, struct reader_name name);
/* On a master: the reader pulls from next, which is safe. A stale_offset of 0 keeps what is known.
 * False if it cannot be remembered yet. */
bool known_readers_note(struct known_readers *readers, struct reader_name name, uint64_t next,
                        uint64_t stale_offset, uint64_t stale_from);
/* On a master. The sweep writes it. */
void known_readers_forget(struct known_readers *readers, struct reader_name name);
