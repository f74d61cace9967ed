#include "common/s3/credentials.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <strings.h>

#include "common/file.h"
#include "common/json.h"
#include "common/memory.h"
#include "common/s3/profile.h"
#include "common/s3/xml.h"
#include "common/unicode.h"

#define ANSWER_MAX_BYTES (64U << 10)
#define STALL_SECONDS 5
#define CONTAINER_AGENT "http://169.254.170.2"
#define INSTANCE_AGENT "http://169.254.169.254"
#define INSTANCE_ROLES "latest/meta-data/iam/security-credentials/"
#define STS_RESULT "AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials/"

static void free_secret(char *secret)
{
    if (secret)
        OPENSSL_cleanse(secret, strlen(secret));
    free(secret);
}

static char *copy_of(const char *text)
{
    return text ? text_duplicate(text) : NULL;
}

struct aws_credentials aws_credentials_copy(const struct aws_credentials *credentials)
{
    return (struct aws_credentials){copy_of(credentials->access_key),
                                    copy_of(credentials->secret_key), copy_of(credentials->token),
                                    credentials->expires_ms};
}

void aws_credentials_free(struct aws_credentials *credentials)
{
    free(credentials->access_key);
    free_secret(credentials->secret_key);
    free_secret(credentials->token);
    *credentials = (struct aws_credentials){0};
}

static bool fits_header(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    return true;
}

/* A secret that was made from a file often ends with a line break, so each value is trimmed. */
static bool take(struct aws_credentials *out, const char *access_key, const char *secret_key,
                 const char *token, const char *expiration, struct error *err)
{
    struct bytes access = bytes_trim(bytes_of(access_key));
    struct bytes secret = bytes_trim(bytes_of(secret_key));
    struct bytes session = bytes_trim(bytes_of(token));
    if (access.size == 0 || secret.size == 0)
        return error_set(err, "the %s key is missing", access.size == 0 ? "access" : "secret");
    if (!fits_header(access) || !fits_header(secret) || !fits_header(session))
        return error_set(err, "a key or the token has a character that is not printable ASCII");
    *out = (struct aws_credentials){bytes_duplicate(access), bytes_duplicate(secret),
                                    session.size > 0 ? bytes_duplicate(session) : NULL,
                                    MAX_OF(aws_time_ms(expiration), 0)};
    return true;
}

/* Gives the answer's body without white space around it, for the caller to free. */
static char *ask(struct transfer_pool *pool, struct transfer transfer, struct error *err)
{
    struct buffer body = {0};
    transfer.out = &body;
    transfer.stall_seconds = STALL_SECONDS;
    transfer.max_answer_bytes = ANSWER_MAX_BYTES;
    bool ok = transfer_run(pool, &transfer, err);
    if (ok && transfer.status != 200) {
        char *code = xml_find(buffer_bytes(&body), "ErrorResponse/Error/Code");
        ok = error_set(err, "HTTP %ld%s%s", transfer.status, code ? " " : "", code ? code : "");
        free(code);
    }
    char *answer = ok ? bytes_duplicate(bytes_trim(buffer_bytes(&body))) : NULL;
    OPENSSL_cleanse(body.data, body.size);
    buffer_free(&body);
    return answer;
}

static const char *text_field(const struct json *object, const char *key)
{
    return (const char *)json_text_field(object, key).data;
}

static bool ask_agent(struct aws_credentials *out, struct transfer_pool *pool, const char *url,
                      const char *header, struct error *err)
{
    char *answer = ask(pool, (struct transfer){"GET", url, {header}, .is_local = true}, err);
    if (!answer)
        return false;
    struct error may_quote_a_secret;
    const struct json *json = json_parse(bytes_of(answer), &may_quote_a_secret);
    free_secret(answer);
    if (!json)
        return error_set(err, "the answer is no JSON");
    bool ok = take(out, text_field(json, "AccessKeyId"), text_field(json, "SecretAccessKey"),
                   text_field(json, "Token"), text_field(json, "Expiration"), err);
    json_free(json);
    return ok;
}

static char *read_token(const char *path, struct error *err)
{
    struct buffer text = {0};
    bool ok = file_read(path, ANSWER_MAX_BYTES, &text, err);
    struct bytes trimmed = bytes_trim(utf8_skip_bom(buffer_bytes(&text)));
    ok = ok && (fits_header(trimmed) || error_set(err, "%s is not one line of ASCII", path));
    char *token = ok ? bytes_duplicate(trimmed) : NULL;
    OPENSSL_cleanse(text.data, text.size);
    buffer_free(&text);
    return token;
}

static bool take_sts_answer(struct aws_credentials *out, struct bytes answer, struct error *err)
{
    char *fields[] = {
        xml_find(answer, STS_RESULT "AccessKeyId"), xml_find(answer, STS_RESULT "SecretAccessKey"),
        xml_find(answer, STS_RESULT "SessionToken"), xml_find(answer, STS_RESULT "Expiration")};
    bool ok = take(out, fields[0], fields[1], fields[2], fields[3], err);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        free_secret(fields[i]);
    return ok;
}

static bool from_web_identity(struct aws_credentials *out, struct transfer_pool *pool,
                              const char *sts_url, const struct profile *profile,
                              const char *token_path, struct error *err)
{
    const char *role = profile_setting(profile, "AWS_ROLE_ARN", "role_arn");
    const char *session = profile_setting(profile, "AWS_ROLE_SESSION_NAME", "role_session_name");
    if (!role)
        return error_set(err, "AWS_ROLE_ARN is not set");
    char *token = read_token(token_path, err);
    if (!token)
        return false;
    struct buffer form = {0};
    buffer_add(&form, BYTES("Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn="));
    url_add_encoded(&form, bytes_of(role));
    buffer_add(&form, BYTES("&RoleSessionName="));
    url_add_encoded(&form, bytes_of(session ? session : "gantry"));
    buffer_add(&form, BYTES("&WebIdentityToken="));
    url_add_encoded(&form, bytes_of(token));
    char *answer = ask(pool, (struct transfer){"POST", sts_url, .body = buffer_bytes(&form)}, err);
    bool ok = answer && take_sts_answer(out, bytes_of(answer), err);
    free_secret(answer);
    free_secret(token);
    OPENSSL_cleanse(form.data, form.size);
    buffer_free(&form);
    return ok;
}

/* As in AWS's SDKs, the container's token goes in the clear only to an agent on this machine. */
static bool is_safe_agent(const char *url)
{
    static const char *const agents[] = {"localhost", "169.254.170.2", "169.254.170.23", "[::1]",
                                         "[fd00:ec2::23]"};
    if (strncmp(url, "http://", 7) != 0)
        return strncmp(url, "https://", 8) == 0;
    const char *at = url + 7;
    size_t size = *at == '[' ? strcspn(at, "]") + 1 : strcspn(at, ":/");
    char *host = text_format("%.*s", (int)size, at);
    struct in_addr address;
    bool is_safe = inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
    for (size_t i = 0; i < COUNT_OF(agents); i++)
        is_safe |= strcmp(host, agents[i]) == 0;
    free(host);
    return is_safe && !memchr(at, '@', strcspn(at, "/"));
}

static bool from_container(struct aws_credentials *out, struct transfer_pool *pool, const char *url,
                           struct error *err)
{
    if (!is_safe_agent(url))
        return error_set(err, "its URL must use HTTPS, loopback, or the address of AWS's agent");
    const char *path = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    char *token =
        path ? read_token(path, err) : copy_of(aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    if (path && !token)
        return false;
    char *header = token ? text_format("Authorization: %s", token) : NULL;
    bool ok = fits_header(bytes_of(token)) ? ask_agent(out, pool, url, header, err)
                                           : error_set(err, "its token is not one line of ASCII");
    free_secret(header);
    free_secret(token);
    return ok;
}

static bool from_instance_role(struct aws_credentials *out, struct transfer_pool *pool,
                               const char *agent, const char *token, struct error *err)
{
    char *header = text_format("X-aws-ec2-metadata-token: %s", token);
    char *roles_url = text_format("%s" INSTANCE_ROLES, agent);
    char *role = ask(pool, (struct transfer){"GET", roles_url, {header}, .is_local = true}, err);
    char *url = role ? text_format("%s%s", roles_url, role) : NULL;
    bool ok = url && ask_agent(out, pool, url, header, err);
    free(url);
    free(role);
    free(roles_url);
    free_secret(header);
    return ok;
}

/* By version 2 of the metadata service, which every instance has. */
static bool from_instance(struct aws_credentials *out, struct transfer_pool *pool,
                          const struct profile *profile, struct error *err)
{
    const char *disabled = aws_variable("AWS_EC2_METADATA_DISABLED");
    if (disabled && strcasecmp(disabled, "true") == 0)
        return error_set(err, "AWS_EC2_METADATA_DISABLED is set");
    const char *given = profile_setting(profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                        "ec2_metadata_service_endpoint");
    const char *base = given ? given : INSTANCE_AGENT;
    char *agent = text_format("%s%s", base, base[strlen(base) - 1] == '/' ? "" : "/");
    char *url = text_format("%slatest/api/token", agent);
    struct transfer transfer = {
        "PUT", url, {"X-aws-ec2-metadata-token-ttl-seconds: 60"}, BYTES(""), .is_local = true};
    char *token = ask(pool, transfer, err);
    bool ok = token && (fits_header(bytes_of(token)) || error_set(err, "its token is no text")) &&
              from_instance_role(out, pool, agent, token, err);
    free_secret(token);
    free(url);
    free(agent);
    return ok;
}

static bool from_machine(struct aws_credentials *out, struct transfer_pool *pool,
                         const struct profile *profile, struct error *err)
{
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    char *url = path ? text_format(CONTAINER_AGENT "%s", path)
                     : copy_of(aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    if (url) {
        bool ok = from_container(out, pool, url, err);
        free(url);
        return ok || error_context(err, "no credentials from the container's agent");
    }
    if (from_instance(out, pool, profile, err))
        return true;
    error_context(err, "no AWS credentials in the variables or files, nor from an instance's role");
    return error_hint(err, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
}

static bool from_files_or_machine(struct aws_credentials *out, struct transfer_pool *pool,
                                  const char *sts_url, const struct profile *profile,
                                  struct error *err)
{
    const char *token_path =
        profile_setting(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    if (token_path)
        return from_web_identity(out, pool, sts_url, profile, token_path, err) ||
               error_context(err, "no credentials for the web identity");
    /* To pass over these would be to act as someone else than the operator meant. */
    static const char *const unsupported[] = {"role_arn", "credential_process", "sso_session",
                                              "sso_start_url"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (profile_get(profile, unsupported[i]))
            return error_set(err,
                             "the AWS profile's %s is not supported; have its keys written to the "
                             "credentials file, which is read again as it changes",
                             unsupported[i]);
    const char *access_key = profile_get(profile, "aws_access_key_id");
    const char *secret_key = profile_get(profile, "aws_secret_access_key");
    if (!access_key && !secret_key)
        return from_machine(out, pool, profile, err);
    return take(out, access_key, secret_key, profile_get(profile, "aws_session_token"), NULL,
                err) ||
           error_context(err, "the AWS profile");
}

bool aws_credentials_find(struct aws_credentials *out, struct transfer_pool *pool,
                          const char *sts_url, struct error *err)
{
    const char *access_key = aws_variable("AWS_ACCESS_KEY_ID");
    const char *secret_key = aws_variable("AWS_SECRET_ACCESS_KEY");
    if (access_key || secret_key)
        return take(out, access_key, secret_key, aws_variable("AWS_SESSION_TOKEN"), NULL, err) ||
               error_context(err, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    struct profile profile = {0};
    bool ok =
        profile_load(&profile, err) && from_files_or_machine(out, pool, sts_url, &profile, err);
    profile_free(&profile);
    return ok;
}
