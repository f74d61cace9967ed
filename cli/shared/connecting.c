#include "cli/shared/connecting.h"

#include <stdlib.h>

#include "common/auth/credentials.h"
#include "common/net/tls/tls.h"
#include "common/remoting/frame.h"

#define AT(member) offsetof(struct connecting_options, member)

const struct option_row connecting_rows[] = {
    {"access-key", 0, OPTION_TEXT, AT(access_key), "NAME",
     "The account to act as (default: GANTRY_ACCESS_KEY)"},
    {"secret-key", 0, OPTION_TEXT, AT(secret_key), "SECRET",
     "Its secret (default: GANTRY_SECRET_KEY, which ps does not show)"},
    {"tls", 0, OPTION_FLAG, AT(tls), NULL,
     "Use TLS, as the next four do too (default: GANTRY_TLS=true)"},
    {"tls-ca", 0, OPTION_TEXT, AT(tls_trust), "FILE",
     "The authorities to trust (default: GANTRY_TLS_CA, else the system's)"},
    {"tls-cert", 0, OPTION_TEXT, AT(tls_certificate), "FILE",
     "A certificate to show (default: GANTRY_TLS_CERT)"},
    {"tls-key", 0, OPTION_TEXT, AT(tls_key), "FILE", "Its key (default: GANTRY_TLS_KEY)"},
    {"tls-insecure", 0, OPTION_FLAG, AT(tls_insecure), NULL,
     "Verify no server (default: GANTRY_TLS=insecure)"},
    {NULL},
};

static struct settings *tls_table;
static struct tls_settings tls_settings;

static struct bytes given_or_inherited(const char *given, const char *variable)
{
    return bytes_trim(bytes_of(given ? given : getenv(variable)));
}

static bool use_account(const struct connecting_options *options, struct error *err)
{
    struct bytes name = given_or_inherited(options->access_key, "GANTRY_ACCESS_KEY");
    struct bytes secret = given_or_inherited(options->secret_key, "GANTRY_SECRET_KEY");
    if (name.size > 0 && secret.size == 0)
        return error_set(err, "the access key needs its secret: set GANTRY_SECRET_KEY");
    if (name.size == 0 && secret.size > 0)
        return error_set(err,
                         "the secret needs its account: use --access-key or GANTRY_ACCESS_KEY");
    credentials_set(name, secret);
    return true;
}

static bool use_tls(const struct connecting_options *options, struct error *err)
{
    struct bytes choice = given_or_inherited(NULL, "GANTRY_TLS");
    bool insecure = options->tls_insecure || bytes_equal(choice, BYTES("insecure"));
    bool asked = options->tls || insecure || bytes_equal(choice, BYTES("true"));
    if (!asked && choice.size > 0 && !bytes_equal(choice, BYTES("false")))
        return error_set(err, "GANTRY_TLS takes true, false or insecure");
    struct bytes trust = given_or_inherited(options->tls_trust, "GANTRY_TLS_CA");
    struct bytes certificate = given_or_inherited(options->tls_certificate, "GANTRY_TLS_CERT");
    struct bytes key = given_or_inherited(options->tls_key, "GANTRY_TLS_KEY");
    if ((certificate.size == 0) != (key.size == 0))
        return error_set(err, "--tls-cert and --tls-key go together; give both");
    if (!asked && trust.size == 0 && key.size == 0)
        return true;

    const struct field values[] = {
        {BYTES("tls.enable"), BYTES("true")},
        {BYTES("tls.client.authServer"), bytes_of(insecure ? "false" : "true")},
        {BYTES("tls.client.trustCertPath"), trust},
        {BYTES("tls.client.certPath"), certificate},
        {BYTES("tls.client.keyPath"), key},
        {BYTES("tls.client.keyPassword"), bytes_of(getenv("GANTRY_TLS_KEY_PASSWORD"))},
    };
    tls_table = settings_new();
    settings_bind(tls_table, tls_setting_rows, &tls_settings);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (!settings_set(tls_table, values[i].key, values[i].value, "TLS", err))
            return false;
    return tls_settings_check(&tls_settings, err) && tls_start(&tls_settings, err);
}

bool connecting_apply(const struct connecting_options *options, struct error *err)
{
    return use_account(options, err) && use_tls(options, err);
}

void connecting_end(void)
{
    if (!tls_table)
        return;
    tls_stop();
    settings_free(tls_table);
    tls_table = NULL;
}
