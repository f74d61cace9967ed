/* A finished run's figures, for people or as JSON. */
#include <inttypes.h>

#include "cli/bench/bench.h"
#include "cli/shared/text_table.h"

static const struct {
    const char *name;
    double share;
} percentiles[] = {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}};

struct figures {
    uint64_t messages;
    double seconds;
    double per_second;
    double megabytes_per_second;
    double own_cpu_us; /* A message. */
    double watched_cpu_us;
};

static struct figures work_out(const struct reading *start, const struct reading *end)
{
    struct figures figures = {.messages = end->messages - start->messages,
                              .seconds = (double)MAX_OF(end->ns - start->ns, 1) / 1e9};
    double messages = (double)MAX_OF(figures.messages, 1);
    figures.per_second = (double)figures.messages / figures.seconds;
    figures.megabytes_per_second = (double)(end->bytes - start->bytes) / 1e6 / figures.seconds;
    figures.own_cpu_us = (double)(end->own_cpu_ns - start->own_cpu_ns) / 1e3 / messages;
    figures.watched_cpu_us = (double)(end->watched_cpu_ns - start->watched_cpu_ns) / 1e3 / messages;
    return figures;
}

static double percentile_ms(const struct histogram *histogram, size_t index)
{
    return (double)histogram_percentile_ns(histogram, percentiles[index].share) / 1e6;
}

static void put_number(struct buffer *out, const char *key, double value)
{
    json_put_key(out, bytes_of(key));
    json_put_double(out, value);
}

static void put_percentiles(struct buffer *out, const char *key, const struct histogram *histogram)
{
    if (histogram->count == 0)
        return;
    json_open_object_field(out, key);
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        put_number(out, percentiles[i].name, percentile_ms(histogram, i));
    json_close_object(out);
}

static void report_as_json(const struct bench *bench, const struct figures *figures)
{
    struct buffer out = {0};
    json_open_object(&out);
    json_put_int_field(&out, "version", 1);
    json_put_int_field(&out, "messages", (int64_t)figures->messages);
    put_number(&out, "seconds", figures->seconds);
    put_number(&out, "messages_per_second", figures->per_second);
    put_number(&out, "megabytes_per_second", figures->megabytes_per_second);
    put_percentiles(&out, "latency_ms", &bench->latency);
    put_percentiles(&out, "delivery_ms", &bench->delivery);
    put_number(&out, "load_cpu_us", figures->own_cpu_us);
    if (bench->watched_count > 0)
        put_number(&out, "server_cpu_us", figures->watched_cpu_us);
    json_put_int_field(&out, "total_messages", (int64_t)bench->messages);
    json_put_int_field(&out, "read_back", (int64_t)bench->read_back);
    json_put_int_field(&out, "refused", (int64_t)bench->refused);
    if (bench->refused > 0)
        json_put_text_field(&out, "first_refusal", bytes_of(bench->first_refusal.text));
    json_close_object(&out);
    printf("%.*s\n", BYTES_ARG(buffer_bytes(&out)));
    buffer_free(&out);
}

static void add_percentiles(struct text_table *table, const char *title,
                            const struct histogram *histogram)
{
    if (histogram->count == 0)
        return;
    text_table_add(table, "%s\t", title);
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        text_table_add(table, "%s%s %.2f ms", i > 0 ? ", " : "", percentiles[i].name,
                       percentile_ms(histogram, i));
    text_table_end_row(table);
}

static void report_as_text(const struct bench *bench, const struct figures *figures)
{
    const struct bench_options *options = &bench->options;
    struct text_table table = {0};
    const char *verb = options->no_store                  ? "Answered"
                       : bench_counts_deliveries(options) ? "Delivered"
                                                          : "Acknowledged";
    const char *read = options->grpc || options->pop ? "Received" : "Pulled";
    const char *read_latency = options->grpc || options->pop ? "Receive latency" : "Pull latency";
    text_table_row(&table, "%s\t%.0f messages/s, %.1f MB/s (%" PRIu64 " in %.1f s)",
                   options->pull ? read : verb, figures->per_second, figures->megabytes_per_second,
                   figures->messages, figures->seconds);
    add_percentiles(&table, options->pull ? read_latency : "Send latency", &bench->latency);
    add_percentiles(&table, "Send to consume", &bench->delivery);
    text_table_add(&table, "CPU a message\t%.2f us for this load", figures->own_cpu_us);
    if (bench->watched_count > 0)
        text_table_add(&table, ", %.2f us for the watched processes", figures->watched_cpu_us);
    text_table_end_row(&table);
    if (bench->refused > 0)
        text_table_row(&table, "Not SEND_OK\t%" PRIu64 ", first: %s", bench->refused,
                       bench->first_refusal.text);
    if (!options->no_read_back)
        text_table_row(
            &table, "Read back\tall %" PRIu64 " acknowledged messages%s", bench->read_back,
            options->grpc || bench_sends_are_parked(options) ? "" : ", each at its offset");
    text_table_print(&table, stdout);
}

void bench_report(const struct bench *bench)
{
    struct figures figures = work_out(&bench->start, &bench->end);
    if (bench->options.json)
        report_as_json(bench, &figures);
    else
        report_as_text(bench, &figures);
}
