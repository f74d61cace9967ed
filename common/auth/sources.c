#include "common/auth/sources.h"

#include <libgen.h>
#include <sys/stat.h>

#include "common/memory.h"

/* Also ends a loop of links. */
#define ACL_FOLDER_MAX_DEPTH 8
#define ACL_MAX_FILES 1024

static bool has(const char *folder, const char *name)
{
    char *path = text_format("%s/%s", folder, name);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

/* The settings file's folder or else Apache's, whichever has one of the two names. */
static char *find_folder(const char *settings_path, const char *name, const char *other_name)
{
    const char *home = getenv("ROCKETMQ_HOME");
    char *copy = settings_path ? text_duplicate(settings_path) : NULL;
    char *apaches = home && *home ? text_format("%s/conf", home) : NULL;
    const char *folders[] = {copy ? dirname(copy) : NULL, apaches};
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(folders) && !found; i++)
        if (folders[i] && (has(folders[i], name) || (other_name && has(folders[i], other_name))))
            found = text_duplicate(folders[i]);
    free(copy);
    free(apaches);
    return found;
}

bool account_sources_find(struct account_sources *sources, const struct access_settings *settings,
                          const char *settings_path, struct error *err)
{
    const char *java_options = getenv("JAVA_OPT_EXT");
    if (*settings->acl_path)
        sources->acl_file = text_duplicate(settings->acl_path);
    else if (settings->acl && java_options && strstr(java_options, "-Drocketmq.acl.plain.file="))
        return error_set(err,
                         "JAVA_OPT_EXT sets rocketmq.acl.plain.file; name that file in aclFile");
    else if (settings->acl)
        sources->acl_home = find_folder(settings_path, "plain_acl.yml", "acl");

    if (*settings->users_path) {
        sources->users_file = text_duplicate(settings->users_path);
    } else if (settings->authentication || settings->authorization || *settings->admin_users) {
        char *folder = find_folder(settings_path, "users.properties", NULL);
        sources->users_file = folder ? text_format("%s/users.properties", folder) : NULL;
        free(folder);
    }
    return true;
}

static void add_path(struct name_list *paths, const char *path)
{
    paths->names = reallocate(paths->names, paths->count + 1, sizeof *paths->names);
    paths->names[paths->count++] = text_duplicate(path);
}

static bool is_yaml(const char *name)
{
    const char *ending = strrchr(name, '.');
    return ending && (strcmp(ending, ".yml") == 0 || strcmp(ending, ".yaml") == 0);
}

/* Hidden names are an editor's, or the copies that Kubernetes keeps of a mounted secret. */
static bool add_folder(const char *folder, int depth, struct name_list *paths, struct error *err)
{
    if (depth > ACL_FOLDER_MAX_DEPTH)
        return error_set(err, "%s is over %d folders deep", folder, ACL_FOLDER_MAX_DEPTH);
    struct name_list list = {0};
    bool ok = folder_list(folder, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        if (list.names[i][0] == '.')
            continue;
        char *path = text_format("%s/%s", folder, list.names[i]);
        struct stat status;
        if (paths->count >= ACL_MAX_FILES)
            ok = error_set(err, "%s: there are over %d ACL files", path, ACL_MAX_FILES);
        else if (is_yaml(list.names[i]))
            add_path(paths, path);
        else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
            ok = add_folder(path, depth + 1, paths, err);
        free(path);
    }
    name_list_free(&list);
    return ok;
}

bool account_sources_list_acl(const struct account_sources *sources, struct name_list *paths,
                              struct error *err)
{
    if (sources->acl_file)
        add_path(paths, sources->acl_file);
    if (!sources->acl_home)
        return true;
    char *folder = text_format("%s/acl", sources->acl_home);
    char *file = text_format("%s/plain_acl.yml", sources->acl_home);
    bool ok = add_folder(folder, 1, paths, err);
    if (file_exists(file))
        add_path(paths, file);
    free(folder);
    free(file);
    return ok;
}

void account_sources_free(struct account_sources *sources)
{
    free(sources->acl_file);
    free(sources->acl_home);
    free(sources->users_file);
}
