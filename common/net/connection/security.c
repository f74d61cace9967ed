/* TLS on a connection: whether it is used, the handshake, and sealing output. */
#include <errno.h>
#include <sys/socket.h>

#include "common/memory.h"
#include "common/net/connection/state.h"

#define HANDSHAKE_MS 10000
/* Sealed for one write. It is all that a slow reader holds beyond its plain output. */
#define SEALED_BYTES (64u << 10)

void connection_accept_tls(struct connection *connection, bool members_only)
{
    connection->security.members_only = members_only;
    if (tls_server_mode() != TLS_DISABLED)
        connection->security.stage = STAGE_FIRST_BYTE;
}

void connection_offer_http2(struct connection *connection)
{
    connection->security.offers_http2 = true;
}

bool connection_is_certified(const struct connection *connection)
{
    return connection->security.certified;
}

static bool refuse(struct connection *connection, struct error *why)
{
    char address[ADDRESS_MAX_BYTES];
    host_format(&connection->remote, address);
    if (connection->security.dialled_name)
        error_context(why, "TLS with %s failed", address);
    else
        error_context(why, "TLS failed");
    why->system_code = EPROTO;
    return connection_fail(connection, why);
}

static void handshake_took_too_long(void *arg)
{
    struct connection *connection = arg;
    if (connection->dial) /* Its own deadline is as near, and it knows more. */
        return;
    char address[ADDRESS_MAX_BYTES];
    host_format(&connection->remote, address);
    struct error why;
    error_from_errno(&why, ETIMEDOUT, "%s did not finish the TLS handshake", address);
    connection_fail(connection, &why);
}

static void begin_handshake(struct connection *connection, int64_t timeout_ms)
{
    struct security *security = &connection->security;
    security->stage = STAGE_HANDSHAKE;
    security->deadline = timer_new(connection->loop, handshake_took_too_long, connection);
    timer_once(security->deadline, timeout_ms);
}

void security_dial(struct connection *connection, const char *address, int64_t timeout_ms)
{
    char name[ADDRESS_MAX_BYTES] = "";
    uint16_t port;
    struct error told_by_the_dial;
    (void)address_split(address, name, &port, &told_by_the_dial);
    connection->security.dialled_name = text_duplicate(name);
    begin_handshake(connection, timeout_ms);
}

void security_greet(struct connection *connection)
{
    struct security *security = &connection->security;
    security->session = tls_session_new(tls_new_client(security->dialled_name), &security->sealed);
    connection_defer_flush(connection);
}

bool security_check_first_byte(struct connection *connection)
{
    struct security *security = &connection->security;
    uint8_t first;
    ssize_t got = recv(connection->fd, &first, 1, MSG_PEEK);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    if (got <= 0)
        return connection_fail_by_code(connection, got == 0 ? 0 : errno);

    struct error why;
    if (first == TLS_HANDSHAKE_BYTE) {
        struct ssl_st *ssl = tls_new_server(security->members_only, &why);
        if (!ssl)
            return refuse(connection, &why);
        if (security->offers_http2)
            tls_offer_http2(ssl);
        security->session = tls_session_new(ssl, &security->sealed);
        begin_handshake(connection, HANDSHAKE_MS);
    } else if (tls_server_mode() == TLS_ENFORCING) {
        error_set(&why, "it does not use TLS, and tls.server.mode is enforcing");
        why.system_code = EPROTO;
        return connection_fail(connection, &why);
    } else {
        security->stage = STAGE_OPEN;
        if (output_unsent_bytes(&connection->output) > 0)
            connection_defer_flush(connection);
    }
    return true;
}

static int send_sealed(struct connection *connection, bool more)
{
    struct buffer *sealed = &connection->security.sealed;
    if (sealed->size == 0)
        return 0;
    ssize_t sent =
        send(connection->fd, sealed->data, sealed->size, MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    if (sent < 0)
        return errno == EINTR ? EAGAIN : errno;
    buffer_consume(sealed, (size_t)sent);
    return sealed->size > 0 ? EAGAIN : 0;
}

static bool finish_handshake(struct connection *connection)
{
    struct security *security = &connection->security;
    security->stage = STAGE_OPEN;
    security->certified = tls_session_shows_member(security->session);
    timer_free(security->deadline);
    security->deadline = NULL;
    if (security->members_only && !security->certified && tls_checks_members()) {
        struct error why;
        error_set(&why, "its certificate has none of tls.server.memberNames, or where that is "
                        "empty, another subject than this server's");
        return refuse(connection, &why);
    }
    connection_defer_flush(connection);
    return !security->dialled_name || connection_announce(connection);
}

bool security_open(struct connection *connection, struct bytes sealed, uint8_t *room, size_t *size)
{
    struct security *security = &connection->security;
    struct error why;
    if (!tls_session_open(security->session, sealed, room, size, &why)) {
        (void)send_sealed(connection, false);
        return refuse(connection, &why);
    }
    /* The next read then reports the end, after this input has been delivered. */
    if (tls_session_has_ended(security->session))
        (void)shutdown(connection->fd, SHUT_RD);
    if (security->sealed.size > 0)
        connection_defer_flush(connection);
    if (security->stage == STAGE_HANDSHAKE && tls_session_is_ready(security->session))
        return finish_handshake(connection);
    return true;
}

static int seal_some(struct connection *connection)
{
    struct security *security = &connection->security;
    struct output *output = &connection->output;
    spares_lend(connection->spares, &security->sealed);
    while (security->sealed.size < SEALED_BYTES && output_unsent_bytes(output) > 0) {
        struct bytes plain;
        int code =
            output_peek(output, spares_sealed_room(connection->spares), TLS_RECORD_BYTES, &plain);
        if (code != 0)
            return code;
        if (!tls_session_seal(security->session, plain))
            return EPROTO;
        output_mark_sent(output, plain.size);
    }
    return 0;
}

int security_send(struct connection *connection)
{
    bool open = connection->security.stage == STAGE_OPEN;
    int code = 0;
    for (bool more = true; code == 0 && more;) {
        code = open ? seal_some(connection) : 0;
        more = open && output_unsent_bytes(&connection->output) > 0;
        code = code ? code : send_sealed(connection, more);
    }
    if (code == EAGAIN)
        output_compact(&connection->output);
    else
        spares_take_back(connection->spares, &connection->security.sealed);
    return code;
}

void security_say_goodbye(struct connection *connection)
{
    if (!connection->security.session)
        return;
    tls_session_end(connection->security.session);
    (void)send_sealed(connection, false);
}

void security_release(struct connection *connection)
{
    struct security *security = &connection->security;
    tls_session_free(security->session);
    timer_free(security->deadline);
    buffer_free(&security->sealed);
    free(security->dialled_name);
    *security = (struct security){.certified = security->certified};
}
