#include "cli/shared/connecting.h"

#include <stdlib.h>

#include "common/remoting/credentials.h"

#define AT(member) offsetof(struct connecting_options, member)

const struct option_row connecting_rows[] = {
    {"access-key", 0, OPTION_TEXT, AT(access_key), "NAME",
     "The account to act as (default: GANTRY_ACCESS_KEY)"},
    {"secret-key", 0, OPTION_TEXT, AT(secret_key), "SECRET",
     "Its secret (default: GANTRY_SECRET_KEY, which ps does not show)"},
    {NULL},
};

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

bool connecting_apply(const struct connecting_options *options, struct error *err)
{
    return use_account(options, err);
}
