#include "common/net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>

#include "common/net/socket.h"

static struct bytes without_brackets(struct bytes name)
{
    if (name.size >= 2 && name.data[0] == '[' && name.data[name.size - 1] == ']')
        return (struct bytes){name.data + 1, name.size - 2};
    return name;
}

static bool split_port(const char *address, char name[ADDRESS_MAX_BYTES], uint16_t *port,
                       struct error *err)
{
    const char *colon = strrchr(address, ':');
    if (!colon)
        return error_set(err, "address \"%s\" has no port; write it as host:port", address);
    int64_t number;
    if (!bytes_to_int(bytes_trim(bytes_of(colon + 1)), &number) || number < 1 ||
        number > UINT16_MAX)
        return error_set(err, "address \"%s\" needs a port from 1 to 65535", address);
    struct bytes host = {(const uint8_t *)address, (size_t)(colon - address)};
    host = without_brackets(bytes_trim(host));
    if (host.size == 0)
        return error_set(err, "address \"%s\" has no host; write it as host:port", address);
    if (host.size >= ADDRESS_MAX_BYTES)
        return error_set(err, "the host name in address \"%.64s...\" is too long", address);
    memcpy(name, host.data, host.size);
    name[host.size] = '\0';
    *port = (uint16_t)number;
    return true;
}

bool address_pinned_host(const char *address, struct host *out)
{
    const char *slash = strchr(address, '/');
    char ip[ADDRESS_MAX_BYTES] = "";
    uint16_t port = 0;
    struct error unused;
    return slash && slash != address && split_port(slash + 1, ip, &port, &unused) &&
           host_from_literal(ip, port, out);
}

bool address_split(const char *address, char name[ADDRESS_MAX_BYTES], uint16_t *port,
                   struct error *err)
{
    if (!split_port(address, name, port, err))
        return false;
    struct host pinned;
    if (address_pinned_host(address, &pinned))
        name[strcspn(name, "/")] = '\0';
    return true;
}

struct host host_from_socket(const struct sockaddr *address)
{
    struct host host = {0};
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)address;
        memcpy(host.ip, &v4->sin_addr, 4);
        host.port = ntohs(v4->sin_port);
        return host;
    }
    const struct sockaddr_in6 *v6 = (const void *)address;
    host.ipv6 = !IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr);
    if (host.ipv6)
        memcpy(host.ip, v6->sin6_addr.s6_addr, 16);
    else
        memcpy(host.ip, v6->sin6_addr.s6_addr + 12, 4);
    host.port = ntohs(v6->sin6_port);
    return host;
}

socklen_t host_to_socket(const struct host *host, union socket_address *out)
{
    memset(out, 0, sizeof *out);
    if (host->ipv6) {
        out->v6.sin6_family = AF_INET6;
        out->v6.sin6_port = htons(host->port);
        memcpy(&out->v6.sin6_addr, host->ip, 16);
        return sizeof out->v6;
    }
    out->v4.sin_family = AF_INET;
    out->v4.sin_port = htons(host->port);
    memcpy(&out->v4.sin_addr, host->ip, 4);
    return sizeof out->v4;
}

bool host_from_literal(const char *name, uint16_t port, struct host *out)
{
    char bare[INET6_ADDRSTRLEN];
    struct bytes text = without_brackets(bytes_of(name));
    if (snprintf(bare, sizeof bare, "%.*s", BYTES_ARG(text)) >= (int)sizeof bare)
        return false;
    *out = (struct host){.port = port, .ipv6 = strchr(bare, ':') != NULL};
    return inet_pton(out->ipv6 ? AF_INET6 : AF_INET, bare, out->ip) == 1;
}

bool host_resolve(const char *name, uint16_t port, struct host *out, struct error *err)
{
    struct hosts hosts;
    bool ok = hosts_resolve(name, port, &hosts, err);
    *out = hosts.of[0];
    return ok;
}

void host_format(const struct host *host, char out[ADDRESS_MAX_BYTES])
{
    char ip[INET6_ADDRSTRLEN];
    inet_ntop(host->ipv6 ? AF_INET6 : AF_INET, host->ip, ip, sizeof ip);
    (void)snprintf(out, ADDRESS_MAX_BYTES, host->ipv6 ? "[%s]:%u" : "%s:%u", ip, host->port);
}

bool host_is_loopback(const struct host *host)
{
    return host->ipv6 ? memcmp(host->ip, &in6addr_loopback, 16) == 0 : host->ip[0] == 127;
}

static bool is_link_local(const struct host *host)
{
    if (host->ipv6)
        return host->ip[0] == 0xfe && (host->ip[1] & 0xc0) == 0x80;
    return host->ip[0] == 169 && host->ip[1] == 254;
}

/* Bridges for containers and guests have addresses that other machines cannot reach. */
static bool is_local_bridge(const char *interface)
{
    static const char *const prefixes[] = {"docker", "br-", "virbr", "veth", "cni", "podman"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (bytes_start_with(bytes_of(interface), bytes_of(prefixes[i])))
            return true;
    return false;
}

/* Higher is likelier to be reachable, and 0 is of no use. */
static int rank_interface(const struct ifaddrs *interface)
{
    const struct sockaddr *address = interface->ifa_addr;
    if (!address || !(interface->ifa_flags & IFF_UP) ||
        (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return 0;
    struct host host = host_from_socket(address);
    if (host_is_loopback(&host) || is_link_local(&host))
        return 0;
    if (is_local_bridge(interface->ifa_name))
        return 1;
    return host.ipv6 ? 2 : 3;
}

struct host host_of_this_machine(void)
{
    struct host best = {.ip = {127, 0, 0, 1}};
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return best;
    int best_rank = 0;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        int rank = rank_interface(interface);
        if (rank > best_rank) {
            best_rank = rank;
            best = host_from_socket(interface->ifa_addr);
        }
    }
    freeifaddrs(interfaces);
    return best;
}
