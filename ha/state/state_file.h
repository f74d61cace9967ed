/* ha/state/state_file.h: replica.state in the data directory: who this node is, and what it has
 * promised.
 *
 * Threads: the loop's. Only open, boot_facts, doubt_tail and close wait for the disk.
 * Crash:   the file holds one whole save. What recovery found stays on record until a save. */
#pragma once

#include "ha/decide/decider.h"
#include "store/replicate.h"

struct state_file;

/* Before store_recover. A damaged file gives way to its twin. A missing one reads as all zero. */
struct state_file *state_file_open(struct loop *loop, const char *folder, struct error *err);
/* Finishes the saves under way. */
void state_file_close(struct state_file *file);
const struct saved_state *state_file_saved(const struct state_file *file);
/* Before the store's recovery, which removes the evidence. */
bool state_file_note_apache_ran(struct state_file *file, struct error *err);
/* After store_recover. */
bool state_file_boot_facts(struct state_file *file, struct store *store, struct boot_facts *facts,
                           struct error *err);

void state_file_save(struct state_file *file, const struct saved_state *saved, store_done done,
                     void *arg);
/* Tells the next start, if the disk still lets us, that a write or sync failed. */
void state_file_note_fault(struct state_file *file);

/* The store that holds the group's record, or "". A new one is kept by the next save. */
const char *state_file_record_store(const struct state_file *file);
void state_file_pin_record_store(struct state_file *file, struct bytes name);

/* The client addresses of the group's other nodes, each followed by ";". Repairs ask them. */
const char *state_file_peers(const struct state_file *file);
/* For a node that leads or follows, which also ends any doubt. */
void state_file_note_peers(struct state_file *file, struct bytes peers);
/* At start-up: damage may have taken acknowledged records from the log's end. */
bool state_file_doubt_tail(struct state_file *file, struct error *err);
bool state_file_doubts_tail(const struct state_file *file);
