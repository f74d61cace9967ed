/* common/settings/reload.h: what a server does on SIGHUP. */
#pragma once

#include "common/net/loop.h"
#include "common/settings.h"

/* Repeats settings_load, whose arguments must still be valid. Live keys whose text has changed take
 * the new value, and the other changed keys are logged as waiting for a restart. Keys whose text is
 * the same keep what was set over the wire. On failure nothing changes. */
bool settings_reload(struct settings *settings, struct error *err);

/* On each SIGHUP calls before, reloads the settings, and calls after. Either may be NULL. */
struct reloader;
struct reloader *reloader_new(struct loop *loop, struct settings *settings, callback before,
                              callback after, void *arg);
void reloader_free(struct reloader *reloader);
