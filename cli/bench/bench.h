/* cli/bench/bench.h: what the parts of `gantry bench` share. All runs on one loop. */
#pragma once

#include "admin/client/remote.h"
#include "cli/bench/histogram.h"
#include "cli/bench/sent_messages.h"

#define BENCH_GROUP "gantry_bench"
/* Of its own, as a receive moves its group's offsets. */
#define BENCH_GRPC_GROUP "gantry_bench_grpc"
#define BENCH_MAX_WATCHED 16

struct bench_options {
    const char *nameservers;
    const char *topic;
    const char *watch;
    const char *grpc;
    const char *pop; /* The consumer group. */
    int64_t queues;
    int64_t connections;
    int64_t in_flight;
    int64_t size;
    int64_t batch;
    int64_t seconds;
    int64_t warm_up_seconds;
    int64_t messages;
    int64_t rate;
    int64_t delay_ms;
    int64_t groups;
    bool transactions;
    bool pull;
    bool consume;
    bool no_read_back;
    bool no_store;
    bool json;
};

struct bench_queue {
    struct target *target;
    int id;
    uint64_t min_offset;
    struct sent_messages sent_messages; /* Starts at the queue's end before the run. */
};

/* A master that holds the topic. */
struct target {
    char *address;
    char *broker_name;
    char *grpc_address;
    uint64_t backlog; /* What BENCH_GRPC_GROUP has yet to acknowledge. */
    struct bench_queue *queues;
    size_t queue_count;
};

/* Read at both ends of the measured time. */
struct reading {
    int64_t ns;
    uint64_t messages;
    uint64_t bytes;
    int64_t own_cpu_ns;
    int64_t watched_cpu_ns;
};

struct bench {
    struct bench_options options;
    struct remote *remote;
    struct loop *loop;
    struct target *targets;
    size_t target_count;
    struct bodies bodies;
    int watched[BENCH_MAX_WATCHED];
    size_t watched_count;

    bool stopping; /* No new request starts. */
    bool failed;
    struct error error;

    /* Since the start: messages answered SEND_OK, or pulled, and the bytes of their bodies. */
    uint64_t messages;
    uint64_t bytes;
    uint64_t refused;
    struct error first_refusal;
    uint64_t consumed;
    uint64_t read_back;
    struct number_set unread; /* Acknowledged by gRPC or parked, so at no known offset. */

    struct reading start; /* Its time is INT64_MAX during the warm-up. */
    struct reading end;
    struct histogram latency;
    struct histogram delivery;
};

/* Such sends are acknowledged at another place than the one where they end up. */
static inline bool bench_sends_are_parked(const struct bench_options *options)
{
    return options->transactions || options->delay_ms > 0;
}

/* Then a message counts once every group has it, so a broker cannot gain by putting that off. */
static inline bool bench_counts_deliveries(const struct bench_options *options)
{
    return options->groups > 0 || options->delay_ms > 0;
}

static inline uint64_t bench_group_count(const struct bench_options *options)
{
    return (uint64_t)MAX_OF(options->groups, 1);
}

/* Keeps the first error, and ends the run. */
void bench_fail(struct bench *bench, const struct error *err);
bool bench_run(struct bench *bench, struct error *err);
void bench_report(const struct bench *bench);

/* Creates the topic on every master if it is missing. */
bool targets_find(struct bench *bench, struct error *err);
struct target *targets_add(struct bench *bench, const char *address, const char *broker_name,
                           size_t queue_count);
void targets_free(struct bench *bench);

struct senders;
struct senders *senders_start(struct bench *bench);
/* Whether every send is answered, and no more will start. */
bool senders_done(const struct senders *senders);
void senders_free(struct senders *senders);

enum read_mode {
    READ_IN_CIRCLES, /* Pulls what the topic holds, over and over, as the load. */
    READ_AS_SENT,    /* Long-polls every queue, and times each delivery. */
    READ_BACK,       /* Compares every acknowledged message with what was sent. */
};
struct readers;
struct readers *readers_start(struct bench *bench, enum read_mode mode);
bool readers_done(const struct readers *readers);
void readers_free(struct readers *readers);

struct poppers;
struct poppers *poppers_start(struct bench *bench);
bool poppers_done(const struct poppers *poppers);
void poppers_free(struct poppers *poppers);

/* A server on a thread of its own that answers each send and stores nothing. */
struct answerer;
struct answerer *answerer_start(struct bench *bench, struct error *err);
void answerer_stop(struct answerer *answerer);
