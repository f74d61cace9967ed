#include "common/random.h"

#include <errno.h>
#include <sys/random.h>

#include "common/error.h"

uint64_t random_id(void)
{
    for (;;) {
        uint64_t value = 0;
        ssize_t size = getrandom(&value, sizeof value, 0);
        INVARIANT(size >= 0 || errno == EINTR);
        if (size == sizeof value && value >> 1)
            return value >> 1;
    }
}
