#include "common/s3/endpoint.h"

#include "common/memory.h"
#include "common/s3/profile.h"
#include "common/s3/s3.h"

#define SCHEME "s3://"
#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define BUCKET_MIN_BYTES 3
#define BUCKET_MAX_BYTES 63
/* A key has at most 1,024 bytes, and ours need room after the prefix. */
#define PREFIX_MAX_BYTES 512
#define USUAL_ATTEMPTS 3
#define MAX_ATTEMPTS 20

bool s3_check_url(const char *url, struct error *err)
{
    if (strncmp(url, SCHEME, strlen(SCHEME)) != 0)
        return error_set(err, "it must be like s3://bucket/prefix; another server than AWS's is "
                              "named by the variable AWS_ENDPOINT_URL");
    const char *bucket = url + strlen(SCHEME);
    size_t size = strcspn(bucket, "/");
    if (size < BUCKET_MIN_BYTES || size > BUCKET_MAX_BYTES ||
        strspn(bucket, LOWER_AND_DIGITS ".-") != size)
        return error_set(err,
                         "a bucket's name has 3 to 63 small letters, digits, dots and hyphens");
    const char *prefix = bucket + size;
    if (strlen(prefix) > PREFIX_MAX_BYTES || prefix[strspn(prefix, S3_KEY_CHARACTERS "/")] ||
        strstr(prefix, "//") || strstr(prefix, "/."))
        return error_set(err, "a prefix has up to 512 letters, digits, dots, hyphens and "
                              "underscores, in folders that do not start with a dot");
    return true;
}

static const char *given_url(const struct profile *profile, const char *service_variable)
{
    const char *url = aws_variable(service_variable);
    return url ? url : profile_setting(profile, "AWS_ENDPOINT_URL", "endpoint_url");
}

static char *aws_url(const char *service, const char *region)
{
    bool is_in_china = strncmp(region, "cn-", 3) == 0;
    return text_format("https://%s.%s.amazonaws.com%s", service, region, is_in_china ? ".cn" : "");
}

static bool find_bucket_url(struct s3_endpoint *endpoint, const struct profile *profile,
                            struct bytes bucket, struct error *err)
{
    const char *given = given_url(profile, "AWS_ENDPOINT_URL_S3");
    if (!given && profile_get(profile, "services"))
        return error_set(err, "the AWS profile's \"services\" is not supported; set "
                              "AWS_ENDPOINT_URL_S3");
    /* The URL is not repeated, as it may hold a password. */
    if (given && ((strncmp(given, "http://", 7) != 0 && strncmp(given, "https://", 8) != 0) ||
                  strpbrk(given, "@?# \t\r\n")))
        return error_set(err, "the S3 endpoint must be like https://host:port");
    char *server = given ? text_duplicate(given) : aws_url("s3", endpoint->region);
    char *host = strstr(server, "://") + 3;
    for (size_t size = strlen(host); size > 0 && host[size - 1] == '/';)
        host[--size] = '\0';
    /* AWS's certificate covers one label before its own name, so no bucket with a dot. */
    const char *style = profile_get(profile, "s3.addressing_style");
    bool is_in_host = style && strcmp(style, "auto") != 0
                          ? strcmp(style, "virtual") == 0
                          : !given && !memchr(bucket.data, '.', bucket.size);
    endpoint->bucket_url = is_in_host ? text_format("%.*s%.*s.%s", (int)(host - server), server,
                                                    BYTES_ARG(bucket), host)
                                      : text_format("%s/%.*s", server, BYTES_ARG(bucket));
    free(server);
    return true;
}

static bool read_profile(struct s3_endpoint *endpoint, const struct profile *profile,
                         struct error *err)
{
    const char *region = aws_variable("AWS_REGION");
    if (!region)
        region = profile_setting(profile, "AWS_DEFAULT_REGION", "region");
    endpoint->region = text_duplicate(region ? region : "us-east-1");
    if (endpoint->region[strspn(endpoint->region, S3_KEY_CHARACTERS)])
        return error_set(err, "\"%s\" is not the name of a region", endpoint->region);

    const char *sts = given_url(profile, "AWS_ENDPOINT_URL_STS");
    endpoint->sts_url = sts ? text_duplicate(sts) : aws_url("sts", endpoint->region);
    const char *bundle = profile_setting(profile, "AWS_CA_BUNDLE", "ca_bundle");
    endpoint->ca_bundle = bundle ? text_duplicate(bundle) : NULL;

    const char *given = profile_setting(profile, "AWS_MAX_ATTEMPTS", "max_attempts");
    int64_t attempts = USUAL_ATTEMPTS;
    if (given && (!bytes_to_int(bytes_of(given), &attempts) || attempts < 1))
        return error_set(err, "AWS_MAX_ATTEMPTS or max_attempts must be a number from 1 up");
    endpoint->attempts = (int)MIN_OF(attempts, MAX_ATTEMPTS);
    return true;
}

bool s3_endpoint_find(struct s3_endpoint *endpoint, const char *url, struct error *err)
{
    *endpoint = (struct s3_endpoint){0};
    if (!s3_check_url(url, err))
        return false;
    struct bytes prefix = bytes_of(url + strlen(SCHEME));
    struct bytes bucket;
    (void)bytes_split(&prefix, '/', &bucket);
    bool needs_slash = prefix.size > 0 && prefix.data[prefix.size - 1] != '/';
    endpoint->prefix = text_format("%.*s%s", BYTES_ARG(prefix), needs_slash ? "/" : "");
    struct profile profile = {0};
    bool ok = profile_load(&profile, err) && read_profile(endpoint, &profile, err) &&
              find_bucket_url(endpoint, &profile, bucket, err);
    profile_free(&profile);
    return ok;
}

void s3_endpoint_free(struct s3_endpoint *endpoint)
{
    free(endpoint->region);
    free(endpoint->bucket_url);
    free(endpoint->prefix);
    free(endpoint->sts_url);
    free(endpoint->ca_bundle);
}
