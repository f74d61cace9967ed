#include <signal.h>

#include "cli/commands.h"

/* In the order of the help text. */
static const struct command *const commands[] = {
    &cluster_command,
    &node_command,
    &nameserver_command,
    &topic_create_command,
    &topic_list_command,
    &topic_delete_command,
    &produce_command,
    &consume_command,
    &status_command,
    &promote_command,
    &recover_command,
    &store_verify_command,
    &store_dump_command,
    &store_repair_command,
    &bench_command,
    &settings_command,
    NULL,
};

int main(int argc, char **argv)
{
    /* A closed socket or pipe is an error to handle, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    return (int)command_dispatch(commands, argc, argv);
}
