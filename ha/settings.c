#include "ha/settings.h"

#include <inttypes.h>

#include "common/net/address.h"

#define AT(member) offsetof(struct ha_settings, member)

static const char *const role_names[] = {"MASTER", "ASYNC_MASTER", "SYNC_MASTER", "SLAVE", NULL};

static bool check_optional_address(const char *text, struct error *err)
{
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    return !*text || address_split(text, name, &port, err);
}

const struct setting ha_setting_rows[] = {
    {"brokerId", SETTING_INT, AT(broker_id), "0",
     "0 for a master, above 0 for a slave. Controller mode chooses its own.", -1, INT32_MAX},
    {"brokerRole", SETTING_CHOICE, AT(broker_role), "MASTER",
     "Whether the node leads, and if so whether a send waits for slaves. A MASTER waits once it "
     "has had one.",
     .choices = role_names},
    {"inSyncReplicas", SETTING_INT, AT(in_sync_replicas), "0",
     "Copies, its own included, that a master which waits needs for SEND_OK. 0 means 2.", 0, 16},
    {"slaveTimeout", SETTING_INT, AT(slave_timeout_ms), "3000",
     "Milliseconds that a send waits for slaves before FLUSH_SLAVE_TIMEOUT.", 1, INT32_MAX},
    {"haMasterAddress", SETTING_TEXT, AT(master_ha_address), "",
     "The master's HA port, for a slave that should not ask the nameservers.",
     .check = check_optional_address},
    {"haMaxGapNotInSync", SETTING_INT, AT(max_gap_bytes), "268435456",
     "Bytes that a slave may lag before sends stop waiting for it.", 1, INT64_MAX},
    {"haSendHeartbeatInterval", SETTING_INT, AT(heartbeat_ms), "1000",
     "Milliseconds between pings on an idle stream, on fixed roles.", 1, INT32_MAX},
    {"haHousekeepingInterval", SETTING_INT, AT(silence_ms), "20000",
     "Milliseconds of silence that end a stream, on fixed roles.", 1, INT32_MAX},
    {"drainTimeout", SETTING_INT, AT(drain_ms), "35000",
     "Milliseconds that a master forwards sends after it has handed over, even if it is to stop.",
     0, 600000},
    {"enableControllerMode", SETTING_BOOL, AT(controller_mode), "false",
     "The group chooses its own master."},
    {"controllerAddr", SETTING_TEXT, AT(controller_address), "",
     "Not used: the group's record is reached through namesrvAddr."},
    {"minInSyncReplicas", SETTING_INT, AT(min_in_sync_replicas), "2",
     "In controller mode, the fewest copies with which the group accepts a send.", 1, 7},
    {"repairWaitsForReplicas", SETTING_BOOL, AT(repair_waits), "true",
     "A node that starts with a damaged log waits for replicas that may have what it lacks."},
    {NULL},
};

bool ha_settings_check(const struct ha_settings *settings, struct error *err)
{
    if (settings->controller_mode)
        return true;
    if (settings->broker_role == BROKER_SLAVE && settings->broker_id <= 0)
        return error_set(err, "brokerRole=SLAVE needs a brokerId above 0, not %" PRId64,
                         settings->broker_id);
    if (settings->heartbeat_ms >= settings->silence_ms)
        return error_set(err, "haSendHeartbeatInterval must be below haHousekeepingInterval");
    return true;
}
