/* cli/commands.h: every command of the program. */
#pragma once

#include "cli/command.h"

extern const struct command cluster_command;
extern const struct command setup_command;
extern const struct command node_command;
extern const struct command nameserver_command;
extern const struct command topic_create_command;
extern const struct command topic_list_command;
extern const struct command topic_show_command;
extern const struct command topic_purge_command;
extern const struct command topic_delete_command;
extern const struct command produce_command;
extern const struct command consume_command;
extern const struct command tail_command;
extern const struct command find_command;
extern const struct command trace_command;
extern const struct command transactions_command;
extern const struct command group_list_command;
extern const struct command group_show_command;
extern const struct command group_reset_command;
extern const struct command group_create_command;
extern const struct command group_delete_command;
extern const struct command dead_letters_list_command;
extern const struct command dead_letters_resend_command;
extern const struct command dead_letters_drop_command;
extern const struct command account_create_command;
extern const struct command account_update_command;
extern const struct command account_delete_command;
extern const struct command account_list_command;
extern const struct command account_allow_command;
extern const struct command account_deny_command;
extern const struct command account_revoke_command;
extern const struct command audit_command;
extern const struct command producers_command;
extern const struct command status_command;
extern const struct command doctor_command;
extern const struct command stats_command;
extern const struct command config_show_command;
extern const struct command config_set_command;
extern const struct command config_unset_command;
extern const struct command promote_command;
extern const struct command recover_command;
extern const struct command broker_list_command;
extern const struct command broker_add_command;
extern const struct command broker_drain_command;
extern const struct command broker_forget_command;
extern const struct command bench_command;
extern const struct command settings_command;
extern const struct command quarantine_list_command;
extern const struct command quarantine_resend_command;
extern const struct command store_verify_command;
extern const struct command store_dump_command;
extern const struct command store_repair_command;
extern const struct command store_backup_command;
