#include "common/net/tls/settings.h"

#include "common/memory.h"
#include "common/net/tls/apache.h"

#define AT(member) offsetof(struct tls_settings, member)

static const char *const modes[] = {"disabled", "permissive", "enforcing", NULL};
static const char *const client_auths[] = {"none", "optional", "require", NULL};
static const char *const http_choices[] = {"auto", "false", "true", NULL};

const struct setting tls_setting_rows[] = {
    {"tls.server.mode", SETTING_CHOICE, AT(mode), "permissive",
     "Whether those who connect may not, may or must use TLS.", .choices = modes},
    {"tls.server.certPath", SETTING_TEXT, AT(server.certificate), "",
     "This server's certificate, then its chain, as PEM. Empty for a self-signed one."},
    {"tls.server.keyPath", SETTING_TEXT, AT(server.key), "", "That certificate's key, as PEM."},
    {"tls.server.keyPassword", SETTING_TEXT, AT(server.password), "", "That key's password.",
     .flags = SETTING_SECRET},
    {"tls.server.trustCertPath", SETTING_TEXT, AT(server.trust), "",
     "The authorities that sign the certificates of those who connect, as PEM."},
    {"tls.server.need.client.auth", SETTING_CHOICE, AT(client_auth), "none",
     "With require, every client must use TLS and show a certificate, from any machine.",
     .choices = client_auths},
    {"tls.server.authClient", SETTING_BOOL, AT(verifies_clients), "false",
     "Whether tls.server.trustCertPath must be set. With it, certificates are always verified."},
    {"tls.server.memberNames", SETTING_TEXT, AT(member_names), "",
     "The names, separated by commas, that make a certificate a cluster member's. Empty for the "
     "subject of this server's own."},
    {"tls.http.enable", SETTING_CHOICE, AT(http), "auto",
     "Whether the HTTP port speaks HTTPS. auto means that it does if TLS is enforced.",
     .choices = http_choices},
    {"tls.enable", SETTING_BOOL, AT(dials), "false",
     "Whether connections to nameservers and nodes use TLS."},
    {"useTLS", SETTING_BOOL, AT(dials_by_alias), "false", "Another name for tls.enable."},
    {"tls.client.certPath", SETTING_TEXT, AT(client.certificate), "",
     "The certificate shown on those connections. Empty for the server's."},
    {"tls.client.keyPath", SETTING_TEXT, AT(client.key), "", "That certificate's key."},
    {"tls.client.keyPassword", SETTING_TEXT, AT(client.password), "", "That key's password.",
     .flags = SETTING_SECRET},
    {"tls.client.trustCertPath", SETTING_TEXT, AT(client.trust), "",
     "The authorities that sign servers. Empty for tls.server.trustCertPath, else the system's."},
    {"tls.client.authServer", SETTING_BOOL, AT(verifies_servers), "true",
     "Whether a server's certificate is verified."},
    {"tls.client.checkName", SETTING_BOOL, AT(checks_names), "true",
     "Whether it must also name the host or address that was dialled."},
    {"tls.protocols", SETTING_TEXT, AT(protocols), TLS_ALL_PROTOCOLS,
     "The versions of TLS to speak: one or both of these."},
    {"tls.ciphers", SETTING_TEXT, AT(ciphers), "",
     "Cipher suites by their standard names, separated by commas. Empty for OpenSSL's AEAD ones."},
    {"tls.test.mode.enable", SETTING_BOOL, AT(test_mode), "false",
     "Lets enforcing do without a certificate, and verifies no server without a trust file."},
    {"tls.config.file", SETTING_TEXT, AT(config_path), "",
     "A file of these keys, whose values win. Empty for /etc/rocketmq/tls.properties, unless "
     "tls.server.certPath is set."},
    {0},
};

const struct setting tls_etcd_setting_rows[] = {
    {"tls.etcd.certPath", SETTING_TEXT, AT(etcd.certificate), "",
     "The certificate shown to etcd's https endpoints. Empty for tls.client.certPath."},
    {"tls.etcd.keyPath", SETTING_TEXT, AT(etcd.key), "", "That certificate's key."},
    {"tls.etcd.keyPassword", SETTING_TEXT, AT(etcd.password), "", "That key's password.",
     .flags = SETTING_SECRET},
    {"tls.etcd.trustCertPath", SETTING_TEXT, AT(etcd.trust), "",
     "The authorities that sign etcd's certificates. Empty for tls.client.trustCertPath."},
    {0},
};

static void replace(char **value, const char *text)
{
    free(*value);
    *value = text_duplicate(text);
}

static bool check_pair(const struct tls_files *files, const char *side, struct error *err)
{
    return !*files->certificate == !*files->key ||
           error_set(err, "tls.%s.certPath and tls.%s.keyPath go together; set both", side, side);
}

static bool inherit(struct tls_files *files, const struct tls_files *from, const char *side,
                    struct error *err)
{
    if (!check_pair(files, side, err))
        return false;
    if (!*files->certificate) {
        replace(&files->certificate, from->certificate);
        replace(&files->key, from->key);
        replace(&files->password, from->password);
    }
    if (!*files->trust)
        replace(&files->trust, from->trust);
    return true;
}

static bool check_server(const struct tls_settings *settings, struct error *err)
{
    bool requires = settings->client_auth == TLS_AUTH_REQUIRE;
    if (settings->mode == TLS_DISABLED && (requires || settings->http == TLS_HTTP_ON))
        return error_set(err, "%s contradicts tls.server.mode=disabled; remove one of them",
                         requires ? "tls.server.need.client.auth=require" : "tls.http.enable=true");
    if (settings->mode == TLS_ENFORCING && !*settings->server.certificate && !settings->test_mode)
        return error_set(err, "tls.server.mode=enforcing needs tls.server.certPath, or "
                              "tls.test.mode.enable=true for a self-signed certificate");
    const char *asking = settings->client_auth != TLS_AUTH_NONE ? "tls.server.need.client.auth"
                         : settings->verifies_clients           ? "tls.server.authClient"
                         : *settings->member_names              ? "tls.server.memberNames"
                                                                : NULL;
    if (asking && settings->mode != TLS_DISABLED && !*settings->server.trust)
        return error_set(err, "%s needs tls.server.trustCertPath to verify against", asking);
    if (requires && !*settings->server.certificate && !settings->test_mode)
        return error_set(err, "tls.server.need.client.auth=require needs tls.server.certPath");
    return check_pair(&settings->server, "server", err);
}

bool tls_settings_check(struct tls_settings *settings, struct error *err)
{
    if (!check_server(settings, err) ||
        !inherit(&settings->client, &settings->server, "client", err))
        return false;
    /* A plain client would need no certificate. */
    if (settings->client_auth == TLS_AUTH_REQUIRE)
        settings->mode = TLS_ENFORCING;
    settings->dials |= settings->dials_by_alias;
    if (settings->test_mode && !*settings->client.trust)
        settings->verifies_servers = false;
    bool has_etcd_rows = settings->etcd.certificate != NULL;
    return !has_etcd_rows || inherit(&settings->etcd, &settings->client, "etcd", err);
}

bool tls_settings_complete(struct tls_settings *settings, struct settings *table, struct error *err)
{
    return tls_read_other_sources(settings, table, err) && tls_settings_check(settings, err);
}
