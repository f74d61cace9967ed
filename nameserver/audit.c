#include "nameserver/audit.h"

#include <inttypes.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"

/* Only our own masters testify, and Apache's would not know the request. */
static const char *master_of(const struct registry *registry, struct bytes name)
{
    const struct known_group *known = known_group(&registry->known, name);
    return known && known->witness.size ? registry_leadership(registry, name, steady_ms()).address
                                        : NULL;
}

static const char *find_master(void *routes, size_t failures)
{
    const struct registry *registry = &((const struct routes *)routes)->registry;
    size_t count = 0;
    TABLE_FOREACH (group, &registry->groups)
        count += master_of(registry, group.key) != NULL;
    size_t skipped = count ? failures % count : 0;
    TABLE_FOREACH (group, &registry->groups)
        if (master_of(registry, group.key) && skipped-- == 0)
            return master_of(registry, group.key);
    return NULL;
}

struct auditor *nameserver_auditor_new(struct loop *loop, struct server *server,
                                       struct routes *routes, int64_t port)
{
    char host[ADDRESS_MAX_BYTES] = "";
    (void)gethostname(host, sizeof host - 1);
    char *name = text_format("%s:%" PRId64, host, port);
    struct auditor *auditor =
        auditor_new(loop, server, name, (struct audit_keeper){NULL, find_master, routes});
    free(name);
    return auditor;
}
