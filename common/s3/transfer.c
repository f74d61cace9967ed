/* libcurl is loaded on first use. Linked, it and the 25 libraries behind it would add 4 MiB and
 * some milliseconds to every node and command, most of which have no bucket. */
#include "common/s3/transfer.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"

#define LIBRARY "libcurl.so.4"
/* The first that signs with the caller's x-amz-content-sha256. */
#define OLDEST_VERSION 0x075700
#define IDLE_MAX 16
#define CONNECT_MS 5000L
#define LOCAL_CONNECT_MS 1000L
#define STALL_BYTES_A_SECOND 1024L
#define SOCKET_BUFFER_BYTES (256L << 10)
#define PAUSE_STEP_MS 20

#define CURL_FUNCTIONS(X)                                                                          \
    X(global_init)                                                                                 \
    X(version_info)                                                                                \
    X(easy_init)                                                                                   \
    X(easy_reset)                                                                                  \
    X(easy_cleanup)                                                                                \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_perform)                                                                                \
    X(easy_strerror)                                                                               \
    X(slist_append)                                                                                \
    X(slist_free_all)

#define DECLARE(name) __typeof__(curl_##name) *name;
static struct {
    CURL_FUNCTIONS(DECLARE)
    struct error failure;
} curl;

struct transfer_pool {
    char *ca_bundle;
    atomic_bool is_cancelled;
    pthread_mutex_t lock;
    CURL *idle[IDLE_MAX];
    size_t idle_count;
};

struct answer_room {
    struct transfer *transfer;
    size_t room;
    bool is_too_large;
};

static void load_library(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        error_set(&curl.failure, "cannot load libcurl: %s", dlerror());
        error_hint(&curl.failure, "install the package libcurl4");
        return;
    }
#define FIND(name) curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name);
    CURL_FUNCTIONS(FIND)
    const curl_version_info_data *found = curl.version_info(CURLVERSION_NOW);
    if (found->version_num < OLDEST_VERSION)
        error_set(&curl.failure, "S3 needs libcurl 7.87 or later, and this is %s", found->version);
    else if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        error_set(&curl.failure, "cannot start libcurl");
}

struct transfer_pool *transfer_pool_new(const char *ca_bundle, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    if (*curl.failure.text) {
        *err = curl.failure;
        return NULL;
    }
    struct transfer_pool *pool = NEW(struct transfer_pool);
    pool->ca_bundle = ca_bundle ? text_duplicate(ca_bundle) : NULL;
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

void transfer_pool_free(struct transfer_pool *pool)
{
    if (!pool)
        return;
    while (pool->idle_count > 0)
        curl.easy_cleanup(pool->idle[--pool->idle_count]);
    pthread_mutex_destroy(&pool->lock);
    free(pool->ca_bundle);
    free(pool);
}

void transfer_pool_cancel(struct transfer_pool *pool)
{
    pool->is_cancelled = true;
}

bool transfer_pool_pause(struct transfer_pool *pool, int64_t pause_ms)
{
    for (; pause_ms > 0 && !pool->is_cancelled; pause_ms -= PAUSE_STEP_MS)
        usleep((useconds_t)MIN_OF(pause_ms, PAUSE_STEP_MS) * 1000);
    return !pool->is_cancelled;
}

static CURL *take_handle(struct transfer_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    CURL *handle = pool->idle_count > 0 ? pool->idle[--pool->idle_count] : curl.easy_init();
    pthread_mutex_unlock(&pool->lock);
    INVARIANT(handle);
    return handle;
}

static void return_handle(struct transfer_pool *pool, CURL *handle)
{
    curl.easy_reset(handle);
    pthread_mutex_lock(&pool->lock);
    bool is_kept = pool->idle_count < IDLE_MAX;
    if (is_kept)
        pool->idle[pool->idle_count++] = handle;
    pthread_mutex_unlock(&pool->lock);
    if (!is_kept)
        curl.easy_cleanup(handle);
}

static size_t take_body(char *data, size_t one, size_t size, void *arg)
{
    (void)one;
    struct answer_room *answer = arg;
    answer->is_too_large = size > answer->room;
    if (answer->is_too_large)
        return 0;
    answer->room -= size;
    buffer_add(answer->transfer->out, (struct bytes){(const uint8_t *)data, size});
    return size;
}

static size_t take_header(char *data, size_t one, size_t size, void *arg)
{
    (void)one;
    struct transfer *transfer = arg;
    struct bytes value = {(const uint8_t *)data, size};
    struct bytes name;
    if (!bytes_split(&value, ':', &name))
        return size;
    value = bytes_trim(value);
    struct bytes range;
    if (bytes_equal_ignoring_case(name, BYTES("Content-Range")) && bytes_split(&value, '/', &range))
        (void)bytes_to_int(value, &transfer->whole_size);
    else if (bytes_equal_ignoring_case(name, BYTES("ETag")))
        (void)snprintf(transfer->etag, sizeof transfer->etag, "%.*s", BYTES_ARG(value));
    else if (bytes_equal_ignoring_case(name, BYTES("x-amz-checksum-crc32")))
        (void)snprintf(transfer->crc, sizeof transfer->crc, "%.*s", BYTES_ARG(value));
    else if (bytes_equal_ignoring_case(name, BYTES("x-amz-bucket-region")))
        (void)snprintf(transfer->bucket_region, sizeof transfer->bucket_region, "%.*s",
                       BYTES_ARG(value));
    return size;
}

static int is_cancelled(void *arg, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct transfer_pool *pool = arg;
    return pool->is_cancelled;
}

static void set_connection(CURL *handle, struct transfer_pool *pool,
                           const struct transfer *transfer)
{
    curl.easy_setopt(handle, CURLOPT_URL, transfer->url);
    curl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "GantryMQ/" GANTRY_VERSION);
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS,
                     transfer->is_local ? LOCAL_CONNECT_MS : CONNECT_MS);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_A_SECOND);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)transfer->stall_seconds);
    curl.easy_setopt(handle, CURLOPT_BUFFERSIZE, SOCKET_BUFFER_BYTES);
    curl.easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, SOCKET_BUFFER_BYTES);
    curl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_cancelled);
    curl.easy_setopt(handle, CURLOPT_XFERINFODATA, pool);
    if (transfer->is_local)
        curl.easy_setopt(handle, CURLOPT_NOPROXY, "*");
    if (pool->ca_bundle)
        curl.easy_setopt(handle, CURLOPT_CAINFO, pool->ca_bundle);
}

static void set_request(CURL *handle, const struct transfer *transfer)
{
    curl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, transfer->method);
    curl.easy_setopt(handle, CURLOPT_NOBODY, (long)(strcmp(transfer->method, "HEAD") == 0));
    if (transfer->body.data) {
        curl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->body.size);
        curl.easy_setopt(handle, CURLOPT_POSTFIELDS, transfer->body.data);
    }
    if (transfer->signing_scope) {
        curl.easy_setopt(handle, CURLOPT_AWS_SIGV4, transfer->signing_scope);
        curl.easy_setopt(handle, CURLOPT_USERNAME, transfer->access_key);
        curl.easy_setopt(handle, CURLOPT_PASSWORD, transfer->secret_key);
    }
}

bool transfer_run(struct transfer_pool *pool, struct transfer *transfer, struct error *err)
{
    if (pool->is_cancelled)
        return error_from_errno(err, ECANCELED, "stopping");
    CURL *handle = take_handle(pool);
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < TRANSFER_MAX_HEADERS; i++)
        if (transfer->headers[i])
            headers = curl.slist_append(headers, transfer->headers[i]);
    char detail[CURL_ERROR_SIZE] = "";
    struct answer_room answer = {transfer, transfer->max_answer_bytes};
    *transfer->etag = *transfer->crc = *transfer->bucket_region = '\0';
    transfer->whole_size = -1;
    set_connection(handle, pool, transfer);
    set_request(handle, transfer);
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, &answer);
    curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, take_header);
    curl.easy_setopt(handle, CURLOPT_HEADERDATA, transfer);

    CURLcode code = curl.easy_perform(handle);
    curl_off_t length = -1;
    curl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &transfer->status);
    curl.easy_getinfo(handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    transfer->content_length = length;
    return_handle(pool, handle);
    curl.slist_free_all(headers);
    if (code == CURLE_OK)
        return true;
    if (pool->is_cancelled)
        return error_from_errno(err, ECANCELED, "stopping");
    if (answer.is_too_large)
        return error_set(err, "the answer has over %zu bytes", transfer->max_answer_bytes);
    return error_set(err, "%s", *detail ? detail : curl.easy_strerror(code));
}

void url_add_encoded(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte && byte < 0x80 && (isalnum(byte) || strchr("-._~", byte)))
            buffer_add_byte(out, byte);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}
