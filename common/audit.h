/* common/audit.h: what a server notes of each administrative change, and of each refusal of one.
 *
 * A request whose row says NEEDS_ADMIN or NEEDS_RIGHT has an entry from its arrival to its reply,
 * with no help from its handler. The handler adds only the values. Every call here takes a NULL
 * entry, which is what other requests have. The loop's thread only.
 *
 * A finished entry is one or more JSON objects, which docs/internals/protocol.md describes. */
#pragma once

#include "common/bytes.h"
#include "common/net/address.h"
#include "common/net/loop.h"

/* No object is larger. */
#define AUDIT_TEXT_MAX_BYTES 16384

struct audit;
struct audit_entry;

/* For an operation. */

/* Call it after the checks and before the change is appended. The entry then precedes the change in
 * the log, so no crash leaves a change without one. NO_BYTES is a value that does not exist. Never
 * pass a secret. */
void audit_change(struct audit_entry *entry, const char *kind, struct bytes name,
                  struct bytes before, struct bytes after);
/* The same without values, for a change whose result is known only once it is appended. */
void audit_announce(struct audit_entry *entry);
/* For a request that turns out to change nothing, or that another server audits. It has no effect
 * once a change has been announced. */
void audit_cancel(struct audit_entry *entry);

/* For a protocol. */

/* NULL if audit is. */
struct audit_entry *audit_begin(struct audit *audit, const char *operation,
                                const struct host *from);
/* Once the sender is authenticated. The account may be empty. */
void audit_identify(struct audit_entry *entry, struct bytes account, bool is_admin,
                    const struct host *from);
void audit_add_argument(struct audit_entry *entry, struct bytes key, struct bytes value);
/* Frees the entry. why is NO_BYTES for success. */
void audit_end(struct audit_entry *entry, struct bytes why);

/* For whoever keeps the entries. */

enum audit_class {
    AUDIT_ANNOUNCED, /* Its outcome is to follow, under the same id. */
    AUDIT_CHANGED,
    AUDIT_REFUSED,
};
typedef void (*audit_writer)(void *arg, enum audit_class class, struct bytes text);

struct audit *audit_new(struct loop *loop, const char *server, audit_writer write, void *arg);
/* Entries that are still open may end later, and are then dropped. */
void audit_free(struct audit *audit);
