/* node/broker/send/receipt.h: the answer to a send, which waits for group commit. */
#pragma once

#include "node/broker/send/send.h"
#include "node/broker/state/metadata.h"

/* Takes the send's request. Its records need only their offsets and store host. The answer leaves
 * once all that was appended so far is confirmed. */
void receipt_send(const struct metadata *metadata, const struct send *send, int64_t began_ns);
