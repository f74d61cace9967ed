/* node/produce/receipt.h: the answer to a send, which waits for group commit. */
#pragma once

#include "node/produce/send.h"
#include "node/settings.h"

/* Takes the send's request. Its records need only their offsets and store host. The answer leaves
 * once all that was appended so far is confirmed. */
void receipt_send(struct store *store, const struct node_settings *settings,
                  const struct send *send);
