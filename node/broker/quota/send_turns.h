/* node/broker/quota/send_turns.h: paces sends. One that is over a quota is charged at once, and
 * waits for its turn before it is stored, so sends keep their order and no connection is blocked.
 *
 * Stock producers try three times with no pause, Java's within 3 s in all. So a send whose turn is
 * too far off is refused, but only after a pause. Nobody reads the refusal of a one-way send, so
 * that is stored at once and its sender waits afterwards. One that only may be one-way waits
 * however long it takes. Consumers' retries are not counted. */
#pragma once

#include "node/broker/quota/quotas.h"
#include "node/broker/send/send.h"

struct send_turns;

struct send_turns *send_turns_new(struct loop *loop, struct quotas *quotas);
/* After send_turns_stop. */
void send_turns_free(struct send_turns *turns);

/* For a prepared send. Sets its turn, and refuses with REASON_OVER_QUOTA unless it may be stored
 * now. */
bool send_turns_take(struct send_turns *turns, struct bytes account, struct send *send,
                     struct refusal *refusal);
void send_turns_await(struct send_turns *turns, struct turn_waiter *waiter);
/* The account if it has a limit on sends, or else the topic if that has. Otherwise NULL. */
struct quota_subject *send_turns_subject(struct send_turns *turns, struct bytes account,
                                         struct bytes topic);
/* Calls every waiter back now. */
void send_turns_release(struct send_turns *turns);
/* The same, and nothing waits any more. */
void send_turns_stop(struct send_turns *turns);
