/* common/remoting/waiting.h: bounds the memory of requests that wait for their answers, such as
 * long polls. Appends are left out: back-pressure bounds those. Internal to common/remoting. */
#pragma once

#include "common/remoting/server.h"

#define WAITING_MAX_BYTES_A_PEER ((size_t)64 << 20)
#define WAITING_MAX_BYTES ((size_t)160 << 20)
/* What each peer may still have past that, so that operators and other nodes get through. */
#define WAITING_RESERVE_BYTES 4096

/* For a request that has just been kept. */
void waiting_begin(struct request *request);
/* For any request, before its reply unpins the peer. */
void waiting_end(struct request *request);
bool reply_if_too_much_waits(struct request *request);
