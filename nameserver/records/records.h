/* nameserver/records/records.h: serves the records of groups in controller mode, and keeps the
 * registry's routes in step with them. The requests are in ha/nameserver_requests.h. */
#pragma once

#include "common/remoting/server.h"
#include "nameserver/routes/registry.h"
#include "nameserver/settings.h"

#define RECORDS_NOT_KEPT                                                                           \
    "this nameserver keeps no group records; set enableControllerInNamesrv=true on "               \
    "a single nameserver, or etcdEndpoints on several"

struct records;

/* With no store in the settings, its requests are refused with the way to set one. */
struct records *records_open(struct loop *loop, struct server *server, struct registry *registry,
                             const struct nameserver_settings *settings, struct error *err);
/* Removes a group's record, or with dry_run only looks for it. Without a store there is none, and
 * done runs at once. The name must last until done. */
void records_erase(struct records *records, struct bytes group, bool dry_run,
                   void (*done)(void *arg, bool found, const struct error *err), void *arg);
/* Reads a group's record, which is NULL if there is none or after an error. done runs at once only
 * with an error. The name must last until done. */
typedef void (*record_callback)(void *arg, const struct group_record *record,
                                const struct error *err);
void records_read(struct records *records, struct bytes group, record_callback done, void *arg);
bool records_have_store(const struct records *records);
/* Why the last call to the store failed, or NULL. */
const char *records_trouble(const struct records *records);
/* After server_close. Takes NULL. */
void records_close(struct records *records);
