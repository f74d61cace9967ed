#include "common/net/tls/apache.h"

#include <errno.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"

#define APACHE_TLS_FILE "/etc/rocketmq/tls.properties"

/* Apache's scripts split the variable at blanks. As in Java, the last value of a key wins. */
static bool take_java_options(const char *variable, struct settings *table, struct error *err)
{
    const char *options = getenv(variable);
    char *copy = text_duplicate(options ? options : "");
    bool ok = true;
    for (size_t at = strlen(copy); ok && at-- > 0;) {
        if (strchr(" \t\r\n", copy[at]))
            copy[at] = '\0';
        char *word = copy + at;
        if ((at > 0 && !strchr(" \t\r\n", word[-1])) ||
            !bytes_start_with(bytes_of(word), BYTES("-Dtls.")))
            continue;
        char *key = word + strlen("-D"), *value = strchrnul(key, '=');
        if (*value)
            *value++ = '\0';
        if (settings_given(table, key))
            continue;
        log_info("taking %s from %s", key, variable);
        ok = settings_set(table, bytes_of(key), bytes_of(value), variable, err);
    }
    free(copy);
    return ok;
}

/* A server that has a certificate of its own was set up without Apache's file. */
static bool read_file(const struct tls_settings *settings, bool has_own_certificate,
                      struct settings *table, struct error *err)
{
    if (*settings->config_path) {
        char *path = text_duplicate(settings->config_path); /* The file may set this key too. */
        bool ok = settings_read_file(table, path, err) || error_context(err, "tls.config.file");
        free(path);
        return ok;
    }
    if (has_own_certificate || (access(APACHE_TLS_FILE, F_OK) != 0 && errno != EACCES))
        return true;
    log_info("taking TLS settings from " APACHE_TLS_FILE);
    return settings_read_file(table, APACHE_TLS_FILE, err) ||
           error_hint(err, "fix that file, or name another in tls.config.file");
}

bool tls_read_other_sources(struct tls_settings *settings, struct settings *table,
                            struct error *err)
{
    bool has_own_certificate = *settings->server.certificate;
    if (!take_java_options("JAVA_OPT_EXT", table, err) ||
        !take_java_options("JAVA_OPT", table, err))
        return false;
    /* Apache does not read the mode from the file, so the file cannot lower it. */
    bool enforces = settings->mode == TLS_ENFORCING;
    if (!read_file(settings, has_own_certificate, table, err))
        return false;
    return !enforces ||
           settings_set(table, BYTES("tls.server.mode"), BYTES("enforcing"), "TLS", err);
}
