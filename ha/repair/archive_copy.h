/* ha/repair/archive_copy.h: carries the objects of a folder archive between replicas. A node
 * fetches each one that it lacks or finds damaged, as a new, reseeded or restored node does, from
 * any other node of its group. Roles play no part: the catalog says what a node should have, and an
 * object's name says which records it holds.
 *
 * Threads: the loop's.
 * Crash:   an object takes its place only when it is whole, verified and synced. */
#pragma once

#include "ha/replica.h"
#include "ha/state/state_file.h"

/* On the client port, with the fields brokerName, name and offset. The body is the object's bytes
 * from there on, and is shorter than OBJECT_CHUNK_BYTES only at its end. */
#define REQ_REPLICA_OBJECT 9111
#define OBJECT_CHUNK_BYTES ((size_t)2 << 20)

struct object_lender;
struct object_fetcher;

struct object_lender *object_lender_new(struct loop *loop, struct server *server,
                                        struct store *store, const char *broker_name);
/* Before the server and the store close. Safe to repeat. */
void object_lender_stop(struct object_lender *lender);
void object_lender_free(struct object_lender *lender);

struct object_fetcher *object_fetcher_new(struct loop *loop, struct store *store,
                                          const struct replica *replica,
                                          const struct identity *identity,
                                          const struct state_file *state_file);
/* Before the state file and the store close. Safe to repeat. */
void object_fetcher_stop(struct object_fetcher *fetcher);
/* After the store has closed. */
void object_fetcher_free(struct object_fetcher *fetcher);
