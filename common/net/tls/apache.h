/* common/net/tls/apache.h: the places outside the settings file from which Apache RocketMQ's
 * servers take TLS. Ignoring them would turn a broker that enforced TLS into a plain one. */
#pragma once

#include "common/net/tls/settings.h"

/* Takes the -Dtls.* options of JAVA_OPT and JAVA_OPT_EXT that the settings leave open, and then the
 * file that tls.config.file names, or else /etc/rocketmq/tls.properties. */
bool tls_read_other_sources(struct tls_settings *settings, struct settings *table,
                            struct error *err);
