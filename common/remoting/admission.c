/* Whether a server has room for one more client. */
#include "common/clock.h"
#include "common/log.h"
#include "common/net/descriptors.h"
#include "common/remoting/peer.h"

#define WARN_EVERY_MS 1000
/* Long enough for a handshake and a first request. */
#define SILENCE_ALLOWED_MS 1000

bool server_may_warn(struct server *server)
{
    int64_t now_ms = steady_ms();
    if (now_ms < server->next_warning_ms)
        return false;
    server->next_warning_ms = now_ms + WARN_EVERY_MS;
    return true;
}

/* Connections that never send a frame must not keep real clients out. */
static bool close_a_silent_peer(struct server *server)
{
    struct peer *oldest = TAILQ_FIRST(&server->silent_peers);
    if (!oldest || steady_ms() - oldest->accepted_ms < SILENCE_ALLOWED_MS)
        return false;
    peer_close_for(oldest, "it has sent no request, and its place is needed");
    return true;
}

static void turn_away(struct server *server, struct connection *connection, const char *remedy)
{
    server->turned_away_for = remedy;
    server->turned_away_at = server_peer_count(server);
    if (server_may_warn(server)) {
        char address[ADDRESS_MAX_BYTES];
        host_format(connection_remote(connection), address);
        log_warn("refusing a connection from %s: %zu are open; %s", address,
                 server_peer_count(server), remedy);
    }
    connection_close(connection);
}

/* Closes the connection unless there is room for it. */
static bool make_room(struct server *server, struct connection *connection)
{
    static const char more_files[] = "raise the limit on open files (ulimit -n)";
    bool at_setting = server_peer_count(server) >= server->max_connections;
    if (descriptor_is_scarce(connection_descriptor(connection))) {
        turn_away(server, connection, more_files);
        (void)close_a_silent_peer(server);
        return false;
    }
    if ((at_setting || server_peer_count(server) >= descriptors_for_clients()) &&
        !close_a_silent_peer(server)) {
        turn_away(server, connection, at_setting ? "that is maxConnections" : more_files);
        return false;
    }
    server->turned_away_for = NULL;
    return true;
}

void server_admit(void *server, struct connection *connection)
{
    if (make_room(server, connection))
        peer_accept(server, connection);
}

bool server_admit_guest(struct server *server, struct connection *connection)
{
    bool has_room = make_room(server, connection);
    server->guest_count += has_room;
    return has_room;
}

void server_drop_guest(struct server *server, const struct host *host, const char *fault)
{
    server->guest_count--;
    if (fault && server_may_warn(server)) {
        char address[ADDRESS_MAX_BYTES];
        host_format(host, address);
        log_warn("closing the connection from %s: %s", address, fault);
    }
}

const char *server_why_full(const struct server *server)
{
    return server_peer_count(server) >= server->turned_away_at ? server->turned_away_for : NULL;
}
