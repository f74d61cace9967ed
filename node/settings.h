/* node/settings.h: the node's own settings, under Apache RocketMQ's keys. */
#pragma once

#include "common/settings.h"

enum request_mode {
    MODE_PULL,
    MODE_POP,
};
extern const char *const request_mode_names[];

/* Unrouted comes first, since clients go by their old route for half a minute. */
enum drain_stage {
    DRAIN_OFF,
    DRAIN_UNROUTED,
    DRAIN_CLOSED,
};

struct node_settings {
    char *cluster_name;
    char *broker_name;
    char *nameservers;
    char *advertised_host;
    char *advertised_ha_host;
    char *inside_host;
    char *bind_name;
    int64_t port;
    int64_t ha_port;
    int64_t http_port;
    bool anonymous_probes;
    int64_t grpc_port;
    int64_t outside_port;
    int64_t outside_grpc_port;
    char *group_address;
    int64_t register_period_ms;
    char *log_folder;
    int log_level; /* An enum log_level. */

    int64_t permission;
    int drain; /* An enum drain_stage. */
    bool auto_create_topics;
    bool auto_create_groups;
    bool guards_built_in_topics;
    int64_t default_queues;
    bool cluster_topic_enabled;
    bool broker_topic_enabled;
    bool trace_topic_enabled;
    char *trace_topic;
    bool trace_on;
    char *region;

    bool long_polling;
    int64_t short_polling_ms;
    int64_t pull_max_messages;
    int64_t pull_max_bytes;
    bool slave_reads;
    bool sql_filters;
    bool notify_consumers;
    int64_t client_silence_ms;
    int64_t lock_lease_ms;
    int default_request_mode; /* An enum request_mode. */
    int64_t default_pop_share;

    int64_t max_offsets;
    int64_t max_remembered_sends;
    bool reject_transactions;
    int64_t transaction_timeout_ms;
    int64_t transaction_check_ms;
    int64_t transaction_max_checks;
};

extern const struct setting node_setting_rows[];

/* Fills in the values whose defaults depend on the machine or on other values, and checks them. */
bool node_settings_complete(struct node_settings *settings, struct error *err);
