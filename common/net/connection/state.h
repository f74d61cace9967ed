/* common/net/connection/state.h: what the files behind connection.h share. Internal to them.
 * A function here that returns false has failed the connection, which may be gone. */
#pragma once

#include "common/net/budget.h"
#include "common/net/connection.h"
#include "common/net/output.h"
#include "common/net/tls/session.h"

/* A server's answers past this size do not wait for the end of the pass, where those of all its
 * clients would pile up uncounted. */
#define PROMPT_OUTPUT_BYTES (8u << 10)

/* How one direction of a connection stands with the budget. */
struct flow {
    size_t counted;
    size_t moved; /* Since it last counted as progress. */
    int stalled_seconds;
};

struct buffer_usage {
    struct budget *budget; /* NULL where nothing is limited. */
    const struct framing *framing;
    struct flow in;
    struct flow out;
    struct claim *claim;
    bool claim_is_spent;
    bool has_finished_a_frame;
    struct timer *watch;
    bool watching;
};

enum stage {
    STAGE_OPEN,
    STAGE_FIRST_BYTE, /* Which tells whether the other side speaks TLS. */
    STAGE_HANDSHAKE,
};

struct security {
    enum stage stage;
    bool members_only;
    bool offers_http2;
    bool certified;
    char *dialled_name;
    struct tls_session *session;
    struct buffer sealed;
    struct timer *deadline;
};

struct connection {
    struct loop *loop;
    struct spares *spares;
    struct connection_events events;
    void *arg;
    struct host remote;

    struct dial *dial;
    struct io_thread_link *io_thread_link; /* Set if the socket has moved to a network loop. */
    int fd;                                /* -1 while dialling, once moved, and once broken. */
    struct event *readable;
    struct event *writable;
    bool reading;
    bool awaits_room;
    bool has_room;
    bool paused;
    bool starved; /* Waits for a claim. */
    bool broken;
    bool unanswered; /* Dialled without TLS, and nothing has come. */
    int write_error;

    struct buffer input;
    struct task deliver_task;
    struct output output;
    struct task flush_task;

    bool delivering;
    bool released; /* Closed by its owner while delivering. */

    struct buffer_usage buffer_usage;
    struct security security;
};

/* connection.c. The owner may free the connection in the first two. Both return false. */
bool connection_fail(struct connection *connection, const struct error *why);
bool connection_fail_by_code(struct connection *connection, int code);
/* Gives up the socket without closing it. */
int connection_detach(struct connection *connection);
/* Calls the owner. False if it closed the connection meanwhile. */
bool connection_hand_in(struct connection *connection, uint8_t *data, size_t size, size_t *used);
/* Likewise, to say that a dial has succeeded. */
bool connection_announce(struct connection *connection);
void connection_flush(void *connection);
void connection_defer_flush(struct connection *connection);

/* reading.c */
void reading_on_readable(struct connection *connection);
void reading_deliver_unread(void *connection);
/* After a change of paused or starved. */
void reading_update(struct connection *connection);

/* buffer_usage.c. These do nothing without a budget. */
/* How much may be read now. At 0 the connection waits for a claim. */
size_t buffer_usage_allowance(struct connection *connection);
bool buffer_usage_is_tight(const struct connection *connection);
void buffer_usage_note_input(struct connection *connection, size_t used);
bool buffer_usage_note_output(struct connection *connection);
void buffer_usage_release(struct connection *connection);

/* security.c */
void security_dial(struct connection *connection, const char *address, int64_t timeout_ms);
void security_greet(struct connection *connection);
bool security_check_first_byte(struct connection *connection);
/* room needs sealed.size + TLS_RECORD_BYTES. */
bool security_open(struct connection *connection, struct bytes sealed, uint8_t *room, size_t *size);
/* As output_send. */
int security_send(struct connection *connection);
void security_say_goodbye(struct connection *connection);
void security_release(struct connection *connection);

/* io_thread_link.c, on the home loop. */
void io_thread_link_flush(struct io_thread_link *io_thread_link);
void io_thread_link_deliver(struct io_thread_link *io_thread_link);
void io_thread_link_pause(struct io_thread_link *io_thread_link);
size_t io_thread_link_unsent_bytes(const struct io_thread_link *io_thread_link);
void io_thread_link_close(struct io_thread_link *io_thread_link);
