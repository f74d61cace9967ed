/* Troubles that a node's settings show by themselves. */
#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "node/broker/state/topics.h"

/* How far below the first limit a disk counts as nearly full. */
#define DISK_WARNING_PERCENT 5
#define DISK_NEARLY_FULL_PERCENT 90

static bool is_wildcard(const char *name)
{
    return strcmp(name, "0.0.0.0") == 0 || strcmp(name, "::") == 0;
}

/* For a host, with or without its port. */
static bool is_loopback(struct bytes name)
{
    return bytes_start_with(name, BYTES("127.")) || bytes_start_with(name, BYTES("localhost")) ||
           bytes_start_with(name, BYTES("[::1]")) || bytes_equal(name, BYTES("::1"));
}

static bool has_distant_nameserver(const struct node_settings *node)
{
    for (struct bytes rest = bytes_of(node->nameservers), one; bytes_split(&rest, ';', &one);)
        if (bytes_trim(one).size && !is_loopback(bytes_trim(one)))
            return true;
    return false;
}

/* Returns whether the address will do. */
static bool check_advertised(struct findings *findings, const char *subject,
                             const struct node_settings *node, bool for_slaves, bool loopback)
{
    enum trouble trouble = for_slaves ? TROUBLE_HA_PORT : TROUBLE_ADDRESS;
    const char *key = for_slaves ? "brokerIP2" : "brokerIP1";
    const char *host = for_slaves ? node->advertised_ha_host : node->advertised_host;
    const char *callers = for_slaves ? "slaves" : "clients";
    loopback |= is_loopback(bytes_of(host));
    if (!loopback && !is_wildcard(host) && is_loopback(bytes_of(node->bind_name))) {
        note_cause(findings, trouble, subject,
                   "%s are sent to %s, but the node listens only on bindAddress=%s", callers, host,
                   node->bind_name);
        note_cure(findings, "set bindAddress to %s or 0.0.0.0", host);
        return false;
    }
    if (!is_wildcard(host) &&
        !(loopback && (is_wildcard(node->bind_name) || has_distant_nameserver(node))))
        return true;
    note_cause(findings, trouble, subject,
               "%s are sent to %s=%s, which leads each of them to its own machine", callers, key,
               host);
    note_cure(findings,
              "set %s to an address that they can reach; for use on this machine alone, keep "
              "bindAddress and namesrvAddr on loopback too",
              key);
    return false;
}

void check_settings(struct findings *findings, const char *subject,
                    const struct node_config *config)
{
    const struct node_settings *node = &config->node;
    if (check_advertised(findings, subject, node, false, host_is_loopback(&config->store_host)))
        check_advertised(findings, subject, node, true, false);
    if (!*node->nameservers) {
        note_cause(findings, TROUBLE_NO_ROUTE, subject,
                   "the node registers with no nameserver, so clients get \"No route info\"");
        note_cure(findings, "set namesrvAddr to every nameserver, joined by ';'");
    }
    if (!(node->permission & PERM_WRITE)) {
        note_cause(findings, TROUBLE_NO_ROUTE, subject,
                   "brokerPermission=%" PRId64 " forbids writing, so producers get \"No route "
                   "info\" for topics that only this group has",
                   node->permission);
        note_cure(findings, "unless the group is being drained, set brokerPermission=6");
    }
    if (config->store.flush_mode == ASYNC_FLUSH) {
        note_cause(
            findings, TROUBLE_NO_SYNC, subject,
            "flushDiskType=ASYNC_FLUSH acknowledges messages before they are on the disk, so "
            "a power cut can lose them");
        note_cure(findings, "set flushDiskType=SYNC_FLUSH");
    }
}

bool check_agreement(struct findings *findings, const char *subject,
                     const struct node_config *config, const char *other_name,
                     const struct node_config *other)
{
    const char *key = NULL;
    if (strcmp(config->node.cluster_name, other->node.cluster_name) != 0)
        key = "brokerClusterName";
    else if (config->store.segment_bytes != other->store.segment_bytes)
        key = "mappedFileSizeCommitLog";
    else if (config->ha.controller_mode != other->ha.controller_mode)
        key = "enableControllerMode";
    if (!key)
        return true;
    note_cause(findings, TROUBLE_MISMATCH, subject,
               "its %s is not that of %s, so neither can copy from the other", key, other_name);
    note_cure(findings, "give every node of %s the same %s", config->node.broker_name, key);
    return false;
}

void note_one_copy(struct findings *findings, const char *subject, bool controller_mode)
{
    note_cause(
        findings, TROUBLE_ONE_COPY, subject,
        "SEND_OK needs only the master's copy, so losing its disk or replacing it by a slave "
        "can lose acknowledged messages");
    note_cure(findings, controller_mode ? "run three nodes with minInSyncReplicas=2"
                                        : "run a slave, with brokerRole=SYNC_MASTER and "
                                          "inSyncReplicas of 2 or more on the master");
}

void check_disk_use(struct findings *findings, const char *subject,
                    const struct store_settings *settings, int64_t used_percent)
{
    bool deletes = settings->clean_forcibly &&
                   settings->disk_clean_forcibly_percent < settings->disk_full_percent;
    int64_t limit = deletes ? settings->disk_clean_forcibly_percent : settings->disk_full_percent;
    if (used_percent < MIN_OF(limit - DISK_WARNING_PERCENT, DISK_NEARLY_FULL_PERCENT))
        return;
    note_cause(
        findings, TROUBLE_DISK, subject,
        "the commitlog's disk is %" PRId64 "%% full, and at %" PRId64 "%% %s", used_percent, limit,
        deletes ? "messages are deleted before their time, consumed or not" : "sends are refused");
    if (settings->reserved_hours == 0)
        note_cure(findings, "free or add disk space, or purge a kept topic");
    else
        note_cure(
            findings,
            "free or add disk space, purge a kept topic, or lower fileReservedTime from %" PRId64
            " hours",
            settings->reserved_hours);
}
