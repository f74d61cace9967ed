#include "node/config.h"

#include <stdio.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/resolver.h"

#define LOG_FILE_BYTES (64u << 20)
#define LOG_FILES_KEPT 10

void node_config_init(struct node_config *config)
{
    *config = (struct node_config){.table = settings_new()};
    settings_bind(config->table, node_setting_rows, &config->node);
    settings_bind(config->table, store_setting_rows, &config->store);
    settings_bind(config->table, bucket_setting_rows, &config->bucket);
    settings_bind(config->table, ha_setting_rows, &config->ha);
    settings_bind(config->table, delay_setting_rows, &config->delay);
    settings_bind(config->table, access_setting_rows, &config->access);
    settings_bind(config->table, node_access_setting_rows, &config->access);
    server_settings_bind(config->table, &config->server);
}

bool node_config_open_log(const struct node_config *config, struct error *err)
{
    const struct node_settings *settings = &config->node;
    log_set_level((enum log_level)settings->log_level);
    if (!*settings->log_folder)
        return true;
    char *path = text_format("%s/broker.log", settings->log_folder);
    bool ok = folder_create(settings->log_folder, err) &&
              log_to_file(path, LOG_FILE_BYTES, LOG_FILES_KEPT, err);
    free(path);
    return ok || error_context(err, "brokerLogDir");
}

static bool describe_identity(struct node_config *config, struct error *err)
{
    const struct node_settings *node = &config->node;
    if (!host_resolve(node->advertised_host, (uint16_t)node->outside_port, &config->store_host,
                      err))
        return error_context(err, "brokerIP1");
    snprintf(config->address, sizeof config->address, "%s:%d", node->inside_host, (int)node->port);
    snprintf(config->outside_address, sizeof config->outside_address, "%s:%d",
             node->advertised_host, (int)node->outside_port);
    snprintf(config->ha_address, sizeof config->ha_address, "%s:%d", node->advertised_ha_host,
             (int)node->ha_port);
    snprintf(config->nameservers, sizeof config->nameservers, "%s", node->nameservers);
    config->identity = (struct identity){.cluster_name = node->cluster_name,
                                         .broker_name = node->broker_name,
                                         .address = config->address,
                                         .outside_address = config->outside_address,
                                         .ha_address = config->ha_address,
                                         .bind_name = node->bind_name,
                                         .ha_port = (uint16_t)node->ha_port,
                                         .nameservers = config->nameservers};
    return true;
}

static bool read_settings(struct node_config *config, const char *path, char *const *overrides,
                          size_t override_count, struct error *err)
{
    config->path = path;
    return settings_load(config->table, path, overrides, override_count, err) &&
           tls_settings_complete(&config->server.tls, config->table, err) &&
           node_settings_complete(&config->node, err) && ha_settings_check(&config->ha, err);
}

bool node_config_read(struct node_config *config, const char *path, char *const *overrides,
                      size_t override_count, struct error *err)
{
    return read_settings(config, path, overrides, override_count, err) &&
           describe_identity(config, err);
}

bool node_config_load(struct node_config *config, const char *path, char *const *overrides,
                      size_t override_count, struct error *err)
{
    return read_settings(config, path, overrides, override_count, err) &&
           host_await_name("bindAddress", config->node.bind_name, err) &&
           host_await_name("brokerIP1", config->node.advertised_host, err) &&
           describe_identity(config, err) && node_config_open_log(config, err);
}

void node_config_free(struct node_config *config)
{
    settings_free(config->table);
}
