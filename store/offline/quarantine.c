#include "store/offline/quarantine.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/log/damage.h"

struct quarantine_visit {
    const struct stopped_store *store;
    record_visitor record;
    void *arg;
};

/* A slave fetches again what a repair or a torn tail took from it. */
static bool is_in_log(const struct stopped_store *store, const struct record *record)
{
    struct log_anchor there = log_anchor_at(store->log, record->offset);
    return there.end > 0 && there.store_ms == record->store_ms &&
           there.fingerprint == record_fingerprint(record);
}

static bool visit_bytes(const struct quarantine_visit *visit, struct bytes rest, uint64_t offset,
                        struct error *err)
{
    while (rest.size >= RECORD_MIN_BYTES) {
        struct record record;
        struct error damage;
        bool is_whole =
            record_starts_at(rest, offset) && record_verify(rest, offset, &record, &damage);
        if (is_whole && !is_in_log(visit->store, &record) &&
            !visit->record(visit->arg, &record, err))
            return false;
        size_t step = is_whole ? record.size : 1;
        rest = bytes_after(rest, step);
        offset += step;
    }
    return true;
}

static bool visit_file(const struct quarantine_visit *visit, const char *path, uint64_t offset,
                       struct error *err)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    bool ok = fstat(fd, &status) == 0 || error_from_errno(err, errno, "cannot read %s", path);
    size_t size = ok ? (size_t)status.st_size : 0;
    void *map = size > 0 ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    if (map == MAP_FAILED) {
        ok = error_from_errno(err, errno, "cannot read %s", path);
    } else if (map) {
        ok = visit_bytes(visit, (struct bytes){map, size}, offset, err);
        munmap(map, size);
    }
    close(fd);
    return ok;
}

bool quarantine_visit(const struct stopped_store *store, const char *folder, record_visitor visit,
                      void *arg, struct error *err)
{
    struct name_list files;
    if (!folder_list(folder, &files, err))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++) {
        int64_t offset;
        if (!bytes_to_int(bytes_of(files.names[i]), &offset) || offset < 0)
            continue;
        char *path = text_format("%s/%s", folder, files.names[i]);
        ok = visit_file(&(struct quarantine_visit){store, visit, arg}, path, (uint64_t)offset, err);
        free(path);
    }
    name_list_free(&files);
    return ok;
}
