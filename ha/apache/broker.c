#include "ha/apache/broker.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>

#include "common/json.h"

/* Apache writes a line of key=value for each, with no escapes. */
static struct bytes setting(struct bytes settings, const char *key)
{
    for (struct bytes line, name; bytes_split(&settings, '\n', &line);)
        if (bytes_split(&line, '=', &name) && bytes_equal(name, bytes_of(key)))
            return bytes_trim(line);
    return NO_BYTES;
}

static int64_t number(struct bytes settings, const char *key, int64_t fallback)
{
    int64_t value;
    return bytes_to_int(setting(settings, key), &value) && value >= 0 ? value : fallback;
}

static bool says(struct bytes settings, const char *key, const char *value)
{
    return bytes_equal_ignoring_case(setting(settings, key), bytes_of(value));
}

bool apache_broker_is_4x(const struct apache_broker *broker)
{
    return bytes_start_with(bytes_of(broker->version), BYTES("4."));
}

static uint32_t copies_of(const struct apache_broker *broker, struct bytes settings)
{
    if (!says(settings, "brokerRole", "SYNC_MASTER"))
        return 1;
    if (apache_broker_is_4x(broker))
        return 2;
    bool lowers = says(settings, "enableAutoInSyncReplicas", "true");
    int64_t copies = number(settings, lowers ? "minInSyncReplicas" : "inSyncReplicas", 1);
    return (uint32_t)MAX_OF(1, MIN_OF(copies, 16));
}

static const char *unsupported_mode(const struct apache_broker *broker, struct bytes settings)
{
    if (says(settings, "enableDLegerCommitLog", "true"))
        return "a DLedger log (enableDLegerCommitLog)";
    if (says(settings, "duplicationEnable", "true"))
        return "replication by an outside program (duplicationEnable)";
    if (says(settings, "timerRocksDBEnable", "true"))
        return "timers in RocksDB (timerRocksDBEnable)";
    if (says(settings, "transRocksDBEnable", "true"))
        return "transactions in RocksDB (transRocksDBEnable)";
    if (!apache_broker_is_4x(broker) && says(settings, "enableControllerMode", "true"))
        return "its controller mode (enableControllerMode)";
    return NULL;
}

static bool read_settings(struct bytes settings, struct apache_broker *broker, struct error *err)
{
    struct hello *hello = &broker->hello;
    int64_t ha_port = number(settings, "haListenPort", 0);
    hello->segment_bytes = (uint64_t)number(settings, "mappedFileSizeCommitLog", 0);
    if (ha_port == 0 || hello->segment_bytes == 0)
        return error_set(err, "its settings lack haListenPort or mappedFileSizeCommitLog");
    snprintf(hello->cluster_name, HA_NAME_BYTES, "%.*s",
             BYTES_ARG(setting(settings, "brokerClusterName")));
    snprintf(hello->broker_name, HA_NAME_BYTES, "%.*s", BYTES_ARG(setting(settings, "brokerName")));
    snprintf(hello->member.ha_address, HA_ADDRESS_BYTES, "%.*s:%" PRId64,
             BYTES_ARG(setting(settings, "brokerIP2")), ha_port);
    hello->copies = copies_of(broker, settings);
    broker->is_master = !says(settings, "brokerRole", "SLAVE");
    broker->broker_id = number(settings, "brokerId", 0);
    broker->unsupported = unsupported_mode(broker, settings);
    return true;
}

static bool read_runtime(const struct json *table, struct apache_broker *broker, struct error *err)
{
    struct bytes version = json_text_field(table, "brokerVersionDesc");
    int64_t first = json_int_field(table, "commitLogMinOffset", 0);
    int64_t end = json_int_field(table, "commitLogMaxOffset", -1);
    if (version.size == 0 || end < 0 || first > end)
        return error_set(err, "its runtime information lacks its version or the ends of its log");
    snprintf(broker->version, sizeof broker->version, "%.*s", BYTES_ARG(bytes_after(version, 1)));
    for (char *at = broker->version; (at = strchr(at, '_'));)
        *at = '.';
    broker->hello.history.first = (uint64_t)MAX_OF(first, 0);
    broker->hello.history.end = (uint64_t)end;
    return true;
}

bool apache_broker_read(const char *address, struct bytes settings, struct bytes runtime,
                        struct apache_broker *broker, struct error *err)
{
    /* It has no id of its own, so its address stands for one. */
    struct member member = {.node_id = apache_node_id(address), .incarnation = 1};
    snprintf(member.address, HA_ADDRESS_BYTES, "%s", address);
    *broker = (struct apache_broker){.hello = {.apache = true, .member = member}};
    const struct json *root = json_parse(runtime, err);
    if (!root)
        return error_context(err, "cannot read its runtime information");
    bool ok = read_runtime(json_field(root, "table"), broker, err) &&
              read_settings(settings, broker, err);
    json_free(root);
    return ok;
}

uint64_t apache_node_id(const char *address)
{
    return 1 + (uint64_t)libdeflate_crc32(0, address, strlen(address));
}
