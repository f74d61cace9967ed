#include "node/remoting/admin/runtime.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/trim.h"

#define SAMPLE_MS 2000
#define SAMPLES_KEPT 301
#define DAY_MS (24 * 3600 * 1000)
#define GIB (1024.0 * 1024 * 1024)

enum counter {
    STORED,
    SENT,
    READS,
    READS_FOUND,
    READS_EMPTY,
    COUNTERS
};

struct counts {
    uint64_t of[COUNTERS];
    uint64_t sends_in_range[SEND_RANGES];
};

struct sample {
    int64_t at_ms;
    struct counts counts;
};

struct runtime {
    const struct admin *admin;
    const struct publisher *publisher;
    struct server *server;
    struct timer *timer;
    int64_t boot_ms;
    struct sample samples[SAMPLES_KEPT];
    size_t sample_count;
    int64_t day;
    struct counts this_morning;
    struct counts yesterday_morning;
};

static struct sample sample_now(const struct runtime *runtime)
{
    struct store_stats stats = store_stats(runtime->admin->journal->store);
    struct traffic_reads reads = traffic_reads(runtime->admin->traffic);
    struct sample sample = {steady_ms(),
                            {.of = {[STORED] = stats.messages_applied,
                                    [SENT] = reads.messages,
                                    [READS] = reads.found + reads.empty,
                                    [READS_FOUND] = reads.found,
                                    [READS_EMPTY] = reads.empty}}};
    memcpy(sample.counts.sends_in_range,
           latencies_summary(runtime->admin->remoting->latencies)->sends_in_range,
           sizeof sample.counts.sends_in_range);
    return sample;
}

static const struct sample *sample_before(const struct runtime *runtime, size_t window_ms)
{
    size_t back = MIN_OF(window_ms / SAMPLE_MS + 1, runtime->sample_count);
    return &runtime->samples[(runtime->sample_count - back) % SAMPLES_KEPT];
}

static void take_sample(void *arg)
{
    struct runtime *runtime = arg;
    struct sample sample = sample_now(runtime);
    runtime->samples[runtime->sample_count++ % SAMPLES_KEPT] = sample;
    if (runtime->day == wall_ms() / DAY_MS)
        return;
    runtime->day = wall_ms() / DAY_MS;
    runtime->yesterday_morning = runtime->this_morning;
    runtime->this_morning = sample.counts;
}

static void put_count(struct buffer *out, const char *key, int64_t value)
{
    char digits[DECIMAL_MAX_BYTES];
    json_put_text_field(out, key, (struct bytes){(uint8_t *)digits, format_decimal(digits, value)});
}

/* Rates over the last ten seconds, minute and ten minutes. */
static void put_rates(const struct runtime *runtime, struct buffer *out, const char *key,
                      enum counter counter)
{
    static const size_t windows_ms[] = {10000, 60000, 600000};
    struct sample now = sample_now(runtime);
    double rates[COUNT_OF(windows_ms)];
    for (size_t i = 0; i < COUNT_OF(windows_ms); i++) {
        const struct sample *then = sample_before(runtime, windows_ms[i]);
        uint64_t count = now.counts.of[counter] - then->counts.of[counter];
        rates[i] = (double)count * 1000 / (double)MAX_OF(now.at_ms - then->at_ms, 1);
    }
    char text[96];
    snprintf(text, sizeof text, "%.2f %.2f %.2f", rates[0], rates[1], rates[2]);
    json_put_text_field(out, key, bytes_of(text));
}

static void put_traffic(const struct runtime *runtime, struct buffer *out)
{
    struct counts now = sample_now(runtime).counts;
    put_rates(runtime, out, "putTps", STORED);
    put_rates(runtime, out, "getTransferredTps", SENT);
    put_rates(runtime, out, "getTransferedTps", SENT); /* As 4.9 spells it. */
    put_rates(runtime, out, "getTotalTps", READS);
    put_rates(runtime, out, "getFoundTps", READS_FOUND);
    put_rates(runtime, out, "getMissTps", READS_EMPTY);
    put_count(out, "msgPutTotalTodayNow", (int64_t)now.of[STORED]);
    put_count(out, "msgGetTotalTodayNow", (int64_t)now.of[SENT]);
    put_count(out, "msgPutTotalTodayMorning", (int64_t)runtime->this_morning.of[STORED]);
    put_count(out, "msgGetTotalTodayMorning", (int64_t)runtime->this_morning.of[SENT]);
    put_count(out, "msgPutTotalYesterdayMorning", (int64_t)runtime->yesterday_morning.of[STORED]);
    put_count(out, "msgGetTotalYesterdayMorning", (int64_t)runtime->yesterday_morning.of[SENT]);
}

static void put_times(const struct runtime *runtime, struct buffer *out)
{
    const struct latency_summary *now = latencies_summary(runtime->admin->remoting->latencies);
    const uint64_t *before = sample_before(runtime, 60000)->counts.sends_in_range;
    struct buffer ranges = {0};
    for (size_t i = 0; i < SEND_RANGES; i++)
        buffer_printf(&ranges, "[%s]:%" PRIu64 " ", send_range_name(i),
                      now->sends_in_range[i] - before[i]);
    json_put_text_field(out, "putMessageDistributeTime", buffer_bytes(&ranges));
    buffer_free(&ranges);
    put_count(out, "putMessageEntireTimeMax", now->longest_send_ms);
    put_count(out, "getMessageEntireTimeMax", now->longest_pull_ms);
}

/* mqadmin or rocketmq-exporter gives up on the whole table if one of these is absent. */
static void put_parts_of_apache(struct buffer *out)
{
    static const char *const not_here[] = {
        "sendThreadPoolQueueCapacity", "pullThreadPoolQueueCapacity",
        "queryThreadPoolQueueCapacity", "dispatchMaxBuffer", "remainTransientStoreBufferNumbs"};
    for (size_t i = 0; i < COUNT_OF(not_here); i++)
        put_count(out, not_here[i], -1);
    /* Nothing waits in such a pool, for such a lock, or for a set time to take sends. */
    static const char *const no_queues[] = {
        "sendThreadPoolQueueSize",  "sendThreadPoolQueueHeadWaitTimeMills",
        "pullThreadPoolQueueSize",  "pullThreadPoolQueueHeadWaitTimeMills",
        "ackThreadPoolQueueSize",   "ackThreadPoolQueueHeadWaitTimeMills",
        "queryThreadPoolQueueSize", "queryThreadPoolQueueHeadWaitTimeMills",
        "pageCacheLockTimeMills",   "startAcceptSendRequestTimeStamp"};
    for (size_t i = 0; i < COUNT_OF(no_queues); i++)
        put_count(out, no_queues[i], 0);
}

static void put_ratio(struct buffer *out, const char *key, double ratio)
{
    char text[32];
    snprintf(text, sizeof text, "%.4f", ratio);
    json_put_text_field(out, key, bytes_of(text));
}

static double used_share(uint64_t free_bytes, uint64_t total_bytes)
{
    return 1 - (double)free_bytes / (double)MAX_OF(total_bytes, 1);
}

static void put_store(const struct store *store, struct buffer *out)
{
    struct store_stats stats = store_stats(store);
    struct store_ends ends = store_ends(store);
    char capacity[96];
    snprintf(capacity, sizeof capacity, "Total : %.3f GiB, Free : %.3f GiB.",
             (double)stats.disk_total_bytes / GIB, (double)stats.disk_free_bytes / GIB);
    json_put_text_field(out, "commitLogDirCapacity", bytes_of(capacity));
    put_ratio(out, "commitLogDiskRatio", used_share(stats.disk_free_bytes, stats.disk_total_bytes));
    put_ratio(out, "consumeQueueDiskRatio",
              used_share(stats.root_free_bytes, stats.root_total_bytes));
    put_ratio(out, "putMessageAverageSize",
              (double)stats.bytes_applied / (double)MAX_OF(stats.messages_applied, 1));
    put_count(out, "putMessageTimesTotal", (int64_t)stats.messages_applied);
    if (stats.disk_fills_soon)
        put_count(out, "diskFullInMinutes", stats.disk_seconds_left / 60 + 1);
    put_count(out, "commitLogMinOffset", (int64_t)ends.first);
    put_count(out, "commitLogMaxOffset", (int64_t)ends.appended);
    put_count(out, "dispatchBehindBytes", (int64_t)(ends.appended - ends.applied));
    put_count(out, "remainHowManyDataToFlush", (int64_t)(ends.appended - ends.synced));
    put_count(out, "earliestMessageTimeStamp", stats.earliest_store_ms);
    put_count(out, "putMessageSizeTotal", (int64_t)stats.bytes_applied);
    put_count(out, "segmentsDeletedEarly", (int64_t)stats.segments_deleted_early);
    put_count(out, "damagesFound", (int64_t)stats.repair.damages_found);
    put_count(out, "damagesUnmended", (int64_t)stats.repair.damages_unrepaired);
    put_count(out, "repairs", (int64_t)stats.repair.repairs);
    put_count(out, "bytesRepaired", (int64_t)stats.repair.bytes_repaired);
    put_count(out, "bytesScrubbed", (int64_t)stats.repair.bytes_scrubbed);
    put_count(out, "scrubPasses", (int64_t)stats.repair.scrub_passes);
}

static void put_delays(const struct delay *delay, struct buffer *out)
{
    put_count(out, "delayPendingNum", (int64_t)delay_pending_at_levels(delay));
    put_count(out, "timerCongestNum", (int64_t)delay_pending_timers(delay));
    if (delay_holds_timers(delay))
        put_count(out, "timersHeld", 1);
    const char *warning = delay_hand_back_warning(delay);
    if (warning)
        json_put_text_field(out, "timerHandBackWarning", bytes_of(warning));
}

static void put_hand_back(struct store *store, struct buffer *out)
{
    if (archive_count(store) > 0 &&
        archive_entry_at(store, 0).summary.id.log_first < store_ends(store).first)
        json_put_text_field(
            out, "archiveHandBackWarning",
            BYTES("Apache RocketMQ would not see the messages that only the archive "
                  "has, and would keep every topic for fileReservedTime; 'gantry "
                  "topic show' gives a topic's archived size"));
    if (store_holds_trimmed(store))
        json_put_text_field(
            out, "trimHandBackWarning",
            BYTES("Apache RocketMQ would serve again the messages that a purge or a "
                  "topic's own retention has deleted, as the log still holds them"));
}

static void put_archive(const struct publisher *publisher, struct buffer *out)
{
    struct error why;
    if (!publisher_is_well(publisher, &why))
        json_put_text_field(out, "archiveTrouble", bytes_of(why.text));
    if (publisher_other_copy(publisher))
        json_put_text_field(out, "archiveOtherCopy", bytes_of(publisher_other_copy(publisher)));
}

static void handle_runtime_info(void *module, struct request *request)
{
    const struct runtime *runtime = module;
    const struct journal *journal = runtime->admin->journal;
    struct buffer body = {0};
    json_open_object(&body);
    json_open_object_field(&body, "table");
    json_put_text_field(&body, "brokerVersionDesc", BYTES("GantryMQ_" GANTRY_VERSION));
    json_put_text_field(&body, "brokerActive",
                        journal_is_master(journal) ? BYTES("true") : BYTES("false"));
    put_count(&body, "brokerVersion", REMOTING_VERSION);
    put_count(&body, "bootTimestamp", runtime->boot_ms);
    put_count(&body, "clockDifferenceMillis", replica_clock_difference_ms(journal->replica));
    put_count(&body, "clockTimestamp", wall_ms());
    put_count(&body, "connections", (int64_t)server_peer_count(runtime->server));
    put_count(&body, "grpcConnections", (int64_t)server_guest_count(runtime->server));
    put_traffic(runtime, &body);
    put_times(runtime, &body);
    put_parts_of_apache(&body);
    put_store(journal->store, &body);
    put_hand_back(journal->store, &body);
    put_archive(runtime->publisher, &body);
    put_delays(runtime->admin->delay, &body);
    json_close_object(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

static const struct request_type requests[] = {
    {REQ_GET_BROKER_RUNTIME_INFO, "runtime info", NEEDS_ADMIN_READ, 0, handle_runtime_info},
    {0},
};

struct runtime *runtime_new(const struct admin *admin, const struct publisher *publisher,
                            struct server *server)
{
    struct runtime *runtime = NEW(struct runtime);
    runtime->admin = admin;
    runtime->publisher = publisher;
    runtime->server = server;
    runtime->boot_ms = wall_ms();
    runtime->day = runtime->boot_ms / DAY_MS;
    runtime->samples[runtime->sample_count++].at_ms = steady_ms();
    runtime->timer = timer_new(admin->journal->loop, take_sample, runtime);
    timer_every(runtime->timer, SAMPLE_MS);
    server_add_handlers(server, requests, runtime);
    return runtime;
}

void runtime_free(struct runtime *runtime)
{
    timer_free(runtime->timer);
    free(runtime);
}
