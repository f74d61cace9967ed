#include "cli/setup/texts.h"

#define SETTINGS_FOLDER "/etc/gantry"
#define ETCD_FOLDER "/etc/etcd"
#define DATA_FOLDER "/var/lib/gantry"

static void add_nameservers(const struct cluster_plan *plan, const char *before,
                            const char *between, const char *port, struct buffer *out)
{
    const char *separator = "";
    for (size_t i = 0; i < plan->machine_count; i++) {
        if (!plan->machines[i].has_nameserver)
            continue;
        buffer_printf(out, "%s%s%s:%s", separator, before, plan->machines[i].in_url, port);
        separator = between;
    }
}

/* A machine's own name often resolves to loopback there, so only an address is bound. */
static void add_shared_settings(const struct cluster_plan *plan,
                                const struct planned_machine *machine, struct buffer *out)
{
    if (machine->is_ip)
        buffer_printf(out, "bindAddress=%s\n", machine->name);
    buffer_printf(out,
                  "\n"
                  "# Every caller needs an account.\n"
                  "aclEnable=true\n"
                  "aclFile=" SETTINGS_FOLDER "/plain_acl.yml\n"
                  "accessKey=cluster\n"
                  "\n"
                  "# enforcing refuses clients without TLS, and permissive serves them.\n"
                  "tls.server.mode=%s\n"
                  "tls.server.certPath=" SETTINGS_FOLDER "/member.pem\n"
                  "tls.server.keyPath=" SETTINGS_FOLDER "/member.key\n"
                  "tls.server.trustCertPath=" SETTINGS_FOLDER "/ca.pem\n"
                  "tls.enable=true\n"
                  "tls.http.enable=true\n",
                  plan->plain_clients ? "permissive" : "enforcing");
}

static const char *role_settings(const struct cluster_plan *plan,
                                 const struct planned_machine *machine)
{
    if (plan->elects)
        return "# The group elects its master. SEND_OK means synced on every node in sync, and on "
               "at least two.\n"
               "enableControllerMode=true\n"
               "minInSyncReplicas=2\n";
    if (plan->node_count == 1)
        return "# SEND_OK means synced to this machine's disk, and to a slave once there is one.\n"
               "brokerRole=MASTER\n";
    if (machine == plan->machines)
        return "# SEND_OK means synced on both machines, so there is none while the slave is "
               "down.\n"
               "brokerId=0\n"
               "brokerRole=SYNC_MASTER\n";
    return "brokerId=1\n"
           "brokerRole=SLAVE\n";
}

void node_settings_text(const struct cluster_plan *plan, const struct planned_machine *machine,
                        struct buffer *out)
{
    buffer_printf(out,
                  "# The node on %s. `gantry settings` lists every key.\n"
                  "brokerName=broker-a\n"
                  "%s"
                  "flushDiskType=SYNC_FLUSH\n"
                  "storePathRootDir=" DATA_FOLDER "/store\n"
                  "# Hours that messages are kept.\n"
                  "fileReservedTime=72\n"
                  "\n"
                  "namesrvAddr=",
                  machine->name, role_settings(plan, machine));
    add_nameservers(plan, "", ";", "9876", out);
    buffer_printf(out, "\nbrokerIP1=%s\nbrokerIP2=%s\n", machine->name, machine->name);
    add_shared_settings(plan, machine, out);
}

void nameserver_settings_text(const struct cluster_plan *plan,
                              const struct planned_machine *machine, struct buffer *out)
{
    buffer_printf(out,
                  "# The nameserver on %s. `gantry settings` lists every key.\n"
                  "kvConfigPath=" DATA_FOLDER "/nameserver/kvConfig.json\n",
                  machine->name);
    if (plan->elects && !plan->has_etcd)
        buffer_printf(out, "enableControllerInNamesrv=true\n"
                           "controllerStorePath=" DATA_FOLDER "/controller\n");
    add_shared_settings(plan, machine, out);
    if (!plan->has_etcd)
        return;
    buffer_printf(out, "\netcdEndpoints=");
    add_nameservers(plan, "https://", ",", "2379", out);
    buffer_printf(out, "\n"
                       "tls.etcd.certPath=" SETTINGS_FOLDER "/etcd-client.pem\n"
                       "tls.etcd.keyPath=" SETTINGS_FOLDER "/etcd-client.key\n"
                       "tls.etcd.trustCertPath=" SETTINGS_FOLDER "/etcd-ca.pem\n");
}

static void add_etcd_tls(const char *prefix, struct buffer *out)
{
    buffer_printf(out, "%s_CLIENT_CERT_AUTH=true\n", prefix);
    buffer_printf(out, "%s_TRUSTED_CA_FILE=" ETCD_FOLDER "/etcd-ca.pem\n", prefix);
    buffer_printf(out, "%s_CERT_FILE=" ETCD_FOLDER "/etcd.pem\n", prefix);
    buffer_printf(out, "%s_KEY_FILE=" ETCD_FOLDER "/etcd.key\n", prefix);
}

void etcd_settings_text(const struct cluster_plan *plan, const struct planned_machine *machine,
                        struct buffer *out)
{
    const char *bound = machine->is_ip ? machine->in_url : "0.0.0.0";
    buffer_printf(out,
                  "# /etc/default/etcd on %s.\n"
                  "ETCD_NAME=%s\n"
                  "ETCD_DATA_DIR=/var/lib/etcd/gantry\n"
                  "ETCD_LISTEN_CLIENT_URLS=https://%s:2379\n"
                  "ETCD_LISTEN_PEER_URLS=https://%s:2380\n"
                  "ETCD_ADVERTISE_CLIENT_URLS=https://%s:2379\n"
                  "ETCD_INITIAL_ADVERTISE_PEER_URLS=https://%s:2380\n"
                  "ETCD_INITIAL_CLUSTER=",
                  machine->name, machine->name, bound, bound, machine->in_url, machine->in_url);
    for (size_t i = 0; i < plan->machine_count; i++)
        buffer_printf(out, "%s%s=https://%s:2380", i ? "," : "", plan->machines[i].name,
                      plan->machines[i].in_url);
    buffer_printf(out,
                  "\n"
                  "# Short timers, so that losing etcd's leader together with the master adds "
                  "little to a failover.\n"
                  "ETCD_HEARTBEAT_INTERVAL=30\n"
                  "ETCD_ELECTION_TIMEOUT=300\n"
                  "ETCD_PRE_VOTE=true\n"
                  "ETCD_AUTO_COMPACTION_RETENTION=1\n"
                  "# Clients and members must show a certificate from etcd's own authority.\n");
    add_etcd_tls("ETCD", out);
    add_etcd_tls("ETCD_PEER", out);
}

/* The secrets are quoted, as YAML tools would read some of them as numbers. */
void accounts_text(const struct cluster_plan *plan, const struct planned_machine *machine,
                   struct buffer *out)
{
    (void)machine;
    buffer_printf(out,
                  "# Keep this file the same on every machine. A change needs no restart.\n"
                  "accounts:\n"
                  "  # The servers call each other as this one.\n"
                  "  - accessKey: cluster\n"
                  "    secretKey: \"%s\"\n"
                  "    admin: true\n"
                  "  - accessKey: operator\n"
                  "    secretKey: \"%s\"\n"
                  "    admin: true\n"
                  "  - accessKey: application\n"
                  "    secretKey: \"%s\"\n"
                  "    defaultTopicPerm: PUB|SUB\n"
                  "    defaultGroupPerm: SUB\n"
                  "  # For metrics and health checks. It can read no message.\n"
                  "  - accessKey: monitor\n"
                  "    secretKey: \"%s\"\n",
                  plan->secrets[ACCOUNT_CLUSTER], plan->secrets[ACCOUNT_OPERATOR],
                  plan->secrets[ACCOUNT_APPLICATION], plan->secrets[ACCOUNT_MONITOR]);
}

static void add_variables(const struct cluster_plan *plan, const char *account, const char *secret,
                          struct buffer *out)
{
    buffer_printf(out, "export NAMESRV_ADDR='");
    add_nameservers(plan, "", ";", "9876", out);
    buffer_printf(out, "'\nexport GANTRY_ACCESS_KEY=%s\nexport GANTRY_SECRET_KEY=%s\n", account,
                  secret);
}

void admin_variables_text(const struct cluster_plan *plan, const struct planned_machine *machine,
                          struct buffer *out)
{
    (void)machine;
    buffer_printf(out, "# For gantry commands on this machine: . " SETTINGS_FOLDER "/admin.env\n");
    add_variables(plan, "operator", plan->secrets[ACCOUNT_OPERATOR], out);
    buffer_printf(out, "export GANTRY_TLS_CA=" SETTINGS_FOLDER "/ca.pem\n"
                       "export GANTRY_TLS_CERT=" SETTINGS_FOLDER "/member.pem\n"
                       "export GANTRY_TLS_KEY=" SETTINGS_FOLDER "/member.key\n");
}

void application_variables_text(const struct cluster_plan *plan,
                                const struct planned_machine *machine, struct buffer *out)
{
    (void)machine;
    buffer_printf(out, "# What a client needs. For gantry commands, in the folder of ca.pem: "
                       ". ./application.env\n");
    add_variables(plan, "application", plan->secrets[ACCOUNT_APPLICATION], out);
    buffer_printf(out, "export GANTRY_TLS_CA=\"$PWD/ca.pem\"\n");
}
