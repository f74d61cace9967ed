#include "common/metrics/page.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "common/unicode.h"

void metric_label(struct metrics_page *page, const char *name, struct bytes value)
{
    struct buffer *out = &page->labels;
    buffer_add_byte(out, out->size ? ',' : '{');
    buffer_add(out, bytes_of(name));
    buffer_add(out, BYTES("=\""));
    /* Prometheus drops a whole scrape for one label that is not UTF-8. */
    bool readable = utf8_is_valid(value);
    uint8_t *start = buffer_reserve(out, 2 * value.size + 1), *at = start;
    for (size_t i = 0; i < value.size; i++) {
        uint8_t byte = value.data[i];
        if (byte == '\\' || byte == '"' || byte == '\n')
            *at++ = '\\';
        if (byte == '\n')
            byte = 'n';
        *at++ = byte < ' ' || (byte > '~' && !readable) ? '?' : byte;
    }
    *at++ = '"';
    out->size += (size_t)(at - start);
}

void metrics_share_labels(struct metrics_page *page)
{
    page->shared_size = page->labels.size;
}

static void begin(struct metrics_page *page, const char *name, const char *type, const char *help)
{
    page->name = bytes_of(name);
    buffer_printf(&page->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metric_begin_gauge(struct metrics_page *page, const char *name, const char *help)
{
    begin(page, name, "gauge", help);
}

void metric_begin_counter(struct metrics_page *page, const char *name, const char *help)
{
    begin(page, name, "counter", help);
}

void metric_begin_histogram(struct metrics_page *page, const char *name, const char *help)
{
    begin(page, name, "histogram", help);
}

static void put_series(struct metrics_page *page, struct bytes suffix)
{
    buffer_add(&page->text, page->name);
    buffer_add(&page->text, suffix);
    buffer_add(&page->text, buffer_bytes(&page->labels));
    buffer_add(&page->text, page->labels.size ? BYTES("} ") : BYTES(" "));
}

static void put_count(struct metrics_page *page, struct bytes suffix, uint64_t value)
{
    put_series(page, suffix);
    buffer_add_decimal(&page->text, (int64_t)MIN_OF(value, (uint64_t)INT64_MAX));
    buffer_add_byte(&page->text, '\n');
}

static void put_real(struct metrics_page *page, struct bytes suffix, double value)
{
    put_series(page, suffix);
    buffer_printf(&page->text, "%.15g\n", value);
}

void metric_value(struct metrics_page *page, uint64_t value)
{
    put_count(page, NO_BYTES, value);
    page->labels.size = page->shared_size;
}

void metric_durations(struct metrics_page *page, const struct durations *durations,
                      enum time_unit unit)
{
    size_t labels_size = page->labels.size;
    uint64_t count = 0;
    for (size_t i = 0; i <= DURATION_BOUNDS; i++) {
        char bound[32] = "+Inf";
        if (i < DURATION_BOUNDS)
            snprintf(bound, sizeof bound, duration_bounds_us[i] % unit ? "%.15g" : "%.1f",
                     (double)duration_bounds_us[i] / unit);
        count += durations->counts[i];
        metric_label(page, "le", bytes_of(bound));
        put_count(page, BYTES("_bucket"), count);
        page->labels.size = labels_size;
    }
    put_real(page, BYTES("_sum"), (double)durations->sum_us / unit);
    put_count(page, BYTES("_count"), count);
    page->labels.size = page->shared_size;
}

void metric_gauge(struct metrics_page *page, const char *name, const char *help, uint64_t value)
{
    metric_begin_gauge(page, name, help);
    metric_value(page, value);
}

void metric_counter(struct metrics_page *page, const char *name, const char *help, uint64_t value)
{
    metric_begin_counter(page, name, help);
    metric_value(page, value);
}

static void add_memory(struct metrics_page *page)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return;
    struct bytes rest = bytes_of(fgets(line, sizeof line, file)), mapped, resident;
    fclose(file);
    int64_t pages;
    if (bytes_split(&rest, ' ', &mapped) && bytes_split(&rest, ' ', &resident) &&
        bytes_to_int(resident, &pages))
        metric_gauge(page, "process_resident_memory_bytes",
                     "Memory in use, with the mapped pages of files.",
                     (uint64_t)(pages * sysconf(_SC_PAGESIZE)));
}

void metrics_add_process(struct metrics_page *page, const struct loop *loop, int64_t started_ms)
{
    metric_begin_gauge(page, "gantry_build_info", "Always 1. Its label names the release.");
    metric_label(page, "version", BYTES(GANTRY_VERSION));
    metric_value(page, 1);
    metric_gauge(page, "process_start_time_seconds", "When the process started.",
                 (uint64_t)started_ms / 1000);
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    metric_begin_counter(page, "process_cpu_seconds_total", "Processor time of all threads.");
    put_real(page, NO_BYTES, (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    metric_begin_gauge(page, "gantry_longest_step_seconds",
                       "Processor time of the loop's longest step in the last one to two minutes.");
    put_real(page, NO_BYTES, (double)loop_longest_step_ns(loop) / 1e9);
    add_memory(page);
}

void metrics_reply(struct metrics_page *page, struct http_request *request)
{
    buffer_free(&page->labels);
    http_reply(request, STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", &page->text);
}
