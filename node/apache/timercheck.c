#include "node/apache/timercheck.h"

#include <errno.h>
#include <libdeflate.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"

#define READ_TIME_AT 0
#define QUEUE_OFFSET_AT 16
#define MASTER_QUEUE_OFFSET_AT 24
#define CLOCK_SLACK_MS 86400000
#define QUEUE_OFFSET_MAX (UINT64_C(1) << 40)

static uint64_t fingerprint_of(const uint8_t *content)
{
    return UINT64_C(1) << 32 | libdeflate_crc32(0, content, TIMERCHECK_APACHE_BYTES);
}

/* Damage breaks the checksum too, and must not count every timer as delivered. */
static bool is_plausible(const uint8_t *content)
{
    if (load_be64(content + READ_TIME_AT) <= (uint64_t)wall_ms() + CLOCK_SLACK_MS &&
        load_be64(content + MASTER_QUEUE_OFFSET_AT) < QUEUE_OFFSET_MAX)
        return true;
    log_warn("config/" TIMERCHECK_FILE " is damaged; the timers' progress comes from the log");
    return false;
}

bool timercheck_read(const struct store *store, struct timer_progress *foreign, struct error *err)
{
    struct buffer content = {0};
    char *path = store_config_path(store, TIMERCHECK_FILE);
    bool ok = file_read(path, (size_t)1 << 20, &content, err) || err->system_code == ENOENT;
    if (ok && content.size >= TIMERCHECK_APACHE_BYTES + 8 &&
        load_be64(content.data + TIMERCHECK_APACHE_BYTES) != fingerprint_of(content.data) &&
        is_plausible(content.data)) {
        /* Its slots before the read time are delivered, as far as it had read the queue. */
        struct timer_mark mark = {{(int64_t)load_be64(content.data + READ_TIME_AT), INT64_MAX},
                                  load_be64(content.data + MASTER_QUEUE_OFFSET_AT)};
        struct timer_progress found = {
            .marks = &mark, .mark_count = 1, .imported = (int64_t)fingerprint_of(content.data)};
        timer_progress_merge(foreign, &found);
    }
    buffer_free(&content);
    free(path);
    return ok;
}

void timercheck_write(uint64_t queue_offset, int64_t read_ms, struct buffer *out)
{
    uint8_t *content = buffer_reserve(out, TIMERCHECK_FILE_BYTES);
    memset(content, 0, TIMERCHECK_FILE_BYTES);
    store_be64(content + READ_TIME_AT, (uint64_t)read_ms);
    store_be64(content + QUEUE_OFFSET_AT, queue_offset);
    store_be64(content + MASTER_QUEUE_OFFSET_AT, queue_offset);
    store_be64(content + TIMERCHECK_APACHE_BYTES, fingerprint_of(content));
    out->size += TIMERCHECK_FILE_BYTES;
}

void timercheck_remove_wheel(const char *store_root)
{
    static const char *const names[] = {"timerwheel", "timerlog"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error err;
        char *path = text_format("%s/%s", store_root, names[i]);
        if (!folder_remove(path, &err))
            log_warn("%s; Apache RocketMQ would repeat the timers that it lists", err.text);
        free(path);
    }
}
