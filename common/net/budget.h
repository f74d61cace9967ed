/* common/net/budget.h: the memory that all of a server's connections may hold between them.
 *
 * Input is read freely until it fills its share. After that the budget is tight: a connection reads
 * only BUDGET_FREE_BYTES ahead, and a larger frame waits for a claim on a second share. Claims
 * cover whole frames, so some frame can always be finished. Output has the third share.
 *
 * Threads: any. A claim belongs to the loop that it was made on. */
#pragma once

#include <stddef.h>

#include "common/net/loop.h"

/* What each connection may hold of input without being counted. */
#define BUDGET_FREE_BYTES (2u << 10)

struct budget;
struct claim;

struct budget *budget_new(size_t limit_bytes);
void budget_free(struct budget *budget);

/* Each says that something which held `before` bytes now holds `after`. */
void budget_count_input(struct budget *budget, size_t before, size_t after);
void budget_count_output(struct budget *budget, size_t before, size_t after);
/* Output on its way to a network loop makes the budget tight, but no client is to blame for it. */
void budget_count_mailed_output(struct budget *budget, size_t before, size_t after);

bool budget_input_is_tight(const struct budget *budget);
bool budget_has_waiting_claims(const struct budget *budget);
bool budget_output_is_tight(const struct budget *budget);
/* Whether a connection with so much output has to go: all hold too much, and it more than most. */
bool budget_evicts_output(const struct budget *budget, size_t held_bytes, bool growing);

/* Unless the claim is granted on return, granted runs on the loop once it is. proven says that the
 * sender has finished a frame before. */
struct claim *claim_new(struct budget *budget, size_t size, bool proven, struct loop *loop,
                        callback granted, void *arg);
/* 0 while it waits. */
size_t claim_granted_bytes(const struct claim *claim);
void claim_free(struct claim *claim);
