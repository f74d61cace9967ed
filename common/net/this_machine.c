#include "common/net/this_machine.h"

#include <ifaddrs.h>
#include <pthread.h>

#include "common/clock.h"
#include "common/net/socket.h"

#define LIST_AGAIN_MS 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ifaddrs *interfaces;
static int64_t list_again_ms;

static void list_interfaces(void)
{
    struct ifaddrs *listed;
    if (steady_ms() < list_again_ms || getifaddrs(&listed) != 0)
        return;
    if (interfaces)
        freeifaddrs(interfaces);
    interfaces = listed;
    list_again_ms = steady_ms() + LIST_AGAIN_MS;
}

static bool is_address_of(const struct ifaddrs *interface, const struct host *host)
{
    const struct sockaddr *address = interface->ifa_addr;
    if (!address || address->sa_family != (host->ipv6 ? AF_INET6 : AF_INET))
        return false;
    struct host own = host_from_socket(address);
    return memcmp(own.ip, host->ip, host->ipv6 ? 16 : 4) == 0;
}

bool host_is_this_machine(const struct host *host)
{
    if (host_is_loopback(host))
        return true;
    /* Another machine may have the same link-local address on another link. */
    if (host->ipv6 && host->ip[0] == 0xfe && (host->ip[1] & 0xc0) == 0x80)
        return false;
    pthread_mutex_lock(&lock);
    list_interfaces();
    const struct ifaddrs *interface = interfaces;
    while (interface && !is_address_of(interface, host))
        interface = interface->ifa_next;
    pthread_mutex_unlock(&lock);
    return interface != NULL;
}
