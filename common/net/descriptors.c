#include "common/net/descriptors.h"

#include <sys/resource.h>

#include "common/bytes.h"

#define RESERVE_MAX 1024

void descriptors_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

/* Asked for each time, as prlimit may change it. */
static size_t current_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? MIN_OF(limit.rlim_cur, INT32_MAX) : INT32_MAX;
}

static size_t reserve_of(size_t limit)
{
    return MIN_OF(limit / 4, RESERVE_MAX);
}

size_t descriptors_for_clients(void)
{
    size_t limit = current_limit();
    return limit - reserve_of(limit);
}

/* The system gives out the lowest free number, so all those below it are in use. */
bool descriptor_is_scarce(int fd)
{
    size_t limit = current_limit();
    return (size_t)fd >= limit - reserve_of(limit) / 2;
}
