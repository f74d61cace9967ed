#include "nameserver/routes/audience.h"

#include "common/net/this_machine.h"

bool client_is_inside(const struct registry *registry, const struct host *client)
{
    return address_list_has(&registry->inside_networks, client);
}

static bool has_node_on(const struct registry *registry, const struct host *machine)
{
    TABLE_FOREACH (entry, &registry->groups) {
        const struct registered_group *group = entry.value;
        const struct registered_broker *broker;
        LIST_FOREACH (broker, &group->brokers, link)
            if (broker->machine.ipv6 == machine->ipv6 &&
                memcmp(broker->machine.ip, machine->ip, machine->ipv6 ? 16 : 4) == 0)
                return true;
    }
    return false;
}

bool command_is_inside(const struct registry *registry, const struct host *caller)
{
    if (host_is_this_machine(caller) || client_is_inside(registry, caller))
        return true;
    return registry->inside_networks.ranges.size == 0 && has_node_on(registry, caller);
}

const char *outside_address_of(const struct registered_group *group, const char *address)
{
    const struct registered_broker *broker = group_broker(group, bytes_of(address));
    return broker ? broker->outside_address : address;
}
