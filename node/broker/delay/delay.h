/* node/broker/delay/delay.h: messages for later. Each is parked under a system topic, and the
 * master appends it to its real topic when it is due, exactly once. The loop's thread only. */
#pragma once

#include "node/broker/delay/settings.h"
#include "node/broker/delay/timer/moves.h"
#include "node/broker/delay/timer/recall.h"
#include "node/broker/state/metadata.h"

struct delay;

/* Between store_open and store_recover. */
struct delay *delay_new(const struct journal *journal, const struct metadata *metadata,
                        const struct delay_settings *settings,
                        const struct store_settings *store_settings, const char *broker_name);
/* After store_recover. */
void delay_start(struct delay *delay);
/* First step of a stop, while the node can still append. Delivers no more. */
void delay_flush(struct delay *delay);
/* After store_close. */
void delay_free(struct delay *delay);

/* Readdresses a deferred send to where it will wait, and gives a timer's its recall handle. */
bool delay_park(struct delay *delay, struct send *send, struct refusal *refusal);
const struct recalls *delay_recalls(const struct delay *delay);

struct levels *delay_levels_of(const struct delay *delay);
struct timers *delay_timers_of(const struct delay *delay);
struct timer_moves *delay_moves_of(const struct delay *delay);
/* How many messages wait, at a level or for a time. */
uint64_t delay_pending_at_levels(const struct delay *delay);
uint64_t delay_pending_timers(const struct delay *delay);
bool delay_holds_timers(const struct delay *delay);
/* What Apache's broker would get wrong if it took over after a stop now, or NULL. */
const char *delay_hand_back_warning(const struct delay *delay);
