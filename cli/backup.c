/* gantry store backup. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/shared/progress_bar.h"
#include "cli/shared/text_table.h"
#include "common/log.h"
#include "store/offline/backup.h"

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
    progress_bar_show(arg, (int64_t)(done_bytes >> 20), (int64_t)(total_bytes >> 20));
    if (done_bytes < total_bytes)
        return;
    progress_bar_clear(arg);
    fprintf(stderr, "%" PRIu64 " MiB copied (100%%)\n", total_bytes >> 20);
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct backup_options *options = values;
    struct progress_bar bar = {.what = "MiB copied"};
    struct backup backup = {arguments.items[0], options->commitlog, arguments.items[1],
                            show_progress, &bar};
    log_set_level(LEVEL_ERROR);
    umask(umask(0) | S_IRWXO); /* The log may hold secrets of accounts. */
    bool ok = backup_store(&backup, err);
    progress_bar_clear(&bar);
    if (!ok)
        return EXIT_FAILED;
    printf("Backed up log offsets %" PRIu64 " to %" PRIu64 " in %s\n", backup.first, backup.end,
           backup.target);
    if (backup.objects > 0)
        printf("It has %" PRIu64 " archived object%s too\n", backup.objects,
               plural((int64_t)backup.objects));
    if (backup.shared_objects > 0)
        printf("It lacks the older history, which is in the group's bucket: %" PRIu64 " object%s\n",
               backup.shared_objects, plural((int64_t)backup.shared_objects));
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
