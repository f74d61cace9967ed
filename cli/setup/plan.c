#include "cli/setup/plan.h"

#include <ctype.h>
#include <openssl/rand.h>

#include "common/memory.h"
#include "common/net/resolver.h"

#define HOST_NAME_MAX_BYTES 253

/* The name goes unquoted into paths, settings, shell files and certificates. A last label that
 * begins with a digit is a mistyped IP address. */
static bool is_host_name(const char *name)
{
    const char *label = name;
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == label || !strchr("-.", *at)))
            return false;
        if (*at == '.')
            label = at + 1;
    }
    return isalpha((unsigned char)*label) && strlen(name) <= HOST_NAME_MAX_BYTES;
}

static bool add_machine(struct cluster_plan *plan, const char *given, struct error *err)
{
    struct planned_machine *machine = &plan->machines[plan->machine_count];
    struct host host = {0};
    machine->is_ip = host_from_literal(given, 0, &host);
    if (machine->is_ip)
        host_format_ip(&host, machine->name);
    else if (is_host_name(given))
        snprintf(machine->name, sizeof machine->name, "%s", given);
    else
        return error_set(err,
                         "\"%s\" is no IP address or host name; give each machine's as a word "
                         "of its own, without a port",
                         given);
    if (strcmp(machine->name, "0.0.0.0") == 0 || strcmp(machine->name, "::") == 0)
        return error_set(err, "%s names no machine; give the address that others dial", given);
    for (size_t i = 0; i < plan->machine_count; i++)
        if (bytes_equal_ignoring_case(bytes_of(plan->machines[i].name), bytes_of(machine->name)))
            return error_set(err, "%s is given twice", given);
    snprintf(machine->in_url, sizeof machine->in_url, host.ipv6 ? "[%s]" : "%s", machine->name);
    plan->machine_count++;
    return true;
}

static void draw_secret(char *out)
{
    uint8_t drawn[PLAN_SECRET_BYTES];
    INVARIANT(RAND_priv_bytes(drawn, sizeof drawn) == 1);
    for (size_t i = 0; i < sizeof drawn; i++)
        snprintf(out + 2 * i, 3, "%02x", drawn[i]);
}

bool plan_cluster(struct cluster_plan *plan, struct arguments nodes, const char *nameserver,
                  struct error *err)
{
    INVARIANT(nodes.count <= PLAN_MAX_NODES);
    for (size_t i = 0; i < nodes.count; i++) {
        if (!add_machine(plan, nodes.items[i], err))
            return false;
        plan->machines[i].has_node = true;
        plan->machines[i].has_nameserver = !nameserver;
    }
    if (nameserver && !add_machine(plan, nameserver, err))
        return false;
    plan->machines[nodes.count].has_nameserver = nameserver != NULL;
    plan->node_count = nodes.count;
    plan->elects = nodes.count == PLAN_MAX_NODES;
    plan->has_etcd = plan->elects && !nameserver;
    for (size_t i = 0; i < PLANNED_ACCOUNTS; i++)
        draw_secret(plan->secrets[i]);
    return true;
}
