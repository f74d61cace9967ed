/* Listings, which S3 gives in pages of at most 1,000 entries. Only IsTruncated tells the last page:
 * any other may be short, or empty. */
#include "common/memory.h"
#include "common/s3/request.h"
#include "common/s3/transfer.h"
#include "common/s3/xml.h"

static const struct page_shape {
    const char *root;
    const char *entry;
} shapes[] = {
    [S3_OBJECTS] = {"ListBucketResult", "Contents"},
    [S3_FOLDERS] = {"ListBucketResult", "CommonPrefixes"},
    [S3_UNFINISHED_UPLOADS] = {"ListMultipartUploadsResult", "Upload"},
};

struct paging {
    enum s3_listing what;
    const char *prefix;
    char *folder; /* With the prefix. */
    s3_visitor visit;
    void *arg;

    bool is_truncated;
    char *next; /* The continuation token, or the key marker. */
    char *next_upload_id;

    char *key;
    char *upload_id;
    int64_t size;
    int64_t modified_ms;
};

static void replace(char **field, const char *text)
{
    free(*field);
    *field = text && *text ? text_duplicate(text) : NULL;
}

static void end_entry(struct paging *listing)
{
    const char *key = listing->key;
    if (key && bytes_start_with(bytes_of(key), bytes_of(listing->folder)))
        listing->visit(listing->arg,
                       &(struct s3_entry){key + strlen(listing->prefix), (uint64_t)listing->size,
                                          listing->modified_ms, listing->upload_id});
    replace(&listing->key, NULL);
    replace(&listing->upload_id, NULL);
    listing->size = 0;
    listing->modified_ms = -1;
}

static void take_entry_field(struct paging *listing, const char *name, const char *text)
{
    if (!*name)
        end_entry(listing);
    else if (strcmp(name, "/Key") == 0 || strcmp(name, "/Prefix") == 0)
        replace(&listing->key, text);
    else if (strcmp(name, "/UploadId") == 0)
        replace(&listing->upload_id, text);
    else if (strcmp(name, "/LastModified") == 0)
        listing->modified_ms = aws_time_ms(text);
    else if (strcmp(name, "/Size") == 0)
        (void)bytes_to_int(bytes_of(text), &listing->size);
}

static void take_element(void *arg, const char *path, const char *text)
{
    struct paging *listing = arg;
    const char *entry = shapes[listing->what].entry;
    const char *name = strchr(path, '/');
    if (!name++)
        return;
    if (strcmp(name, "IsTruncated") == 0)
        listing->is_truncated = strcmp(text, "true") == 0;
    else if (strcmp(name, "NextContinuationToken") == 0 || strcmp(name, "NextKeyMarker") == 0)
        replace(&listing->next, text);
    else if (strcmp(name, "NextUploadIdMarker") == 0)
        replace(&listing->next_upload_id, text);
    else if (strncmp(name, entry, strlen(entry)) == 0)
        take_entry_field(listing, name + strlen(entry), text);
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(query, "%s%s=", query->size > 0 ? "&" : "", name);
    url_add_encoded(query, bytes_of(value));
}

/* In the order of the names. */
static char *next_query(const struct paging *listing)
{
    struct buffer query = {0};
    const char *folder = *listing->folder ? listing->folder : NULL;
    if (listing->what == S3_UNFINISHED_UPLOADS) {
        add_parameter(&query, "key-marker", listing->next);
        add_parameter(&query, "prefix", folder);
        add_parameter(&query, "upload-id-marker", listing->next_upload_id);
        add_parameter(&query, "uploads", "");
    } else {
        add_parameter(&query, "continuation-token", listing->next);
        add_parameter(&query, "delimiter", listing->what == S3_FOLDERS ? "/" : NULL);
        add_parameter(&query, "list-type", "2");
        add_parameter(&query, "prefix", folder);
    }
    buffer_add_byte(&query, 0);
    return (char *)query.data;
}

static bool list_page(struct s3 *s3, struct paging *listing, struct error *err)
{
    struct buffer page = {0};
    char *query = next_query(listing);
    struct s3_request request = {"GET", .query = query, .answer_root = shapes[listing->what].root,
                                 .out = &page};
    listing->is_truncated = false;
    bool ok =
        s3_request(s3, &request, err) && xml_walk(buffer_bytes(&page), take_element, listing, err);
    char *following = next_query(listing);
    if (ok && listing->is_truncated && (!listing->next || strcmp(query, following) == 0))
        ok =
            s3_refuse_answer(s3, &request, "the listing is cut short, and names no next page", err);
    free(following);
    free(query);
    buffer_free(&page);
    return ok;
}

bool s3_list(struct s3 *s3, const char *folder, enum s3_listing what, s3_visitor visit, void *arg,
             struct error *err)
{
    struct paging listing = {what,  s3_prefix(s3), text_format("%s%s", s3_prefix(s3), folder),
                             visit, arg,           .modified_ms = -1};
    bool ok;
    do
        ok = list_page(s3, &listing, err);
    while (ok && listing.is_truncated);
    free(listing.folder);
    free(listing.next);
    free(listing.next_upload_id);
    free(listing.key);
    free(listing.upload_id);
    return ok;
}
