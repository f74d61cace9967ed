/* node/remoting/membership.h: the names that Apache's enums give a consumer's style. */
#pragma once

#include "node/broker/broker.h"

const char *consume_type_name(struct consumer_style style);
const char *message_model_name(struct consumer_style style);
