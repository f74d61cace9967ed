/* admin/console/origin.h: whether a request comes from the console's own page. A browser sends
 * its user's login with every request, whichever site has caused it. */
#pragma once

#include "common/bytes.h"
#include "common/error.h"

/* Headers are NO_BYTES when absent. */
struct visit {
    struct bytes host;
    struct bytes origin;
    struct bytes fetch_site;
    struct bytes content_type;
    bool from_loopback;
    bool for_file; /* The page itself, to which other sites may link. */
    bool changes;
};

/* hosts is the setting consoleHosts. */
bool console_admits(const struct visit *visit, const char *hosts, struct error *why);
