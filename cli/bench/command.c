/* gantry bench: its options, and the set-up of a run. */
#include <inttypes.h>

#include "cli/bench/grpc/load.h"
#include "cli/commands.h"
#include "common/memory.h"
#include "common/net/descriptors.h"

#define IN_FLIGHT_MAX_BYTES (INT64_C(2) << 30)
#define DEFAULT_SECONDS 10
#define DEFAULT_PULL_BATCH 32
#define AT(member) offsetof(struct bench_options, member)

static const struct option_row rows[] = {
    NAMESERVER_OPTION(struct bench_options, nameservers),
    {"topic", 't', OPTION_TEXT, AT(topic), "TOPIC", "Created if missing", "GantryBench"},
    {"queues", 'q', OPTION_INT, AT(queues), "N", "Queues of a new topic", "8", 1, 1024},
    {"connections", 'c', OPTION_INT, AT(connections), "N", "Connections", "64", 1, 50000},
    {"in-flight", 'i', OPTION_INT, AT(in_flight), "N", "Requests in flight on each", "4", 1, 65536},
    {"size", 's', OPTION_INT, AT(size), "BYTES", "Size of a body", "1024", BODY_HEAD_BYTES,
     FRAME_MAX_BYTES},
    {"batch", 'b', OPTION_INT, AT(batch), "N", "Messages a request (default: 1, or 32 for --pull)",
     NULL, 1, 65536},
    {"duration", 'd', OPTION_INT, AT(seconds), "SECONDS",
     "Time to measure (default: 10, or until --messages)", NULL, 1, 86400},
    {"warm-up", 'w', OPTION_INT, AT(warm_up_seconds), "SECONDS", "Load before measuring", "0", 0,
     3600},
    {"messages", 'm', OPTION_INT, AT(messages), "N", "Stop after this many", NULL, 1, 4000000000},
    {"rate", 'r', OPTION_INT, AT(rate), "N", "Messages a second (default: all it will take)", NULL,
     1, 100000000},
    {"consume", 0, OPTION_FLAG, AT(consume), NULL, "Consume meanwhile, and time each delivery"},
    {"pull", 0, OPTION_FLAG, AT(pull), NULL, "Send nothing; pull what the topic holds"},
    {"pop", 0, OPTION_TEXT, AT(pop), "GROUP",
     "Send nothing; pop and acknowledge each message once"},
    {"groups", 0, OPTION_INT, AT(groups), "N", "Consume meanwhile in N groups that commit", NULL, 1,
     1000},
    {"transactions", 0, OPTION_FLAG, AT(transactions), NULL,
     "Send each as a transaction, and commit it"},
    {"delay", 0, OPTION_INT, AT(delay_ms), "MS", "Send timer messages, and consume them", NULL, 1,
     20000},
    {"grpc", 0, OPTION_TEXT, AT(grpc), "HOST:PORT", "Load by gRPC, with this as an SDK's endpoint"},
    {"no-read-back", 0, OPTION_FLAG, AT(no_read_back), NULL, "Skip the check at the end"},
    {"no-store", 0, OPTION_FLAG, AT(no_store), NULL, "Load a built-in server that only answers"},
    {"watch", 0, OPTION_TEXT, AT(watch), "PID,...", "Report these processes' CPU time a message"},
    {"json", 0, OPTION_FLAG, AT(json), NULL, "Print the figures as JSON"},
    {0},
};

static bool read_watched(struct bench *bench, struct error *err)
{
    struct bytes rest = bytes_of(bench->options.watch);
    for (struct bytes part; bytes_split(&rest, ',', &part);) {
        int64_t pid;
        if (!bytes_to_int(bytes_trim(part), &pid) || pid < 1 || pid > INT32_MAX ||
            bench->watched_count == BENCH_MAX_WATCHED)
            return error_set(err, "--watch takes up to %d process ids, joined by commas",
                             BENCH_MAX_WATCHED);
        bench->watched[bench->watched_count++] = (int)pid;
    }
    return true;
}

static bool settle_kind_of_load(struct bench_options *options, struct error *err)
{
    bool shapes_sends = options->groups || bench_sends_are_parked(options);
    if ((shapes_sends || options->pop) && (options->grpc || options->no_store || options->pull))
        return error_set(err, "--pop, --groups, --transactions and --delay do not go with --grpc, "
                              "--no-store or --pull");
    if (options->pop && (shapes_sends || options->rate || options->consume))
        return error_set(err, "--pop sends nothing, so the options for sends do not apply");
    if (bench_sends_are_parked(options) &&
        (options->batch > 1 || (options->transactions && options->delay_ms)))
        return error_set(err, "choose one of --batch, --transactions and --delay");
    options->consume |= bench_counts_deliveries(options);
    options->pull |= options->pop != NULL;
    return true;
}

static bool settle_options(struct bench_options *options, struct error *err)
{
    if (!settle_kind_of_load(options, err))
        return false;
    if (options->pull && (options->rate || options->consume))
        return error_set(err, "--pull sends nothing, so --rate and --consume do not apply");
    if (options->no_store && (options->pull || options->consume))
        return error_set(err, "--no-store leaves nothing to pull or consume");
    if (options->grpc && (options->no_store || options->consume))
        return error_set(err, "--no-store and --consume are for remoting, so not for --grpc");
    if (options->batch == 0)
        options->batch = options->pull ? DEFAULT_PULL_BATCH : 1;
    if (options->seconds == 0 && options->messages == 0)
        options->seconds = DEFAULT_SECONDS;
    options->no_read_back |= options->pull || options->no_store;

    int64_t send_bytes =
        (int64_t)send_max_bytes(options->pull ? 1 : (size_t)options->batch, (size_t)options->size);
    if (send_bytes > FRAME_MAX_BYTES)
        return error_set(err, "--batch times --size must fit a frame of 16 MiB");
    if (send_bytes * options->connections * options->in_flight > IN_FLIGHT_MAX_BYTES)
        return error_set(err, "over 2 GiB would be in flight; lower --connections or --in-flight");
    return true;
}

static bool measure(struct bench *bench, struct error *err)
{
    bench->remote = remote_new(bench->options.nameservers);
    bench->loop = remote_loop(bench->remote);
    bodies_init(&bench->bodies, (size_t)bench->options.size);
    descriptors_raise_limit();
    struct answerer *answerer = bench->options.no_store ? answerer_start(bench, err) : NULL;
    bool ok = (bench->options.no_store ? answerer != NULL : targets_find(bench, err)) &&
              (!bench->options.grpc || grpc_find_targets(bench, err)) && bench_run(bench, err);
    if (ok)
        bench_report(bench);
    answerer_stop(answerer);
    targets_free(bench);
    bodies_free(&bench->bodies);
    buffer_free(&bench->unread.bits);
    remote_free(bench->remote);
    return ok;
}

static enum exit_code run(const void *options, struct arguments arguments, struct error *err)
{
    (void)arguments;
    struct bench *bench = NEW(struct bench);
    bench->options = *(const struct bench_options *)options;
    enum exit_code code = EXIT_USAGE;
    if (settle_options(&bench->options, err) && read_watched(bench, err))
        code = measure(bench, err) ? EXIT_OK : exit_code_of(err);
    free(bench);
    return code;
}

const struct command bench_command = {
    .name = "bench",
    .summary = "Measure a cluster's throughput and latency",
    .details =
        "Sends what a Java producer would, with a key, a tag and a random body, to Gantry or\n"
        "to Apache RocketMQ. Only SEND_OK counts, and every such message is read back at the\n"
        "end. With --rate, latency runs from the moment a send was due. The messages stay\n"
        "on disk until retention deletes them: at full speed, gigabytes in a run.\n"
        "With --groups or --delay, a message counts once every group has it. A transaction\n"
        "counts when its commit is answered. --pop ends early if the topic runs out.\n"
        "With --grpc, --pull receives and acknowledges each message once, in the "
        "group\n" BENCH_GRPC_GROUP ", and ends early if the topic runs out.\n",
    .examples = "gantry bench -d 5\n"
                "gantry bench --rate 10000 --consume\n"
                "gantry bench --pull -c 8 -i 1\n"
                "gantry bench --grpc 127.0.0.1:8081\n",
    .options = rows,
    .options_size = sizeof(struct bench_options),
    .run = run,
};
