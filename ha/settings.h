/* ha/settings.h: the settings of replication and failover, under Apache's keys. */
#pragma once

#include "common/settings.h"

enum broker_role {
    BROKER_MASTER, /* Acknowledges alone until it has had a slave, and then as a SYNC_MASTER. */
    BROKER_ASYNC_MASTER,
    BROKER_SYNC_MASTER,
    BROKER_SLAVE,
};

struct ha_settings {
    int64_t broker_id;
    int broker_role;          /* enum broker_role */
    int64_t in_sync_replicas; /* 0 leaves it to the role. */
    int64_t slave_timeout_ms;
    char *master_ha_address;
    int64_t max_gap_bytes;
    int64_t heartbeat_ms;
    int64_t silence_ms;
    int64_t drain_ms;

    bool controller_mode;
    char *controller_address;
    int64_t min_in_sync_replicas;

    bool repair_waits;
};

extern const struct setting ha_setting_rows[];

/* Refuses values that contradict each other. */
bool ha_settings_check(const struct ha_settings *settings, struct error *err);
