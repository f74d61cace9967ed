#include "common/access/files.h"

#include <libgen.h>
#include <openssl/crypto.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"

#define LOOK_EVERY_MS 250

enum file_kind {
    PLAIN_ACL,
    USERS,
    FILE_KINDS
};

/* What changes when a file is written or replaced. All zero for a missing one. */
struct marks {
    int64_t of[FILE_KINDS][4];
};

struct account_files {
    char *paths[FILE_KINDS]; /* NULL for a kind that is not in use. */
    const char *admins;
    rules_taker *take;
    void *arg;
    struct timer *timer;
    struct workers *worker;
    bool closing;

    /* The worker's while it looks. */
    struct marks seen;
    struct marks read;
    bool changed;
    bool good;
    struct rules rules;
    struct error problem;
};

static char *existing(const char *folder, const char *const *names)
{
    for (; folder && *names; names++) {
        char *path = text_format("%s/%s", folder, *names);
        if (file_exists(path))
            return path;
        free(path);
    }
    return NULL;
}

static char *locate(const char *given, const char *settings_path, const char *const *names)
{
    if (*given)
        return text_duplicate(given);
    char *copy = settings_path ? text_duplicate(settings_path) : NULL;
    char *path = existing(copy ? dirname(copy) : NULL, names);
    free(copy);
    const char *home = getenv("ROCKETMQ_HOME");
    if (!path && home && *home) {
        char *folder = text_format("%s/conf", home);
        path = existing(folder, names);
        free(folder);
    }
    return path;
}

static struct marks marks_now(const struct account_files *files)
{
    struct marks marks = {0};
    for (size_t kind = 0; kind < FILE_KINDS; kind++) {
        struct stat status;
        if (!files->paths[kind] || stat(files->paths[kind], &status) != 0)
            continue;
        marks.of[kind][0] = (int64_t)status.st_ino;
        marks.of[kind][1] = status.st_size;
        marks.of[kind][2] = status.st_ctim.tv_sec;
        marks.of[kind][3] = status.st_ctim.tv_nsec;
    }
    return marks;
}

static bool read_file(struct account_files *files, enum file_kind kind, struct error *err)
{
    const char *path = files->paths[kind];
    struct buffer text = {0};
    bool ok = !path || file_read(path, RULES_FILE_MAX_BYTES, &text, err);
    if (ok && path) {
        ok = kind == PLAIN_ACL ? rules_add_plain_acl(&files->rules, buffer_bytes(&text), err)
                               : rules_add_users(&files->rules, buffer_bytes(&text),
                                                 bytes_of(files->admins), err);
        if (!ok)
            error_context(err, "%s", path);
    }
    if (text.data)
        OPENSSL_cleanse(text.data, text.size);
    buffer_free(&text);
    return ok;
}

static bool read_files(struct account_files *files, struct error *err)
{
    if (!read_file(files, PLAIN_ACL, err) || !read_file(files, USERS, err))
        return false;
    if (files->rules.accounts.count > 0)
        return true;
    const char *path = files->paths[PLAIN_ACL] ? files->paths[PLAIN_ACL] : files->paths[USERS];
    error_set(err, "access control is on, but there are no accounts%s%s", path ? " in " : "",
              path ? path : "");
    return error_hint(err, "put name=secret lines in users.properties beside the settings file, or "
                           "set usersFile or aclFile");
}

/* A file is read only once it has stood still between two looks, as half of one may be valid. */
static void look(void *arg)
{
    struct account_files *files = arg;
    struct marks now = marks_now(files);
    files->changed =
        memcmp(&now, &files->seen, sizeof now) == 0 && memcmp(&now, &files->read, sizeof now) != 0;
    files->seen = now;
    if (!files->changed)
        return;
    files->good = read_files(files, &files->problem);
    now = marks_now(files);
    files->changed = memcmp(&now, &files->seen, sizeof now) == 0;
    if (files->changed)
        files->read = now;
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
    static const char *const acl_names[] = {"plain_acl.yml", "acl/plain_acl.yml", NULL};
    static const char *const users_names[] = {"users.properties", NULL};
    struct account_files *files = NEW(struct account_files);
    files->paths[PLAIN_ACL] = locate(settings->acl_path, settings_path, acl_names);
    files->paths[USERS] = locate(settings->users_path, settings_path, users_names);
    bool all_admins = !settings->acl && !settings->authorization && !*settings->admin_users;
    files->admins = all_admins ? "*" : settings->admin_users;
    files->take = take;
    files->arg = arg;
    files->read = marks_now(files);
    if (!read_files(files, err) || !take(arg, &files->rules, err)) {
        account_files_close(files);
        return NULL;
    }
    for (size_t kind = 0; kind < FILE_KINDS; kind++)
        if (files->paths[kind])
            log_info("access control is on, with the accounts in %s", files->paths[kind]);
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
    for (size_t kind = 0; kind < FILE_KINDS; kind++)
        free(files->paths[kind]);
    free(files);
}
