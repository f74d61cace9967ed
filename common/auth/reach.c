#include "common/auth/reach.h"

#include "common/auth/state.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/resolver.h"
#include "common/net/this_machine.h"
#include "common/net/tls/tls.h"

static bool is_unspecified(const struct host *host)
{
    static const uint8_t zeros[16];
    return memcmp(host->ip, zeros, sizeof zeros) == 0;
}

static bool names_another_machine(char *item, enum machines_form form, struct host *host)
{
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    struct error unused;
    if (form == MACHINES_ADDRESSES) {
        char *scheme_end = strstr(item, "://");
        item = scheme_end ? scheme_end + strlen("://") : item;
        item[strcspn(item, "/")] = '\0';
        if (address_split(item, name, &port, &unused))
            item = name;
    }
    return *item && host_resolve(item, 0, host, &unused) && !is_unspecified(host) &&
           !host_is_this_machine(host);
}

/* Adds the addresses of the other machines that the setting names, each after a comma. */
static void list_other_machines(const struct named_machines *row, struct buffer *list)
{
    char *copy = text_duplicate(row->value), *position = NULL;
    for (char *item = strtok_r(copy, ",; \t", &position); item;
         item = strtok_r(NULL, ",; \t", &position)) {
        struct host host;
        char ip[ADDRESS_MAX_BYTES];
        if (!names_another_machine(item, row->form, &host))
            continue;
        host_format_ip(&host, ip);
        buffer_printf(list, ",%s", ip);
    }
    free(copy);
}

static bool check_setting(const struct named_machines *row, struct error *err)
{
    struct buffer list = {0};
    if (row->form != MACHINES_ANY)
        list_other_machines(row, &list);
    else if (*row->value)
        buffer_add(&list, BYTES(",ADDRESS"));
    bool ok = list.size == 0 ||
              error_set(err,
                        "%s means that other machines take part, but with no access control this "
                        "server serves only its own. Turn on accounts (aclEnable=true) or client "
                        "certificates (tls.server.need.client.auth=require), or add a line that "
                        "lists the machines or networks of all servers and clients: "
                        "trustedNetworks=%.*s",
                        row->key, BYTES_ARG(bytes_after(buffer_bytes(&list), 1)));
    buffer_free(&list);
    return ok;
}

bool access_check_reach(const struct access *access, const char *bind_name,
                        const struct named_machines *rows, struct error *err)
{
    const char *trusted = access->settings->trusted_networks;
    if (access_is_on(access) && *trusted)
        log_warn("trustedNetworks has no effect: with access control on, every caller needs an "
                 "account");
    if (access_is_on(access) || tls_requires_certificates())
        return true;
    if (*trusted) {
        log_info("access control is off, so this machine and %s may read, send and delete",
                 trusted);
        return true;
    }
    for (; rows->key; rows++)
        if (!check_setting(rows, err))
            return false;
    struct host host;
    struct error unused;
    if (!host_resolve(bind_name, 0, &host, &unused) || !host_is_loopback(&host))
        log_info("serving only this machine; others need " STRANGER_CURE);
    return true;
}
