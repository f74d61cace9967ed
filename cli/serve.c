/* gantry node and gantry nameserver. */
#include <signal.h>

#include "admin/console/console.h"
#include "cli/commands.h"
#include "common/memory.h"
#include "nameserver/nameserver.h"
#include "node/node.h"

struct serve_options {
    const char *config_path;
    const char *nameservers;
};

#define CONFIG_OPTION(help)                                                                        \
    {                                                                                              \
        "config", 'c', OPTION_TEXT, offsetof(struct serve_options, config_path), "FILE", help      \
    }

static const struct option_row node_rows[] = {
    CONFIG_OPTION("Settings, as in Apache RocketMQ's broker.conf"),
    {"nameserver", 'n', OPTION_TEXT, offsetof(struct serve_options, nameservers), "ADDRESS",
     "Nameservers, joined by ';'. Short for namesrvAddr=ADDRESS"},
    {NULL},
};

static const struct option_row nameserver_rows[] = {
    CONFIG_OPTION("Settings, as in Apache RocketMQ's namesrv.conf"),
    {NULL},
};

static void prepare_process(void)
{
    /* A server reloads on it once its loop runs. Until then, and as it stops, it must not die. */
    (void)signal(SIGHUP, SIG_IGN);
}

static enum exit_code run_node(const void *values, struct arguments settings, struct error *err)
{
    const struct serve_options *options = values;
    if (!arguments_are_settings(settings, err))
        return EXIT_USAGE;

    char **overrides = allocate_zeroed(settings.count + 1, sizeof *overrides);
    memcpy(overrides, settings.items, settings.count * sizeof *overrides);
    size_t count = settings.count;
    if (options->nameservers)
        overrides[count++] = text_format("namesrvAddr=%s", options->nameservers);

    prepare_process();
    bool ok = node_run(options->config_path, overrides, count, err);
    free(overrides[settings.count]);
    free(overrides);
    return ok ? EXIT_OK : EXIT_FAILED;
}

static enum exit_code run_nameserver(const void *values, struct arguments settings,
                                     struct error *err)
{
    const struct serve_options *options = values;
    if (!arguments_are_settings(settings, err))
        return EXIT_USAGE;
    prepare_process();
    bool ok =
        nameserver_run(options->config_path, settings.items, settings.count, &console_site, err);
    return ok ? EXIT_OK : EXIT_FAILED;
}

#define SERVE_DETAILS                                                                              \
    "KEY=VALUE overrides variables such as GANTRY_LISTEN_PORT, which override the file.\n"         \
    "'gantry settings' lists the keys.\n"                                                          \
    "SIGTERM or Ctrl-C stops it cleanly, and SIGHUP reloads.\n"

const struct command node_command = {
    .name = "node",
    .arguments = "[KEY=VALUE ...]",
    .summary = "Run a broker node, as master or slave",
    .details = SERVE_DETAILS,
    .examples = "gantry node -c deploy/master.conf\n"
                "gantry node -n 127.0.0.1:9876 brokerName=broker-a storePathRootDir=./store\n",
    .max_arguments = SIZE_MAX,
    .options = node_rows,
    .options_size = sizeof(struct serve_options),
    .local = true,
    .run = run_node,
};

const struct command nameserver_command = {
    .name = "nameserver",
    .arguments = "[KEY=VALUE ...]",
    .summary = "Run a nameserver, which tells clients where topics are",
    .details = SERVE_DETAILS,
    .examples = "gantry nameserver\n"
                "gantry nameserver listenPort=19876 bindAddress=127.0.0.1\n",
    .max_arguments = SIZE_MAX,
    .options = nameserver_rows,
    .options_size = sizeof(struct serve_options),
    .local = true,
    .run = run_nameserver,
};
