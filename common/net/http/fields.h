/* common/net/http/fields.h: the little of a request that evhttp leaves to us to parse. */
#pragma once

#include "common/buffer.h"

/* Appends the decoded value of the first name=value pair with this name. False if there is none. */
bool http_parse_query(struct bytes query, const char *name, struct buffer *value);
