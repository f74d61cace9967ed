/* admin/console/directory.h: what the console learns from this nameserver's own routes. The
 * loop's thread only. */
#pragma once

#include "admin/client/listing.h"
#include "ha/nameserver_view.h"

/* The groups that hold the topic, or with NULL all. For group_list_free. */
struct group_list directory_groups(const struct nameserver_view *view, const char *topic);
/* A JSON array. */
void directory_put_topics(const struct nameserver_view *view, struct buffer *out);
