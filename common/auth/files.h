/* common/auth/files.h: reads the account files, and reads them again on a change.
 *
 * Threads: the loop's. After the first time the files are read on a thread of their own. */
#pragma once

#include "common/auth/rules.h"
#include "common/auth/settings.h"
#include "common/net/loop.h"

struct account_files;

/* Takes new rules, which hold an account at least. If it refuses them, the old ones stay. */
typedef bool rules_taker(void *arg, struct rules *rules, struct error *err);

/* Calls take before it returns, and after each change that leaves the files good. */
struct account_files *account_files_watch(struct loop *loop, const struct access_settings *settings,
                                          const char *settings_path, rules_taker *take, void *arg,
                                          struct error *err);
void account_files_close(struct account_files *files);
