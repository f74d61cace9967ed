/* cli/shared/connecting.h: the options of every command that calls a server. */
#pragma once

#include "cli/shared/options.h"

struct connecting_options {
    const char *access_key;
    const char *secret_key;
    bool tls;
    bool tls_insecure;
    const char *tls_trust;
    const char *tls_certificate;
    const char *tls_key;
};

extern const struct option_row connecting_rows[];

/* For the whole process. What the options leave out comes from the environment. */
bool connecting_apply(const struct connecting_options *options, struct error *err);
/* Once the command has closed its connections. */
void connecting_end(void);
