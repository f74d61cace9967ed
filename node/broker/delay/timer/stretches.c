#include "node/broker/delay/timer/stretches.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"

#define FORMAT_VERSION 1
#define READ_AHEAD 32
#define MAX_WAITING_WRITES 64
/* A timer is its due time, then its distance from the base, then whether it may cancel another. */
#define DUE_SHIFT 14
_Static_assert(2 * STRETCH_TIMERS == 1 << DUE_SHIFT, "the distance and the flag fill the low bits");

/* The file's content. All is big-endian, and the CRC covers what follows it. */
struct stretch {
    uint32_t crc;
    uint32_t version;
    uint64_t base;
    uint64_t precision_ms;
    uint64_t last_record[3];
    uint64_t timers[STRETCH_TIMERS];
};

struct file_job {
    struct stretches *owner;
    uint64_t base;
    bool is_over;
    bool ok;
    struct error err;
    struct stretch stretch;
};

struct stretches {
    struct loop *loop;
    char *folder;
    int64_t precision_ms;
    callback wake;
    void *arg;
    struct workers *worker; /* Started by the first job. */

    struct file_job *noted; /* NULL unless the stretch was seen from its start. */
    size_t noted_count;
    size_t waiting_writes;
    bool writes_fail;
    uint64_t dropped_below;
    struct file_job *reads[READ_AHEAD]; /* By their number in the queue. */
};

struct stretches *stretches_new(struct loop *loop, const char *store_root, int64_t precision_ms,
                                callback wake, void *arg)
{
    struct stretches *stretches = NEW(struct stretches);
    *stretches =
        (struct stretches){loop, text_format("%s/timers", store_root), precision_ms, wake, arg};
    return stretches;
}

void stretches_free(struct stretches *stretches)
{
    stretches_reset(stretches);
    workers_free(stretches->worker);
    free(stretches->folder);
    free(stretches);
}

static struct file_job *job_new(struct stretches *stretches, uint64_t base)
{
    struct file_job *job = NEW(struct file_job);
    job->owner = stretches;
    job->base = base;
    return job;
}

static void run_job(struct file_job *job, callback work, callback done)
{
    struct stretches *stretches = job->owner;
    if (!stretches->worker)
        stretches->worker = workers_new(stretches->loop, "timer-files", 1);
    workers_run(stretches->worker, work, done, job);
}

static char *path_of(const struct file_job *job)
{
    return text_format("%s/%020" PRIu64, job->owner->folder, job->base);
}

static uint32_t crc_of(const struct stretch *stretch)
{
    return htobe32(libdeflate_crc32(0, (const uint8_t *)stretch + sizeof stretch->crc,
                                    sizeof *stretch - sizeof stretch->crc));
}

static void name_record(const struct record *record, uint64_t name[3])
{
    name[0] = htobe64(record->offset);
    name[1] = htobe64((uint64_t)record->store_ms);
    name[2] = htobe64(record_fingerprint(record));
}

static int compare_timers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void write_file(void *arg)
{
    struct file_job *job = arg;
    struct stretch *stretch = &job->stretch;
    qsort(stretch->timers, STRETCH_TIMERS, sizeof *stretch->timers, compare_timers);
    for (size_t i = 0; i < STRETCH_TIMERS; i++)
        stretch->timers[i] = htobe64(stretch->timers[i]);
    stretch->version = htobe32(FORMAT_VERSION);
    stretch->base = htobe64(job->base);
    stretch->precision_ms = htobe64((uint64_t)job->owner->precision_ms);
    stretch->crc = crc_of(stretch);

    char *path = path_of(job);
    (void)mkdir(job->owner->folder, 0755); /* The open reports a failure. */
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    struct bytes content = {(const uint8_t *)stretch, sizeof *stretch};
    job->ok = fd >= 0 ? file_write_at(fd, path, content, 0, &job->err)
                      : error_from_errno(&job->err, errno, "cannot create %s", path);
    if (fd >= 0)
        close(fd);
    free(path);
}

static void finish_write(void *arg)
{
    struct file_job *job = arg;
    if (!job->ok && !job->owner->writes_fail)
        log_warn("timers will take longer to resume after a restart: %s", job->err.text);
    job->owner->writes_fail = !job->ok;
    job->owner->waiting_writes--;
    free(job);
}

static void forget_noted(struct stretches *stretches)
{
    free(stretches->noted);
    stretches->noted = NULL;
    stretches->noted_count = 0;
}

void stretches_note(struct stretches *stretches, const struct record *record,
                    struct parked_timer timer)
{
    if (stretches->noted && record->queue_offset != stretches->noted->base + stretches->noted_count)
        forget_noted(stretches);
    if (record->queue_offset % STRETCH_TIMERS == 0 &&
        stretches->waiting_writes < MAX_WAITING_WRITES)
        stretches->noted = job_new(stretches, record->queue_offset);
    struct file_job *job = stretches->noted;
    if (!job)
        return;
    size_t distance = stretches->noted_count++;
    job->stretch.timers[distance] =
        (uint64_t)timer.key.due_ms << DUE_SHIFT | distance << 1 | (timer.kind != TIMER_MESSAGE);
    if (stretches->noted_count < STRETCH_TIMERS)
        return;
    name_record(record, job->stretch.last_record);
    stretches->noted = NULL;
    stretches->noted_count = 0;
    stretches->waiting_writes++;
    run_job(job, write_file, finish_write);
}

static void remove_files(void *arg)
{
    struct file_job *job = arg;
    struct name_list list;
    bool ok = folder_list(job->owner->folder, &list, &job->err);
    char *first_kept = path_of(job);
    for (size_t i = 0; ok && i < list.count; i++) {
        char *path = text_format("%s/%s", job->owner->folder, list.names[i]);
        ok = strcmp(path, first_kept) >= 0 || folder_remove(path, &job->err);
        free(path);
    }
    if (!ok)
        log_warn("cannot remove the saved times of past timers: %s", job->err.text);
    free(first_kept);
    name_list_free(&list);
}

void stretches_drop_below(struct stretches *stretches, uint64_t floor)
{
    uint64_t base = floor - floor % STRETCH_TIMERS;
    if (base > stretches->dropped_below)
        run_job(job_new(stretches, base), remove_files, free);
    stretches->dropped_below = base;
}

static void read_file(void *arg)
{
    struct file_job *job = arg;
    struct stretch *stretch = &job->stretch;
    struct buffer content = {0};
    char *path = path_of(job);
    if (file_read(path, sizeof *stretch, &content, &job->err) && content.size == sizeof *stretch)
        memcpy(stretch, content.data, content.size);
    job->ok = be32toh(stretch->version) == FORMAT_VERSION && stretch->crc == crc_of(stretch) &&
              be64toh(stretch->base) == job->base &&
              be64toh(stretch->precision_ms) == (uint64_t)job->owner->precision_ms;
    buffer_free(&content);
    free(path);
}

static struct file_job **slot_of(struct stretches *stretches, uint64_t base)
{
    return &stretches->reads[base / STRETCH_TIMERS % READ_AHEAD];
}

static void finish_read(void *arg)
{
    struct file_job *job = arg;
    job->is_over = true;
    if (*slot_of(job->owner, job->base) == job)
        job->owner->wake(job->owner->arg);
    else
        free(job);
}

/* A read that is under way frees itself. */
static void forget_read(struct file_job **slot)
{
    if (*slot && (*slot)->is_over)
        free(*slot);
    *slot = NULL;
}

void stretches_reset(struct stretches *stretches)
{
    forget_noted(stretches);
    for (size_t i = 0; i < READ_AHEAD; i++)
        forget_read(&stretches->reads[i]);
}

enum stretch_status stretches_find(struct stretches *stretches, uint64_t base, uint64_t queue_end,
                                   const struct stretch **found)
{
    for (uint64_t i = 0, at = base; i < READ_AHEAD; i++, at += STRETCH_TIMERS) {
        struct file_job **slot = slot_of(stretches, at);
        if (*slot && (*slot)->base != at)
            forget_read(slot);
        if (*slot || at + STRETCH_TIMERS > queue_end)
            continue;
        *slot = job_new(stretches, at);
        run_job(*slot, read_file, finish_read);
    }
    const struct file_job *job = *slot_of(stretches, base);
    if (job && !job->is_over)
        return STRETCH_LATER;
    *found = job && job->ok ? &job->stretch : NULL;
    return *found ? STRETCH_FOUND : STRETCH_MISSING;
}

bool stretch_ends_with(const struct stretch *stretch, const struct record *record)
{
    uint64_t name[3];
    name_record(record, name);
    return memcmp(name, stretch->last_record, sizeof name) == 0;
}

struct timer_key stretch_key(const struct stretch *stretch, size_t index, bool *may_cancel)
{
    uint64_t timer = be64toh(stretch->timers[index]);
    *may_cancel = timer & 1;
    return (struct timer_key){(int64_t)(timer >> DUE_SHIFT),
                              be64toh(stretch->base) + (timer >> 1) % STRETCH_TIMERS};
}
