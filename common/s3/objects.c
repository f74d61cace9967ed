/* Reading, writing and deleting objects, in one request or in parts. */
#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>

#include "common/base64.h"
#include "common/memory.h"
#include "common/s3/request.h"
#include "common/s3/transfer.h"
#include "common/s3/xml.h"

/* S3 wants at least 5 MiB in every part but the last, and some servers want them equal. */
#define PART_BYTES (8U << 20)
#define MAX_PARTS 10000
#define CRC_HEADER "x-amz-checksum-crc32: "

struct s3_upload {
    struct s3 *s3;
    char *key;
    char *id; /* NULL before the first part, and once it is complete. */
    bool uses_crc;
    int part_count;
    uint64_t size;
    struct buffer part;
    struct buffer completion;
};

bool s3_put(struct s3 *s3, const char *key, struct bytes content, struct error *err)
{
    struct s3_request request = {"PUT", key, .body = content.data ? content : BYTES("")};
    /* A web server that is none of S3's may say 200 to anything. */
    return s3_request(s3, &request, err) &&
           (*request.etag || s3_refuse_answer(s3, &request, "the answer has no ETag", err));
}

bool s3_get(struct s3 *s3, const char *key, size_t max_bytes, struct buffer *out, struct error *err)
{
    struct s3_request request = {"GET", key, .max_answer_bytes = max_bytes, .out = out};
    return s3_request(s3, &request, err);
}

/* Frees the header. Status 416 says that the object ends before the range begins. */
static bool get_part(struct s3 *s3, const char *key, char *header, size_t size, struct buffer *out,
                     uint64_t *object_size, struct error *err)
{
    size_t start = out->size;
    buffer_reserve(out, size);
    struct s3_request request = {"GET", key, .range = header, .max_answer_bytes = size, .out = out};
    bool ok = s3_request(s3, &request, err);
    free(header);
    *object_size = (uint64_t)MAX_OF(request.whole_size, 0);
    if (!ok)
        return request.status == 416;
    size_t got = out->size - start;
    if (got == 0 || (request.status == 206 && got <= size && request.whole_size >= 0))
        return true;
    out->size = start;
    return s3_refuse_answer(s3, &request, "the server ignores ranges", err);
}

bool s3_get_range(struct s3 *s3, const char *key, uint64_t offset, size_t size, struct buffer *out,
                  struct error *err)
{
    if (size == 0)
        return true;
    uint64_t object_size;
    char *header = text_format("Range: bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    return get_part(s3, key, header, size, out, &object_size, err);
}

bool s3_get_tail(struct s3 *s3, const char *key, size_t size, struct buffer *out,
                 uint64_t *object_size, struct error *err)
{
    return get_part(s3, key, text_format("Range: bytes=-%zu", size), size, out, object_size, err);
}

bool s3_delete(struct s3 *s3, const char *key, struct error *err)
{
    struct s3_request request = {"DELETE", key};
    return s3_request(s3, &request, err) || err->system_code == ENOENT;
}

/* part_number is 0 for the upload as a whole. */
static bool request_of_upload(struct s3 *s3, struct s3_request *request, int part_number,
                              const char *upload_id, struct error *err)
{
    struct buffer query = {0};
    if (part_number > 0)
        buffer_printf(&query, "partNumber=%d&", part_number);
    buffer_add(&query, BYTES("uploadId="));
    url_add_encoded(&query, bytes_of(upload_id));
    buffer_add_byte(&query, 0);
    request->query = (const char *)query.data;
    bool ok = s3_request(s3, request, err);
    buffer_free(&query);
    return ok;
}

bool s3_abort(struct s3 *s3, const char *key, const char *upload_id, struct error *err)
{
    struct s3_request request = {"DELETE", key};
    return request_of_upload(s3, &request, 0, upload_id, err) || request.status == 404;
}

struct s3_upload *s3_upload_new(struct s3 *s3, const char *key)
{
    struct s3_upload *upload = NEW(struct s3_upload);
    upload->s3 = s3;
    upload->key = text_duplicate(key);
    buffer_add(&upload->completion, BYTES("<CompleteMultipartUpload "
                                          "xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"));
    return upload;
}

/* Such an answer may be to the CRC itself, and would then stop every later upload too. */
static void distrust_crc(const struct s3_upload *upload, const struct s3_request *failed)
{
    if (upload->uses_crc &&
        (failed->status == 200 || failed->status == 400 || failed->status == 501))
        s3_set_needs_md5(upload->s3);
}

static bool create_upload(struct s3_upload *upload, struct error *err)
{
    struct buffer answer = {0};
    struct s3_request request = {"POST",
                                 upload->key,
                                 "uploads=",
                                 .body = BYTES(""),
                                 .checksum =
                                     upload->uses_crc ? "x-amz-checksum-algorithm: CRC32" : NULL,
                                 .answer_root = "InitiateMultipartUploadResult/UploadId",
                                 .out = &answer};
    if (s3_request(upload->s3, &request, err))
        upload->id = xml_find(buffer_bytes(&answer), request.answer_root);
    else
        distrust_crc(upload, &request);
    buffer_free(&answer);
    return upload->id != NULL;
}

static void abort_upload(struct s3_upload *upload)
{
    struct error left_for_the_sweep;
    if (upload->id)
        (void)s3_abort(upload->s3, upload->key, upload->id, &left_for_the_sweep);
    free(upload->id);
    upload->id = NULL;
}

static bool refuses_wrong_crc(const struct s3_upload *upload, struct error *err)
{
    struct s3_request request = {"PUT", upload->key, .body = BYTES("probe"),
                                 .checksum = CRC_HEADER "AAAAAA==", .has_wrong_checksum = true};
    if (request_of_upload(upload->s3, &request, 1, upload->id, err) && request.status == 400)
        return true;
    distrust_crc(upload, &request);
    return false;
}

/* MD5 would take almost a third of the archiver's time, but some servers ignore a CRC. Each upload
 * asks for its own proof, as another server may have taken over the address. */
static bool begin_parts(struct s3_upload *upload, struct error *err)
{
    upload->uses_crc = !s3_needs_md5(upload->s3);
    if (upload->uses_crc && create_upload(upload, err) && refuses_wrong_crc(upload, err))
        return true;
    abort_upload(upload);
    upload->uses_crc = false;
    return create_upload(upload, err);
}

static void add_crc_header(struct buffer *header, struct bytes body)
{
    uint8_t crc[4];
    store_be32(crc, libdeflate_crc32(0, body.data, body.size));
    buffer_add(header, BYTES(CRC_HEADER));
    base64_encode((struct bytes){crc, sizeof crc}, header);
    buffer_add_byte(header, 0);
}

static bool put_part(struct s3_upload *upload, struct s3_request *request, struct error *err)
{
    if (!request_of_upload(upload->s3, request, upload->part_count + 1, upload->id, err))
        return false;
    if (!*request->etag || strpbrk(request->etag, "<&"))
        return s3_refuse_answer(upload->s3, request, "the answer has no proper ETag", err);
    /* Behind a load balancer, a part may reach another server than the probe did. */
    if (upload->uses_crc && strcmp(request->crc, request->checksum + strlen(CRC_HEADER)) != 0)
        return s3_refuse_answer(upload->s3, request, "the answer does not confirm the CRC", err);
    buffer_printf(&upload->completion, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag>",
                  ++upload->part_count, request->etag);
    if (upload->uses_crc)
        buffer_printf(&upload->completion, "<ChecksumCRC32>%s</ChecksumCRC32>", request->crc);
    buffer_add(&upload->completion, BYTES("</Part>"));
    upload->part.size = 0;
    return true;
}

static bool send_part(struct s3_upload *upload, struct error *err)
{
    if (upload->part_count == MAX_PARTS)
        return error_from_errno(err, EFBIG, "cannot upload %s", upload->key);
    if (!upload->id && !begin_parts(upload, err))
        return false;
    struct buffer header = {0};
    if (upload->uses_crc)
        add_crc_header(&header, buffer_bytes(&upload->part));
    struct s3_request request = {"PUT", upload->key, .body = buffer_bytes(&upload->part),
                                 .checksum = (const char *)header.data};
    bool ok = put_part(upload, &request, err);
    if (!ok)
        distrust_crc(upload, &request);
    buffer_free(&header);
    return ok;
}

bool s3_upload_add(struct s3_upload *upload, struct bytes bytes, struct error *err)
{
    upload->size += bytes.size;
    while (bytes.size > 0) {
        if (upload->part.size == PART_BYTES && !send_part(upload, err))
            return false;
        size_t taken = MIN_OF(bytes.size, PART_BYTES - upload->part.size);
        buffer_add(&upload->part, (struct bytes){bytes.data, taken});
        bytes = bytes_after(bytes, taken);
    }
    return true;
}

/* If the first answer was lost, the retry finds no such upload. The check that follows decides. */
static bool complete_parts(struct s3_upload *upload, struct error *err)
{
    if (!send_part(upload, err))
        return false;
    buffer_add(&upload->completion, BYTES("</CompleteMultipartUpload>"));
    struct s3_request request = {"POST", upload->key, .body = buffer_bytes(&upload->completion),
                                 .answer_root = "CompleteMultipartUploadResult", .is_slow = true};
    if (!request_of_upload(upload->s3, &request, 0, upload->id, err) && request.status != 404) {
        distrust_crc(upload, &request);
        return false;
    }
    free(upload->id);
    upload->id = NULL;
    return true;
}

bool s3_upload_finish(struct s3_upload *upload, struct error *err)
{
    if (!(upload->id ? complete_parts(upload, err)
                     : s3_put(upload->s3, upload->key, buffer_bytes(&upload->part), err)))
        return false;
    struct s3_request request = {"HEAD", upload->key};
    return s3_request(upload->s3, &request, err) &&
           (request.content_length == (int64_t)upload->size ||
            s3_refuse_answer(upload->s3, &request, "its size is not what was uploaded", err));
}

void s3_upload_free(struct s3_upload *upload)
{
    if (!upload)
        return;
    abort_upload(upload);
    buffer_free(&upload->part);
    buffer_free(&upload->completion);
    free(upload->key);
    free(upload);
}
