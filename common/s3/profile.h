/* common/s3/profile.h: the profile that AWS_PROFILE names, from AWS's config and credentials
 * files. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* A zeroed one is empty. */
struct profile {
    struct buffer pairs; /* Keys and values, each with a NUL. */
    bool is_found;
};

/* Waits for the disk. The caller ends with profile_free, after a failure too. */
bool profile_load(struct profile *profile, struct error *err);
/* Adds one file's section. An error gives the line's number, and never its text. */
bool profile_parse(struct profile *profile, struct bytes text, const char *name, struct error *err);
void profile_free(struct profile *profile);
/* NULL for none. A key that is indented under another is "outer.inner". */
const char *profile_get(const struct profile *profile, const char *key);
/* The variable if it is set, and otherwise the profile's key. */
const char *profile_setting(const struct profile *profile, const char *variable, const char *key);

/* NULL where it is empty too. */
const char *aws_variable(const char *name);
