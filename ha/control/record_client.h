/* ha/control/record_client.h: reads and swaps the group's record through the nameservers, in
 * controller mode. One call at a time. The loop's thread only. */
#pragma once

#include "ha/replica.h"
#include "ha/state/state_file.h"

struct record_client;

/* The first store that holds the record is pinned in the state file, and no other is believed. */
struct record_client *record_client_new(struct loop *loop, const struct identity *identity,
                                        struct state_file *state_file, struct error *err);
/* done does not run after this. */
void record_client_free(struct record_client *client);
/* Takes DO_READ_RECORD or DO_SWAP_RECORD. done gets EV_RECORD_SEEN or EV_NO_ANSWER, once, never
 * from inside this call. */
void record_client_call(struct record_client *client, const struct ha_effect *effect,
                        void (*done)(void *arg, const struct ha_event *event), void *arg);
/* For a master: tells every nameserver, if it has changed. Registrations carry it too. */
void record_client_testify(struct record_client *client, const struct witness *testimony);
