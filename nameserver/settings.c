#include "nameserver/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/net/address_list.h"
#include "nameserver/records/gateway.h"

static bool check_hosts(const char *hosts, struct error *err)
{
    struct bytes rest = bytes_of(hosts), item;
    while (bytes_split(&rest, ',', &item)) {
        item = bytes_trim(item);
        bool bracketed = item.size && item.data[0] == '[' && item.data[item.size - 1] == ']';
        const char *marks = bracketed ? ".:[]" : ".-_";
        for (size_t i = 0; i < item.size; i++)
            if (!isalnum(item.data[i]) && !strchr(marks, item.data[i]))
                return error_set(err,
                                 "'%.*s' is no host name; give names without scheme or port, "
                                 "separated by commas",
                                 BYTES_ARG(item));
    }
    return true;
}

#define AT(member) offsetof(struct nameserver_settings, member)

static const struct setting rows[] = {
    {"bindAddress", SETTING_TEXT, AT(bind_address), "0.0.0.0", "The address to listen on."},
    {"listenPort", SETTING_INT, AT(listen_port), "9876", "The port for clients and brokers.",
     .min = 1, .max = 65535},
    {"insideNetworks", SETTING_TEXT, AT(inside_networks), "",
     "Addresses or networks whose clients are told each node's insideHost and listenPort.",
     .check = address_list_check},
    {"accountsClusterName", SETTING_TEXT, AT(accounts_cluster), "",
     "The cluster whose managed accounts hold on this nameserver. Empty means the first that "
     "came."},
    {"kvConfigPath", SETTING_TEXT, AT(kv_path), "",
     "The file of key-value settings. Empty means ~/namesrv/kvConfig.json."},
    {"scanNotActiveBrokerInterval", SETTING_INT, AT(scan_interval_ms), "5000",
     "Milliseconds between looks for silent brokers.", .min = 10, .max = 3600000},
    {"orderMessageEnable", SETTING_BOOL, AT(order_in_routes), "false",
     "Whether routes carry a topic's ORDER_TOPIC_CONFIG value.", .flags = SETTING_LIVE},
    {"returnOrderTopicConfigToBroker", SETTING_BOOL, AT(order_to_brokers), "true",
     "Whether a registration is answered with the ORDER_TOPIC_CONFIG values.",
     .flags = SETTING_LIVE},
    {"enableAllTopicList", SETTING_BOOL, AT(list_all_topics), "true",
     "Whether clients may list all topics."},
    {"enableTopicList", SETTING_BOOL, AT(list_cluster_topics), "true",
     "Whether clients may list a cluster's topics."},
    {"grpcServerPort", SETTING_INT, AT(grpc_port), "0",
     "The port that gRPC clients are pointed at. 0 for 8081 or else any free one, -1 for none.", -1,
     65535},
    {"httpListenPort", SETTING_INT, AT(http_port), "0",
     "The port of the console, /metrics and /health. 0 for 8876 or else any free one, -1 for none.",
     .min = -1, .max = 65535},
    {"httpBindAddress", SETTING_TEXT, AT(http_bind_address), "127.0.0.1",
     "The address of that port."},
    {"consoleHosts", SETTING_TEXT, AT(console_hosts), "",
     "The host names by which other machines may open the console, separated by commas.",
     .check = check_hosts},
    {"enableControllerInNamesrv", SETTING_BOOL, AT(embedded_store), "false",
     "Keeps the records of automatic failover in this nameserver's files. For one nameserver "
     "only."},
    {"controllerStorePath", SETTING_TEXT, AT(embedded_store_path), "",
     "The folder for those files. Empty means ~/namesrv/controller."},
    {"etcdEndpoints", SETTING_TEXT, AT(etcd_endpoints), "",
     "Keeps the records in etcd instead: its members' client URLs, separated by , or ;.",
     .check = gateway_check_endpoints},
    {"etcdKeyPrefix", SETTING_TEXT, AT(etcd_key_prefix), "/gantry/",
     "Starts every key in etcd, so that several clusters can share one."},
    {"etcdUser", SETTING_TEXT, AT(etcd_user), "",
     "The user to log in as, if etcd has authentication on."},
    {"etcdPassword", SETTING_TEXT, AT(etcd_password), "", "That user's password.",
     .flags = SETTING_SECRET},
    {"controllerType", SETTING_TEXT, AT(controller_type), "DLedger",
     "Apache's. It says which of the next two keys lists the controllers."},
    {"controllerDLegerPeers", SETTING_TEXT, AT(dledger_peers), "",
     "Apache's. Several peers stop start-up, unless etcdEndpoints takes their place."},
    {"jRaftInitConf", SETTING_TEXT, AT(jraft_peers), "localhost:9880,localhost:9881,localhost:9882",
     "The same, with controllerType=jRaft."},
    {0},
};

void nameserver_settings_bind(struct settings *table, struct nameserver_settings *settings)
{
    settings_bind(table, rows, settings);
    settings_bind(table, access_setting_rows, &settings->access);
    settings_bind(table, nameserver_access_setting_rows, &settings->access);
    server_settings_bind(table, &settings->server);
    settings_bind(table, tls_etcd_setting_rows, &settings->server.tls);
}

static size_t count_items(const char *list, char separator)
{
    size_t count = 0;
    for (struct bytes rest = bytes_of(list), item; bytes_split(&rest, separator, &item);)
        count += bytes_trim(item).size > 0;
    return count;
}

static bool check_record_store(const struct nameserver_settings *settings, struct error *err)
{
    if (!*settings->etcd_user != !*settings->etcd_password)
        return error_set(err, "set both etcdUser and etcdPassword, or neither");
    bool jraft = strcasecmp(settings->controller_type, "jRaft") == 0;
    size_t peers =
        jraft ? count_items(settings->jraft_peers, ',') : count_items(settings->dledger_peers, ';');
    if (!settings->embedded_store || *settings->etcd_endpoints || peers < 2)
        return true;
    const char *key = jraft ? "jRaftInitConf" : "controllerDLegerPeers";
    return error_set(err,
                     "%s names %zu controllers, but here enableControllerInNamesrv gives each "
                     "nameserver a record store of its own, so failover would depend on one of "
                     "them. In place of both lines, give every nameserver the same etcd cluster: "
                     "etcdEndpoints=https://HOST1:2379,https://HOST2:2379,https://HOST3:2379. Or "
                     "run one nameserver, with enableControllerInNamesrv=true and no other "
                     "controller lines",
                     key, peers);
}

bool nameserver_settings_complete(struct nameserver_settings *settings, struct settings *table,
                                  struct error *err)
{
    struct tls_settings *tls = &settings->server.tls;
    if (!check_record_store(settings, err) || !tls_settings_complete(tls, table, err))
        return false;
    tls->dials_etcd = strcasestr(settings->etcd_endpoints, "https://") != NULL;
    bool has_etcd_files = settings_given(table, "tls.etcd.certPath") ||
                          settings_given(table, "tls.etcd.trustCertPath");
    return tls->dials_etcd || !has_etcd_files ||
           error_set(err,
                     "tls.etcd.* is set, but no address in etcdEndpoints starts with https://");
}

char *nameserver_path(const char *given, const char *name)
{
    if (*given)
        return text_duplicate(given);
    const char *home = getenv("HOME");
    if (!home || !*home) {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : ".";
    }
    return text_format("%s/namesrv/%s", home, name);
}
