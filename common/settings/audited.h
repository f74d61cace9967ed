/* common/settings/audited.h: a change of settings as the values of an audit entry. */
#pragma once

#include "common/audit.h"
#include "common/settings.h"

/* Before the change, for text that settings_check_live has passed. */
void audit_settings(struct audit_entry *entry, const struct settings *settings, struct bytes text,
                    bool unsets);
