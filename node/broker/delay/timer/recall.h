/* node/broker/delay/timer/recall.h: taking a timer message back before it is due. */
#pragma once

#include "common/recall_handle.h"
#include "node/broker/broker.h"
#include "node/broker/delay/settings.h"
#include "node/broker/delay/timer/moves.h"

struct recalls {
    const struct journal *journal;
    const struct topics *topics;
    const struct delay_settings *settings;
    const char *broker_name;
    struct timers *timers;
    const struct timer_moves *moves;
};
void recalls_serve(const struct recalls *recalls, const struct caller *caller, struct bytes topic,
                   struct bytes handle, recall_callback done, void *arg);
