/* ha/stream/link.h: one connection on the HA port, as frames.
 *
 * Threads:   the loop's. No callback runs from inside a function here.
 * Ownership: the owner calls link_close exactly once, also after down, and no callback follows. */
#pragma once

#include "common/net/connection.h"
#include "ha/decide/step.h"
#include "ha/stream/admission.h"
#include "ha/stream/vitals.h"
#include "ha/stream/wire.h"

struct link;

struct link_events {
    /* DATA comes in pieces as it arrives, each with its own offset and size. A failure leads to
     * down. */
    bool (*frame)(void *arg, struct link *link, const struct wire_header *header,
                  struct bytes payload, struct error *err);
    void (*down)(void *arg, struct link *link, const struct error *why);
    void (*drained)(void *arg, struct link *link);
    /* The dialler is one of Apache's slaves. The owner may take the connection, leaving NULL. */
    void (*apache)(void *arg, struct link *link, uint64_t reported_end);
};

/* What the node at the other end has said of itself. */
struct link_peer {
    char address[HA_ADDRESS_BYTES]; /* For clients. */
    uint64_t newest_format;
    enum purpose purpose;
    bool replicates; /* One side has welcomed the other as its slave. */
    struct vitals vitals;
    int64_t vitals_at_ms;  /* By uptime_ms. 0 until some have come. */
    int64_t vitals_due_ms; /* When to send ours next. 0 for never. */
    bool told_of_room;     /* What ours last said. */
    bool told_of_lease;
};

/* What has passed on a link, for operators. Times are by steady_ms. */
struct link_counts {
    int64_t read_ms;
    int64_t written_ms;
    uint64_t next_offset;
    int64_t second;
    uint64_t log_bytes[2]; /* In that second, and in the one before. */
};

struct link {
    link_id id;
    char address[ADDRESS_MAX_BYTES]; /* The other side's. */
    bool dialled;
    bool greeted;
    int version; /* Of the protocol, once greeted. */
    bool broke_protocol;
    bool closed;
    int64_t opened_ms;
    struct link_counts counts;

    /* The owner's. */
    TAILQ_ENTRY(link) entry;
    struct access *access;     /* Whom it admits. Set before the loop runs again. */
    bool introduced;           /* A HELLO has come. */
    struct log_sender *sender; /* Set once we have sent a WELCOME. */
    struct link_peer peer;

    struct connection *connection;
    const struct link_events *events;
    void *arg;
    struct link_admission admission;
    struct buffer held;      /* Output that waits for the other side's greeting and proof. */
    struct wire_header data; /* What is still to come of a DATA or SNAPSHOT frame. */
    struct buffer snapshot;  /* What has come of that. The frame callback may take it. */
    bool receiving;
};

struct link *link_dial(struct loop *loop, link_id id, const char *address,
                       const struct link_events *events, void *arg);
struct link *link_accept(struct connection *connection, link_id id,
                         const struct link_events *events, void *arg);
/* The buffer to append frames to, valid until the next call on this link. */
struct buffer *link_output(struct link *link);
/* Notes that the log has passed up to next_offset, in either direction. */
void link_count_log(struct link *link, uint64_t next_offset, size_t bytes);
/* Of the log, in the last whole second. */
uint64_t link_bytes_per_second(const struct link *link);
void link_close(struct link *link);
