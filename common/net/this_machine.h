/* common/net/this_machine.h: tells this machine's addresses from those of others. Any thread. */
#pragma once

#include "common/net/address.h"

/* Loopback, or an address that one of its interfaces had within the last second. */
bool host_is_this_machine(const struct host *host);
