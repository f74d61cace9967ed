#include "common/auth/files.h"

#include <openssl/crypto.h>
#include <sys/stat.h>

#include "common/auth/initial.h"
#include "common/auth/sources.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"

#define LOOK_EVERY_MS 250

struct account_files {
    struct account_sources sources;
    const struct access_settings *settings;
    rules_taker *take;
    void *arg;
    struct timer *timer;
    struct workers *worker;
    bool closing;

    /* The worker's while it looks. */
    struct buffer seen; /* As marks_now gives them. */
    struct buffer read;
    bool changed;
    bool good;
    struct rules rules;
    struct error problem;
};

static void add_mark(const char *path, struct buffer *marks)
{
    struct stat status;
    if (path && stat(path, &status) == 0)
        buffer_printf(marks, "%s %ju %jd %jd %ld\n", path, (uintmax_t)status.st_ino,
                      (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
                      status.st_ctim.tv_nsec);
}

/* Notes what changes when a file is written, replaced, added or removed. Returns whether that is as
 * it was. */
static bool mark_again(const struct account_files *files, struct buffer *marks)
{
    struct buffer now = {0};
    struct name_list paths = {0};
    struct error told_by_reading;
    if (!account_sources_list_acl(&files->sources, &paths, &told_by_reading))
        buffer_add(&now, bytes_of(told_by_reading.text));
    for (size_t i = 0; i < paths.count; i++)
        add_mark(paths.names[i], &now);
    add_mark(files->sources.users_file, &now);
    name_list_free(&paths);
    bool same = bytes_equal(buffer_bytes(&now), buffer_bytes(marks));
    buffer_free(marks);
    *marks = now;
    return same;
}

/* As in Apache, the first file to have an account's name decides what it may do. */
static bool read_file(struct account_files *files, const char *path, struct error *err)
{
    struct buffer text = {0};
    struct rules rules = {0};
    bool ok = file_read(path, RULES_FILE_MAX_BYTES, &text, err);
    if (ok) {
        ok = path == files->sources.users_file
                 ? rules_add_users(&rules, buffer_bytes(&text),
                                   bytes_of(files->settings->admin_users), err)
                 : rules_add_plain_acl(&rules, buffer_bytes(&text), err);
        if (!ok)
            error_context(err, "%s", path);
    }
    if (ok && !files->worker)
        log_info("access control is on, with the accounts in %s", path);
    size_t repeated = rules_merge(&files->rules, &rules);
    if (ok && repeated)
        log_warn("%s: %zu accounts are ignored, as an earlier file has their names", path,
                 repeated);
    if (text.data)
        OPENSSL_cleanse(text.data, text.size);
    buffer_free(&text);
    return ok;
}

static bool read_files(struct account_files *files, struct error *err)
{
    const char *users_file = files->sources.users_file;
    struct name_list paths = {0};
    bool ok = account_sources_list_acl(&files->sources, &paths, err);
    for (size_t i = 0; ok && i < paths.count; i++)
        ok = read_file(files, paths.names[i], err);
    ok = ok && (!users_file || read_file(files, users_file, err)) &&
         rules_add_from_settings(&files->rules, files->settings, err);
    if (ok && files->rules.accounts.count == 0) {
        const char *path = paths.count ? paths.names[0] : users_file;
        error_set(err, "access control is on, but there are no accounts%s%s", path ? " in " : "",
                  path ? path : "");
        ok = error_hint(
            err, "aclEnable reads plain_acl.yml and acl/ beside the settings file, and "
                 "authenticationEnabled reads users.properties there; aclFile and "
                 "usersFile name other files, and initAuthenticationUser names a first admin");
    }
    name_list_free(&paths);
    return ok;
}

/* A file is read only once it has stood still between two looks, as half of one may be valid. */
static void look(void *arg)
{
    struct account_files *files = arg;
    files->changed = mark_again(files, &files->seen) &&
                     !bytes_equal(buffer_bytes(&files->seen), buffer_bytes(&files->read));
    if (!files->changed)
        return;
    files->good = read_files(files, &files->problem);
    files->changed = mark_again(files, &files->seen);
    if (files->changed) {
        files->read.size = 0;
        buffer_add(&files->read, buffer_bytes(&files->seen));
    }
}

static void looked(void *arg)
{
    struct account_files *files = arg;
    size_t count = files->rules.accounts.count;
    if (files->changed && !files->closing) {
        if (files->good && files->take(files->arg, &files->rules, &files->problem))
            log_info("read the account files again: %zu accounts", count);
        else
            log_error("the old accounts stay in force: %s", files->problem.text);
    }
    rules_free(&files->rules);
    if (!files->closing)
        timer_once(files->timer, LOOK_EVERY_MS);
}

static void start_looking(void *arg)
{
    struct account_files *files = arg;
    workers_run(files->worker, look, looked, files);
}

struct account_files *account_files_watch(struct loop *loop, const struct access_settings *settings,
                                          const char *settings_path, rules_taker *take, void *arg,
                                          struct error *err)
{
    struct account_files *files = NEW(struct account_files);
    files->settings = settings;
    files->take = take;
    files->arg = arg;
    bool ok = account_sources_find(&files->sources, settings, settings_path, err);
    (void)mark_again(files, &files->read);
    if (!ok || !read_files(files, err) || !take(arg, &files->rules, err)) {
        account_files_close(files);
        return NULL;
    }
    files->worker = workers_new(loop, "accounts", 1);
    files->timer = timer_new(loop, start_looking, files);
    timer_once(files->timer, LOOK_EVERY_MS);
    return files;
}

void account_files_close(struct account_files *files)
{
    if (!files)
        return;
    files->closing = true;
    if (files->worker) {
        workers_free(files->worker);
        timer_free(files->timer);
    }
    rules_free(&files->rules);
    account_sources_free(&files->sources);
    buffer_free(&files->seen);
    buffer_free(&files->read);
    free(files);
}
