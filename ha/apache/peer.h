/* ha/apache/peer.h: questions to one of Apache RocketMQ's brokers. All go to its client port, as
 * its HA port takes whatever it is sent for an acknowledgement.
 *
 * Threads:   the loop's.
 * Ownership: one question at a time. Its callback runs once, never from inside the call that asked
 *            and never after apache_peer_free, which it may call. */
#pragma once

#include "common/remoting/client.h"
#include "ha/apache/broker.h"
#include "store/replicate.h"

struct apache_peer;

/* err is NULL on success. Its system_code is EPROTO if the broker answered with a refusal. */
typedef void (*apache_answered)(void *arg, struct bytes body, const struct error *err);

struct apache_peer *apache_peer_new(struct loop *loop, const char *address);
/* Takes NULL too. */
void apache_peer_free(struct apache_peer *peer);
void apache_peer_ask(struct apache_peer *peer, int code, const struct fields *fields,
                     apache_answered answered, void *arg);

/* Brings apache_peer_broker up to date. Fails unless it is Apache's, and replicates classically. */
void apache_peer_look(struct apache_peer *peer, store_done done, void *arg);
const struct apache_broker *apache_peer_broker(const struct apache_peer *peer);

/* Succeeds if both logs have the same record before end. A record holds its offset, its store time
 * and its master's address, so all before it is the same too. A difference fails with system_code
 * CAUSE_LOGS_DIFFER. */
void apache_peer_match(struct apache_peer *peer, struct store *store, uint64_t end, store_done done,
                       void *arg);
