/* common/auth/stored.h: an account and a policy as the values of definitions. Both are made of
 * parts (common/parts.h): an account's secret, type and status, and a policy's entries. No I/O. */
#pragma once

#include "common/auth/managed.h"
#include "common/parts.h"

/* The secret borrows from the parts, which the caller frees in any case. */
bool stored_user_read(struct bytes value, struct parts *parts, struct user *user,
                      struct error *err);
/* Writes what becomes of the old value, which may be NO_BYTES. configured is the account of the
 * settings that is changed for the first time, or NULL. */
void stored_user_write(struct bytes old, const struct user *configured, const struct user *wanted,
                       struct buffer *out);

/* Empty for NO_BYTES. NULL if the value holds no policy. */
struct policy *stored_policy_read(struct bytes value, struct error *err);
/* Writes what becomes of the old value. NULL removes every entry, also those not seen here. */
void stored_policy_write(struct bytes old, const struct policy *wanted, struct buffer *out);
