/* cli/commands.h: every command of the program. */
#pragma once

#include "cli/command.h"

extern const struct command cluster_command;
extern const struct command node_command;
extern const struct command nameserver_command;
extern const struct command topic_create_command;
extern const struct command topic_list_command;
extern const struct command topic_delete_command;
extern const struct command produce_command;
extern const struct command consume_command;
extern const struct command status_command;
extern const struct command promote_command;
extern const struct command recover_command;
extern const struct command bench_command;
extern const struct command settings_command;
extern const struct command store_verify_command;
extern const struct command store_dump_command;
extern const struct command store_repair_command;
