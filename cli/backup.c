/* gantry store backup. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "common/clock.h"
#include "common/log.h"
#include "store/offline/backup.h"

#define TERMINAL_PROGRESS_MS 200
#define FILE_PROGRESS_MS 5000

struct backup_options {
    const char *commitlog;
};

static const struct option_row rows[] = {
    {"commitlog", 0, OPTION_TEXT, offsetof(struct backup_options, commitlog), "FOLDER",
     "The storePathCommitLog, if set"},
    {NULL},
};

static void show_progress(void *arg, uint64_t done_bytes, uint64_t total_bytes)
{
    int64_t *shown_ms = arg;
    bool is_terminal = isatty(STDERR_FILENO);
    bool is_last = done_bytes == total_bytes;
    if (!is_last &&
        steady_ms() - *shown_ms < (is_terminal ? TERMINAL_PROGRESS_MS : FILE_PROGRESS_MS))
        return;
    *shown_ms = steady_ms();
    fprintf(stderr, "Copied %" PRIu64 " of %" PRIu64 " MiB (%" PRIu64 "%%)%c", done_bytes >> 20,
            total_bytes >> 20, done_bytes * 100 / total_bytes,
            is_terminal && !is_last ? '\r' : '\n');
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct backup_options *options = values;
    int64_t shown_ms = steady_ms();
    struct backup backup = {arguments.items[0], options->commitlog, arguments.items[1],
                            show_progress, &shown_ms};
    log_set_level(LEVEL_ERROR);
    if (!backup_store(&backup, err))
        return EXIT_FAILED;
    printf("Backed up log offsets %" PRIu64 " to %" PRIu64 " in %s\n", backup.first, backup.end,
           backup.target);
    return EXIT_OK;
}

const struct command store_backup_command = {
    .name = "store backup",
    .arguments = "FOLDER TARGET",
    .summary = "Copy a store, while its node runs or not",
    .details =
        "FOLDER is the node's storePathRootDir, and TARGET is a new folder. The copy has all\n"
        "that the node held when the command began, with every record checked. To restore\n"
        "it, make it the storePathRootDir of a stopped node.\n",
    .examples = "gantry store backup ~/store /mnt/backups/monday\n",
    .min_arguments = 2,
    .max_arguments = 2,
    .options = rows,
    .options_size = sizeof(struct backup_options),
    .local = true,
    .run = run,
};
