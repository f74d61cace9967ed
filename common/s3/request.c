#include "common/s3/request.h"

#include <errno.h>
#include <openssl/evp.h>
#include <pthread.h>

#include "common/base64.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/random.h"
#include "common/s3/credentials.h"
#include "common/s3/endpoint.h"
#include "common/s3/xml.h"

#define XML_MAX_BYTES (8U << 20)
#define STALL_SECONDS 15
#define SLOW_STALL_SECONDS 300
#define FIRST_PAUSE_MS 200
#define THROTTLED_FIRST_PAUSE_MS 1000
#define PAUSE_MAX_MS 20000
#define REREAD_MS 1000
#define RENEW_AHEAD_MS 300000
#define RENEW_RETRY_MS 10000
/* So that a wrong clock cannot keep credentials past their end for long. */
#define RENEW_AT_LEAST_MS 900000

struct s3 {
    struct s3_endpoint endpoint;
    char *signing_scope;
    struct transfer_pool *pool;
    atomic_bool needs_md5;

    pthread_mutex_t lock;
    struct aws_credentials credentials;
    struct error no_credentials;
    int64_t sought_ms;
    int64_t renew_ms;
};

enum attempt_outcome {
    SUCCEEDED,
    FAILED,
    MAY_PASS,
    THROTTLED,
};

struct s3 *s3_open(const char *url, struct error *err)
{
    struct s3 *s3 = NEW(struct s3);
    pthread_mutex_init(&s3->lock, NULL);
    if (s3_endpoint_find(&s3->endpoint, url, err))
        s3->pool = transfer_pool_new(s3->endpoint.ca_bundle, err);
    if (!s3->pool) {
        s3_close(s3);
        return NULL;
    }
    s3->signing_scope = text_format("aws:amz:%s:s3", s3->endpoint.region);
    return s3;
}

void s3_cancel(struct s3 *s3)
{
    transfer_pool_cancel(s3->pool);
}

void s3_close(struct s3 *s3)
{
    if (!s3)
        return;
    transfer_pool_free(s3->pool);
    aws_credentials_free(&s3->credentials);
    s3_endpoint_free(&s3->endpoint);
    pthread_mutex_destroy(&s3->lock);
    free(s3->signing_scope);
    free(s3);
}

const char *s3_prefix(const struct s3 *s3)
{
    return s3->endpoint.prefix;
}

bool s3_needs_md5(const struct s3 *s3)
{
    return s3->needs_md5;
}

void s3_set_needs_md5(struct s3 *s3)
{
    s3->needs_md5 = true;
}

/* While the source fails, the old credentials serve until the server refuses them. */
static void renew_credentials(struct s3 *s3)
{
    struct aws_credentials found = {0};
    if (aws_credentials_find(&found, s3->pool, s3->endpoint.sts_url, &s3->no_credentials)) {
        aws_credentials_free(&s3->credentials);
        s3->credentials = found;
        *s3->no_credentials.text = '\0';
    }
    int64_t wait_ms = REREAD_MS;
    if (s3->credentials.expires_ms > 0) {
        wait_ms = s3->credentials.expires_ms - wall_ms() - RENEW_AHEAD_MS;
        wait_ms = MIN_OF(MAX_OF(wait_ms, RENEW_RETRY_MS), RENEW_AT_LEAST_MS);
    }
    s3->sought_ms = steady_ms();
    s3->renew_ms = s3->sought_ms + wait_ms;
}

static bool get_credentials(struct s3 *s3, struct aws_credentials *out, struct error *err)
{
    pthread_mutex_lock(&s3->lock);
    if (steady_ms() >= s3->renew_ms)
        renew_credentials(s3);
    *out = aws_credentials_copy(&s3->credentials);
    if (!out->access_key)
        *err = s3->no_credentials;
    pthread_mutex_unlock(&s3->lock);
    return out->access_key != NULL;
}

/* Whether there are others by now than those that the server has refused. */
static bool replace_credentials(struct s3 *s3, const struct aws_credentials *refused,
                                struct error *err)
{
    pthread_mutex_lock(&s3->lock);
    if (steady_ms() >= s3->sought_ms + REREAD_MS)
        renew_credentials(s3);
    const struct aws_credentials *now = &s3->credentials;
    bool differ = strcmp(now->secret_key, refused->secret_key) != 0 ||
                  !bytes_equal(bytes_of(now->token), bytes_of(refused->token));
    if (*s3->no_credentials.text)
        error_hint(err, "%s", s3->no_credentials.text);
    pthread_mutex_unlock(&s3->lock);
    return differ;
}

static bool is_one_of(const char *code, const char *const *codes)
{
    while (code && *codes && strcmp(code, *codes) != 0)
        codes++;
    return code && *codes;
}

/* The second is MinIO's name for a wrong CRC. */
static bool is_checksum_mismatch(const char *code)
{
    return is_one_of(code, (const char *const[]){"BadDigest", "XAmzContentChecksumMismatch", NULL});
}

static enum attempt_outcome outcome_of_error(const struct s3 *s3, const struct transfer *transfer,
                                             const char *code, struct error *err)
{
    static const char *const throttling[] = {"SlowDown", "Throttling", "ThrottlingException",
                                             "RequestLimitExceeded", NULL};
    static const char *const passing[] = {"RequestTimeout", "OperationAborted", "IncompleteBody",
                                          NULL};
    long status = transfer->status;
    if (*transfer->bucket_region && strcmp(transfer->bucket_region, s3->endpoint.region) != 0)
        error_hint(err, "set AWS_REGION=%s", transfer->bucket_region);
    if (code && strcmp(code, "RequestTimeTooSkewed") == 0)
        error_hint(err, "set this machine's clock");
    if (code && strcmp(code, "NoSuchKey") == 0)
        error_from_errno(err, ENOENT, "HTTP %ld NoSuchKey", status);
    if (status == 429 || is_one_of(code, throttling))
        return THROTTLED;
    return status == 200 || status == 408 || (status >= 500 && status != 501) ||
                   is_one_of(code, passing) || is_checksum_mismatch(code)
               ? MAY_PASS
               : FAILED;
}

static enum attempt_outcome outcome_of(const struct s3 *s3, const struct s3_request *request,
                                       const struct transfer *transfer, struct bytes answer,
                                       struct error *err)
{
    if (transfer->status / 100 == 2 && !request->answer_root)
        return SUCCEEDED;
    char *root = transfer->status == 200 ? xml_find(answer, request->answer_root) : NULL;
    if (root) {
        free(root);
        return SUCCEEDED;
    }
    /* The other elements of an error may repeat the token or the signed request. */
    char *code = xml_find(answer, "Error/Code");
    char *message = xml_find(answer, "Error/Message");
    if (code)
        error_set(err, "HTTP %ld %.64s: %.160s", transfer->status, code, message ? message : "");
    else
        error_set(err, "HTTP %ld, and no answer of S3's", transfer->status);
    enum attempt_outcome verdict = outcome_of_error(s3, transfer, code, err);
    if (request->has_wrong_checksum && is_checksum_mismatch(code))
        verdict = SUCCEEDED;
    free(message);
    free(code);
    return verdict;
}

static enum attempt_outcome attempt(struct s3 *s3, struct s3_request *request,
                                    struct transfer transfer, struct error *err)
{
    struct aws_credentials credentials;
    if (!get_credentials(s3, &credentials, err))
        return FAILED;
    char *token =
        credentials.token ? text_format("x-amz-security-token: %s", credentials.token) : NULL;
    transfer.headers[TRANSFER_MAX_HEADERS - 1] = token;
    transfer.access_key = credentials.access_key;
    transfer.secret_key = credentials.secret_key;
    size_t start = transfer.out->size;
    enum attempt_outcome verdict = MAY_PASS;
    if (transfer_run(s3->pool, &transfer, err))
        verdict =
            outcome_of(s3, request, &transfer, bytes_after(buffer_bytes(transfer.out), start), err);
    if (verdict == FAILED && (transfer.status == 400 || transfer.status == 403) &&
        replace_credentials(s3, &credentials, err))
        verdict = MAY_PASS;
    if (verdict != SUCCEEDED)
        transfer.out->size = start;
    request->status = transfer.status;
    request->content_length = transfer.content_length;
    request->whole_size = transfer.whole_size;
    memcpy(request->etag, transfer.etag, sizeof request->etag);
    memcpy(request->crc, transfer.crc, sizeof request->crc);
    free(token);
    aws_credentials_free(&credentials);
    return verdict;
}

static bool attempt_until_decided(struct s3 *s3, struct s3_request *request,
                                  const struct transfer *transfer, struct error *err)
{
    for (int tried = 1;; tried++) {
        enum attempt_outcome verdict = attempt(s3, request, *transfer, err);
        if (verdict == SUCCEEDED || verdict == FAILED || tried >= s3->endpoint.attempts)
            return verdict == SUCCEEDED;
        int64_t first_ms = verdict == THROTTLED ? THROTTLED_FIRST_PAUSE_MS : FIRST_PAUSE_MS;
        uint64_t longest_ms = (uint64_t)MIN_OF(first_ms << (tried - 1), PAUSE_MAX_MS);
        if (!transfer_pool_pause(s3->pool, (int64_t)(random_id() % longest_ms)))
            return false;
    }
}

static char *url_of(const struct s3 *s3, const struct s3_request *request, const char *query)
{
    const char *key = request->key;
    return text_format("%s/%s%s%s%s", s3->endpoint.bucket_url, key ? s3->endpoint.prefix : "",
                       key ? key : "", query ? "?" : "", query ? query : "");
}

static bool name_request(const struct s3 *s3, const struct s3_request *request, struct error *err)
{
    if (err->system_code != ENOENT || request->status != 404)
        err->system_code = EAGAIN;
    char *url = url_of(s3, request, NULL);
    error_context(err, "%s %.220s", request->method, url);
    free(url);
    return false;
}

bool s3_refuse_answer(const struct s3 *s3, const struct s3_request *request, const char *why,
                      struct error *err)
{
    error_set(err, "%s", why);
    return name_request(s3, request, err);
}

/* Every server checks this header, which the signature covers. SeaweedFS stores a part whose
 * x-amz-content-sha256 or CRC is wrong. */
static bool add_md5_header(struct buffer *header, struct bytes body)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    size_t size;
    if (!EVP_Q_digest(NULL, "MD5", "-fips", body.data, body.size, digest, &size))
        return false;
    buffer_add(header, BYTES("Content-MD5: "));
    base64_encode((struct bytes){digest, size}, header);
    buffer_add_byte(header, 0);
    return true;
}

bool s3_request(struct s3 *s3, struct s3_request *request, struct error *err)
{
    struct buffer md5 = {0};
    if (!request->checksum && request->body.size > 0 && !add_md5_header(&md5, request->body))
        return s3_refuse_answer(s3, request, "OpenSSL is set up without MD5", err);
    struct buffer unwanted = {0};
    char *url = url_of(s3, request, request->query);
    struct transfer transfer = {
        .method = request->method,
        .url = url,
        .headers = {"x-amz-content-sha256: UNSIGNED-PAYLOAD",
                    request->checksum ? request->checksum : (const char *)md5.data, request->range,
                    request->body.data ? "Content-Type: application/octet-stream" : NULL},
        .body = request->body,
        .signing_scope = s3->signing_scope,
        .stall_seconds = request->is_slow ? SLOW_STALL_SECONDS : STALL_SECONDS,
        .max_answer_bytes = MAX_OF(request->max_answer_bytes, XML_MAX_BYTES),
        .out = request->out ? request->out : &unwanted,
    };
    bool ok = attempt_until_decided(s3, request, &transfer, err);
    buffer_free(&unwanted);
    buffer_free(&md5);
    free(url);
    return ok || name_request(s3, request, err);
}
