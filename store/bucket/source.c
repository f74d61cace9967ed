/* Finds the one history in a bucket that an operator means. */
#include <inttypes.h>
#include <time.h>

#include "common/memory.h"
#include "store/bucket/restore.h"

struct source_search {
    struct bucket_source *source;
    const char *group;
    struct buffer folders; /* Each ends with a slash. */
    struct buffer found;   /* For the operator to choose from. */
    size_t found_count;
    char folder[GROUP_FOLDER_BYTES];
};

static void note_folder(void *arg, const struct s3_entry *entry)
{
    struct source_search *search = arg;
    struct bytes folder = {(const uint8_t *)entry->key, strcspn(entry->key, "/")};
    const char *group = search->group;
    if (group_folder_is_of(folder, group) ||
        (group_folder_is_of(folder, NULL) &&
         bytes_equal(folder, (struct bytes){(const uint8_t *)group, strcspn(group, "/")})))
        buffer_printf(&search->folders, "%.*s/", BYTES_ARG(folder));
}

static void take_history(struct bucket_source *source, const struct point_list *list,
                         const struct restore_point *tip)
{
    struct point_name *names = allocate_zeroed(list->count, sizeof *names);
    size_t count = 0;
    /* In the order of the log. One writer's points are published in that order. */
    for (size_t run = 0; run < tip->lineage.count; run++)
        for (size_t i = 0; i < list->count; i++)
            if (list->names[i].writer == tip->lineage.runs[run].writer &&
                list->names[i].mark <= tip->lineage.runs[run].last_mark)
                names[count++] = list->names[i];
    source->points = (struct point_list){names, count};
    source->oldest_ms = names[0].from_ms;
    source->newest_ms = tip->name.until_ms;
}

static void consider(struct source_search *search, const char *folder,
                     const struct point_list *list, const struct restore_point *tip)
{
    char *name = text_format("%s/%010" PRIx64, folder, tip->name.writer);
    const char *group = search->group;
    if (group && strchr(group, '/') && !group_folder_is_of(bytes_of(folder), group) &&
        strcmp(group, name) != 0) {
        free(name);
        return;
    }
    char when[32] = "";
    time_t seconds = tip->name.until_ms / 1000;
    struct tm parts;
    if (localtime_r(&seconds, &parts))
        (void)strftime(when, sizeof when, "%F %T", &parts);
    buffer_printf(&search->found, "%s%s (%s, until %s)", search->found_count > 0 ? ", " : "", name,
                  tip->node, when);
    if (search->found_count++ > 0) {
        free(name);
        return;
    }
    search->source->name = name;
    memcpy(search->folder, folder, strlen(folder) + 1);
    take_history(search->source, list, tip);
}

static bool search_folder(struct source_search *search, const char *folder, struct error *err)
{
    struct bucket *bucket = search->source->bucket;
    struct point_list list;
    struct point_tips tips = {0};
    bucket_set_folder(bucket, folder);
    bool ok = points_list(bucket, &list, err) &&
              points_find_tips(bucket, &list, &(struct lineage){0}, &tips, err);
    for (size_t i = 0; ok && i < tips.count; i++)
        consider(search, folder, &list, &tips.points[i]);
    point_tips_free(&tips);
    free(list.names);
    return ok;
}

bool bucket_source_open(struct bucket_source *source, const char *url, const char *group,
                        struct error *err)
{
    *source = (struct bucket_source){bucket_open(url, err)};
    if (!source->bucket)
        return false;
    struct source_search search = {source, group};
    bool ok = s3_list(bucket_client(source->bucket), "", S3_FOLDERS, note_folder, &search, err);
    struct bytes rest = buffer_bytes(&search.folders);
    for (struct bytes folder; ok && bytes_split(&rest, '/', &folder);) {
        char *text = bytes_duplicate(folder);
        ok = search_folder(&search, text, err);
        free(text);
    }
    if (ok && search.found_count == 0) {
        error_set(err, "%s has no restore point%s%s", url, group ? " of " : "", group ? group : "");
        ok = error_hint(err, "give the nodes' archiveUrl, and with --broker their brokerName");
    } else if (ok && search.found_count > 1) {
        ok = error_set(err, "choose one of %zu with --history: %.*s", search.found_count,
                       BYTES_ARG(buffer_bytes(&search.found)));
    }
    bucket_set_folder(source->bucket, search.folder);
    buffer_free(&search.folders);
    buffer_free(&search.found);
    return ok;
}

void bucket_source_close(struct bucket_source *source)
{
    bucket_close(source->bucket);
    free(source->name);
    free(source->points.names);
}
