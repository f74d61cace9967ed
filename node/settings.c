#include "node/settings.h"

#include <unistd.h>

#include "common/memory.h"
#include "common/net/address.h"

#define AT(member) offsetof(struct node_settings, member)

static const char *const log_levels[] = {"debug", "info", "warn", "error", NULL};
static const char *const drain_stages[] = {"off", "unrouted", "closed", NULL};

static bool check_nameservers(const char *text, struct error *err)
{
    bool ok = true;
    struct bytes part;
    for (struct bytes rest = bytes_of(text); ok && bytes_split(&rest, ';', &part);) {
        char *address = bytes_duplicate(bytes_trim(part));
        char name[ADDRESS_MAX_BYTES];
        uint16_t port;
        ok = !*address || address_split(address, name, &port, err);
        free(address);
    }
    return ok || error_hint(err, "write host:port, and separate several with \";\"");
}

/* These names become topics, and go into routes that some clients parse by hand. */
static bool check_plain_name(const char *text, struct error *err)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\"\\/,@", *at))
            return error_set(err, "a name may not hold spaces or any of \"\\/,@");
    return strlen(text) <= 110 || error_set(err, "a name may have up to 110 bytes");
}

static bool check_group_address(const char *text, struct error *err)
{
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    return !*text || (address_split(text, name, &port, err) && check_plain_name(text, err));
}

const struct setting node_setting_rows[] = {
    {"brokerClusterName", SETTING_TEXT, AT(cluster_name), "DefaultCluster",
     "The cluster that this node belongs to.", .check = check_plain_name},
    {"brokerName", SETTING_TEXT, AT(broker_name), "",
     "The name that a master and its slaves share. Empty for the host's name.",
     .check = check_plain_name},
    {"namesrvAddr", SETTING_TEXT, AT(nameservers), "",
     "The nameservers, as host:port separated by \";\". Empty for $NAMESRV_ADDR.",
     .check = check_nameservers},
    {"brokerIP1", SETTING_TEXT, AT(advertised_host), "",
     "The address or host name that clients are told. Empty for this machine's address."},
    {"brokerIP2", SETTING_TEXT, AT(advertised_ha_host), "",
     "The address or host name that slaves are told. Empty for brokerIP1."},
    {"insideHost", SETTING_TEXT, AT(inside_host), "",
     "The one that nodes, nameservers, commands and clients in insideNetworks use. Empty for "
     "brokerIP2."},
    {"bindAddress", SETTING_TEXT, AT(bind_name), "0.0.0.0", "The address to listen on."},
    {"listenPort", SETTING_INT, AT(port), "10911",
     "The port for clients. The node listens on the port two below it too.", 3, 65533},
    {"haListenPort", SETTING_INT, AT(ha_port), "0", "The port for slaves. 0 for listenPort + 1.", 0,
     65535},
    {"grpcServerPort", SETTING_INT, AT(grpc_port), "0",
     "The port for gRPC clients. 0 for listenPort - 1 or else any free one, -1 for none.", -1,
     65535},
    {"outsidePort", SETTING_INT, AT(outside_port), "0",
     "The port of brokerIP1 that leads to listenPort. 0 for listenPort.", 0, 65535},
    {"outsideGrpcPort", SETTING_INT, AT(outside_grpc_port), "0",
     "The same for gRPC. 0 for as far from outsidePort as gRPC's is from listenPort.", 0, 65535},
    {"httpListenPort", SETTING_INT, AT(http_port), "0",
     "The HTTP port, on bindAddress. 0 for listenPort + 2 on loopback only, -1 for none.", -1,
     65535},
    {"anonymousProbes", SETTING_BOOL, AT(anonymous_probes), "false",
     "Whether anyone may ask /health/live and /health/ready, as a kubelet must."},
    {"groupAddress", SETTING_TEXT, AT(group_address), "",
     "The host:port of a balancer that follows the master. Clients are sent there.",
     .check = check_group_address},
    {"registerNameServerPeriod", SETTING_INT, AT(register_period_ms), "30000",
     "Milliseconds between full registrations.", 100, 60000},
    {"brokerLogDir", SETTING_TEXT, AT(log_folder), "",
     "A folder for broker.log, rotated at 64 MiB with ten kept. Empty for stderr."},
    {"logLevel", SETTING_CHOICE, AT(log_level), "info", "The least level that is logged.",
     .choices = log_levels},

    {"brokerPermission", SETTING_INT, AT(permission), "6",
     "What clients may do here: 4 read, 2 write, 6 both.", 0, 7, .flags = SETTING_LIVE},
    {"brokerDrain", SETTING_CHOICE, AT(drain), "off",
     "Set by 'gantry broker drain': producers' routes leave the group out, and once it is closed "
     "it refuses their sends.",
     .choices = drain_stages, .flags = SETTING_LIVE},
    {"autoCreateTopicEnable", SETTING_BOOL, AT(auto_create_topics), "true",
     "Whether a send to an unknown topic creates it."},
    {"validateSystemTopicWhenUpdateTopic", SETTING_BOOL, AT(guards_built_in_topics), "true",
     "Whether changes to built-in topics, such as TBW102, are refused.", .flags = SETTING_LIVE},
    {"autoCreateSubscriptionGroup", SETTING_BOOL, AT(auto_create_groups), "true",
     "Whether a consumer of an unknown group creates it.", .flags = SETTING_LIVE},
    {"defaultTopicQueueNums", SETTING_INT, AT(default_queues), "8",
     "The most queues that an automatically created topic gets.", 1, 65536},
    {"clusterTopicEnable", SETTING_BOOL, AT(cluster_topic_enabled), "true",
     "Whether the topic named after the cluster is open to clients."},
    {"brokerTopicEnable", SETTING_BOOL, AT(broker_topic_enabled), "true",
     "Whether the topic named after brokerName is open to clients."},
    {"traceTopicEnable", SETTING_BOOL, AT(trace_topic_enabled), "false",
     "Whether this group holds the topic for clients' traces."},
    {"msgTraceTopicName", SETTING_TEXT, AT(trace_topic), "RMQ_SYS_TRACE_TOPIC",
     "That topic's name.", .check = check_plain_name},
    {"traceOn", SETTING_BOOL, AT(trace_on), "true", "Whether clients are told to send traces.",
     .flags = SETTING_LIVE},
    {"regionId", SETTING_TEXT, AT(region), "DefaultRegion", "The region that traces name."},

    {"longPollingEnable", SETTING_BOOL, AT(long_polling), "true",
     "Whether an empty pull waits as long as the client asks, up to a minute.",
     .flags = SETTING_LIVE},
    {"shortPollingTimeMills", SETTING_INT, AT(short_polling_ms), "1000",
     "How long it waits otherwise, in milliseconds.", 0, 60000, .flags = SETTING_LIVE},
    {"maxTransferCountOnMessageInMemory", SETTING_INT, AT(pull_max_messages), "32",
     "The most messages in one pull's answer; no more than 1,024 are sent.", 1, INT32_MAX,
     .flags = SETTING_LIVE},
    {"maxTransferBytesOnMessageInMemory", SETTING_INT, AT(pull_max_bytes), "262144",
     "The most bytes in it, unless one message is larger; no more than 8 MiB are sent.", 1,
     INT32_MAX, .flags = SETTING_LIVE},
    {"slaveReadEnable", SETTING_BOOL, AT(slave_reads), "false",
     "Whether a master steers consumers that are far behind to a slave.", .flags = SETTING_LIVE},
    {"enablePropertyFilter", SETTING_BOOL, AT(sql_filters), "true",
     "Whether consumers may filter by SQL92 expressions."},
    {"notifyConsumerIdsChangedEnable", SETTING_BOOL, AT(notify_consumers), "true",
     "Whether consumers are told at once when their group changes.", .flags = SETTING_LIVE},
    {"channelExpiredTimeout", SETTING_INT, AT(client_silence_ms), "120000",
     "Milliseconds without a heartbeat before a client leaves its groups.", 100, INT32_MAX,
     .flags = SETTING_LIVE},
    {"queueLockTimeout", SETTING_INT, AT(lock_lease_ms), "60000",
     "Milliseconds that a queue lock lasts without renewal. Clients trust one for 30,000.", 100,
     INT32_MAX},
    {"defaultMessageRequestMode", SETTING_CHOICE, AT(default_request_mode), "PULL",
     "How consumers that ask for an assignment consume, unless set for their topic.",
     .choices = request_mode_names, .flags = SETTING_LIVE},
    {"defaultPopShareQueueNum", SETTING_INT, AT(default_pop_share), "-1",
     "How many other consumers' queues a POP consumer shares. -1 for all.", -1, INT32_MAX,
     .flags = SETTING_LIVE},

    {"maxConsumerOffsets", SETTING_INT, AT(max_offsets), "2000000",
     "The most consumer offsets kept, one for each queue that each group reads.", 1, INT32_MAX,
     .flags = SETTING_LIVE},
    {"dedupMaxMessages", SETTING_INT, AT(max_remembered_sends), "131072",
     "The most messages remembered for topics with dedup.window.ms; the oldest go first.", 1,
     1 << 22},
    {"rejectTransactionMessage", SETTING_BOOL, AT(reject_transactions), "false",
     "Whether transactional sends are refused.", .flags = SETTING_LIVE},
    {"transactionTimeOut", SETTING_INT, AT(transaction_timeout_ms), "6000",
     "Milliseconds before a producer is first asked about an undecided transaction.", 0, INT32_MAX,
     .flags = SETTING_LIVE},
    {"transactionCheckInterval", SETTING_INT, AT(transaction_check_ms), "30000",
     "Milliseconds between those questions.", 1, INT32_MAX, .flags = SETTING_LIVE},
    {"transactionCheckMax", SETTING_INT, AT(transaction_max_checks), "15",
     "How often it is asked before the message moves to TRANS_CHECK_MAX_TIME_TOPIC.", 0, INT32_MAX,
     .flags = SETTING_LIVE},
    {NULL},
};

static void default_to(char **value, const char *fallback)
{
    if (**value || !fallback)
        return;
    free(*value);
    *value = text_duplicate(fallback);
}

static void default_to_this_machine(struct node_settings *settings)
{
    char name[ADDRESS_MAX_BYTES] = "";
    if (gethostname(name, sizeof name - 1) != 0 || !*name)
        strcpy(name, "DEFAULT_BROKER");
    default_to(&settings->broker_name, name);

    /* A node bound to one address can be reached at no other. */
    if (strcmp(settings->bind_name, "0.0.0.0") != 0 && strcmp(settings->bind_name, "::") != 0)
        default_to(&settings->advertised_host, settings->bind_name);
    if (!*settings->advertised_host) {
        struct host host = host_of_this_machine();
        host_format(&host, name);
        *strrchr(name, ':') = '\0';
        default_to(&settings->advertised_host, name);
    }
}

bool node_settings_complete(struct node_settings *settings, struct error *err)
{
    default_to_this_machine(settings);
    default_to(&settings->advertised_ha_host, settings->advertised_host);
    default_to(&settings->inside_host, settings->advertised_ha_host);
    if (settings->outside_port == 0)
        settings->outside_port = settings->port;
    default_to(&settings->nameservers, getenv("NAMESRV_ADDR"));
    if (!check_nameservers(settings->nameservers, err))
        return error_context(err, "NAMESRV_ADDR");
    if (settings->ha_port == 0)
        settings->ha_port = settings->port + 1;
    if (settings->ha_port == settings->port || settings->ha_port == settings->port - 2)
        return error_set(err, "haListenPort %d is taken: clients use listenPort and listenPort - 2",
                         (int)settings->ha_port);
    return true;
}
