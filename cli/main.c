#include <signal.h>

#include "cli/commands.h"
#include "cli/describe/describe.h"
#include "common/crash.h"

/* In the order of the help text. */
static const struct command *const commands[] = {
    &cluster_command,
    &setup_command,
    &node_command,
    &nameserver_command,
    &topic_create_command,
    &topic_list_command,
    &topic_show_command,
    &topic_purge_command,
    &topic_delete_command,
    &produce_command,
    &consume_command,
    &tail_command,
    &find_command,
    &trace_command,
    &group_list_command,
    &group_show_command,
    &group_reset_command,
    &group_create_command,
    &group_delete_command,
    &dead_letters_list_command,
    &dead_letters_resend_command,
    &dead_letters_drop_command,
    &quota_set_command,
    &quota_list_command,
    &quota_delete_command,
    &transactions_command,
    &producers_command,
    &account_create_command,
    &account_list_command,
    &account_update_command,
    &account_delete_command,
    &account_allow_command,
    &account_deny_command,
    &account_revoke_command,
    &audit_command,
    &status_command,
    &doctor_command,
    &stats_command,
    &config_show_command,
    &config_set_command,
    &config_unset_command,
    &export_command,
    &apply_command,
    &promote_command,
    &recover_command,
    &broker_list_command,
    &broker_add_command,
    &broker_drain_command,
    &broker_forget_command,
    &broker_admit_command,
    &quarantine_list_command,
    &quarantine_resend_command,
    &store_verify_command,
    &store_dump_command,
    &store_repair_command,
    &store_backup_command,
    &restore_command,
    &bench_command,
    &settings_command,
    NULL,
};

int main(int argc, char **argv)
{
    /* A closed socket or pipe is an error to handle, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    print_backtrace_on_crash();
    if (argc == 2 && strcmp(argv[1], "--man") == 0)
        print_manual(commands);
    else if (argc > 2 && strcmp(argv[1], "--complete") == 0)
        print_completions(commands, (struct arguments){argv + 2, (size_t)argc - 2});
    else
        return (int)command_dispatch(commands, argc, argv);
    return fflush(stdout) == 0 ? EXIT_OK : EXIT_FAILED;
}
