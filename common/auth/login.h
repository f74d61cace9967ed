/* common/auth/login.h: what access control remembers of a connection. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zero at first. */
struct peer_login {
    bool is_trusted; /* By its address. */
    bool has_failed; /* Its last secret was wrong. */
    uint64_t proved; /* The fingerprint of the account whose secret it last showed. */
};
