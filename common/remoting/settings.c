#include "common/remoting/settings.h"

#include "common/net/address_list.h"
#include "common/net/network_loops.h"

#define AT(member) offsetof(struct server_settings, member)
#define QUOTED(number) #number
#define TEXT_OF(name) QUOTED(name)

static const struct setting rows[] = {
    {"maxConnections", SETTING_INT, AT(max_connections), TEXT_OF(DEFAULT_MAX_CONNECTIONS),
     "The most client connections; fewer if the limit on open files is lower.", 1, INT32_MAX},
    {"maxBufferedBytes", SETTING_INT, AT(max_buffered_bytes), TEXT_OF(DEFAULT_MAX_BUFFERED_BYTES),
     "The memory for unhandled requests and unread answers, of all clients together.", 1 << 20,
     INT64_MAX},
    {"serverChannelMaxIdleTimeSeconds", SETTING_INT, AT(idle_seconds),
     TEXT_OF(DEFAULT_IDLE_SECONDS),
     "A connection with no traffic for this long is closed. 0 for never.", 0, INT32_MAX},
    {"networkLoops", SETTING_INT, AT(network_loops), "-1",
     "Threads for clients' sockets and TLS. 0 leaves them to the main loop; -1 goes by the cores.",
     -1, NETWORK_LOOPS_MAX},
    {"balancerAddresses", SETTING_TEXT, AT(balancers), "",
     "The IP addresses of load balancers, which must name each client by the PROXY protocol.",
     .check = address_list_check},
    {0},
};

void server_settings_bind(struct settings *table, struct server_settings *settings)
{
    settings_bind(table, rows, settings);
    settings_bind(table, tls_setting_rows, &settings->tls);
}
