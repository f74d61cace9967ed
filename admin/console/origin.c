#include "admin/console/origin.h"

#include <ctype.h>

static struct bytes without_port(struct bytes host)
{
    size_t size = host.size;
    while (size > 0 && isdigit(host.data[size - 1]))
        size--;
    return size > 0 && host.data[size - 1] == ':' ? (struct bytes){host.data, size - 1} : host;
}

static bool is_listed(struct bytes name, const char *list)
{
    struct bytes rest = bytes_of(list), item;
    while (bytes_split(&rest, ',', &item))
        if (name.size && bytes_equal_ignoring_case(name, bytes_trim(item)))
            return true;
    return false;
}

/* Either scheme will do, as a proxy in front may speak TLS. */
static bool is_origin_of(struct bytes origin, struct bytes host)
{
    struct bytes scheme =
        bytes_start_with(origin, BYTES("https://")) ? BYTES("https://") : BYTES("http://");
    return bytes_start_with(origin, scheme) &&
           bytes_equal_ignoring_case(bytes_after(origin, scheme.size), host);
}

static bool is_cross_site(const struct visit *visit)
{
    if (visit->origin.data && !is_origin_of(visit->origin, visit->host))
        return true;
    return visit->fetch_site.data && !visit->for_file &&
           !bytes_equal(visit->fetch_site, BYTES("same-origin")) &&
           !bytes_equal(visit->fetch_site, BYTES("none"));
}

bool console_admits(const struct visit *visit, const char *hosts, struct error *why)
{
    if (!visit->from_loopback && !*hosts)
        return error_set(why, "the console serves only its own machine until consoleHosts is set");
    /* A foreign name that resolves to this machine would make its site our origin. */
    struct bytes name = without_port(visit->host);
    if (!is_listed(name, "localhost,127.0.0.1,[::1]") && !is_listed(name, hosts))
        return error_set(why, "the console does not go by this name; add it to consoleHosts");
    if (is_cross_site(visit))
        return error_set(why, "the console takes no requests from other sites");
    /* No form can send this type, and a script of another site must ask first. */
    struct bytes type = NO_BYTES, rest = visit->content_type;
    bytes_split(&rest, ';', &type);
    if (visit->changes && !bytes_equal_ignoring_case(bytes_trim(type), BYTES("application/json")))
        return error_set(why, "a change must have the Content-Type application/json");
    return true;
}
