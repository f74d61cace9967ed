/* common/settings/apache.h: what we know of Apache RocketMQ's settings. */
#pragma once

#include "common/settings.h"

/* The keys of its broker, nameserver and controller, 4.9 and 5.x, each followed by a space. */
extern const char apache_keys[];
extern const struct refused_setting apache_refused_settings[];
