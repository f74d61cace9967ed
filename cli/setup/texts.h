/* cli/setup/texts.h: the settings files of a planned cluster. Each call appends one file's text. */
#pragma once

#include "cli/setup/plan.h"
#include "common/buffer.h"

typedef void setup_text(const struct cluster_plan *plan, const struct planned_machine *machine,
                        struct buffer *out);

setup_text node_settings_text;
setup_text nameserver_settings_text;
setup_text etcd_settings_text;
/* These three are the same for every machine. */
setup_text accounts_text;
setup_text admin_variables_text;
setup_text application_variables_text;
