#include "nameserver/kv/kv.h"

#include <errno.h>
#include <libgen.h>

#include "common/audit.h"
#include "common/file.h"
#include "common/json.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"

#define KV_FILE_MAX_BYTES (4 << 20)
#define MAX_WAITING_CHANGES 256

/* The parsed file is the only state. Each version of it is made by the writer from the one before,
 * never changes, and passes to the loop once it is durable. */
struct kv {
    char *path;
    struct workers *writer;
    const struct json *visible; /* The loop's. */
    const struct json *newest;  /* The writer's. */
    size_t waiting;
};

struct kv_change {
    struct kv *kv;
    struct request *request;
    struct bytes space;
    struct bytes key;
    struct bytes value; /* NO_BYTES deletes. */
    const struct json *result;
    struct error err;
};

static const struct json *member_named(const struct json *object, struct bytes name)
{
    JSON_FOREACH (member, object)
        if (member->key && bytes_equal(member->key->text, name))
            return member;
    return NULL;
}

static const struct json *namespaces_of(const struct json *document)
{
    return json_field(document, "configTable");
}

struct bytes kv_get(const struct kv *kv, struct bytes space, struct bytes key)
{
    return json_text(member_named(member_named(namespaces_of(kv->visible), space), key));
}

void kv_put_namespace(const struct kv *kv, struct bytes space, struct buffer *out)
{
    const struct json *table = member_named(namespaces_of(kv->visible), space);
    if (!table)
        return;
    json_open_object(out);
    json_put_key(out, BYTES("table"));
    json_put_value(out, table);
    json_close_object(out);
}

static void put_members_except(struct buffer *out, const struct json *object, struct bytes name)
{
    JSON_FOREACH (member, object) {
        if (member->key && !bytes_equal(member->key->text, name)) {
            json_put_key(out, member->key->text);
            json_put_value(out, member);
        }
    }
}

static void put_changed_document(struct buffer *out, const struct kv_change *change)
{
    const struct json *spaces = namespaces_of(change->kv->newest);
    json_open_object(out);
    json_open_object_field(out, "configTable");
    put_members_except(out, spaces, change->space);
    json_put_key(out, change->space);
    json_open_object(out);
    put_members_except(out, member_named(spaces, change->space), change->key);
    if (change->value.data) {
        json_put_key(out, change->key);
        json_put_text(out, change->value);
    }
    json_close_object(out);
    json_close_object(out);
    json_close_object(out);
}

static bool save(const char *path, struct bytes text, struct error *err)
{
    if (text.size > KV_FILE_MAX_BYTES)
        return error_set(err, "key-value settings are limited to %d bytes", KV_FILE_MAX_BYTES);
    char *copy = text_duplicate(path);
    bool ok = folder_create(dirname(copy), err) && file_replace_keeping_backup(path, text, err);
    free(copy);
    return ok;
}

static void write_change(void *arg)
{
    struct kv_change *change = arg;
    struct buffer text = {0};
    put_changed_document(&text, change);
    if (save(change->kv->path, buffer_bytes(&text), &change->err))
        change->result = json_parse(buffer_bytes(&text), &change->err);
    if (change->result)
        change->kv->newest = change->result;
    buffer_free(&text);
}

static void finish_change(void *arg)
{
    struct kv_change *change = arg;
    struct kv *kv = change->kv;
    kv->waiting--;
    if (change->result) {
        json_free(kv->visible);
        kv->visible = change->result;
        reply_ok(change->request);
    } else {
        log_error("%s", change->err.text);
        reply_error(change->request, RES_SYSTEM_ERROR, "%s", change->err.text);
    }
    free(change);
}

static void handle_change(void *module, struct request *request)
{
    struct kv *kv = module;
    if (kv->waiting == MAX_WAITING_CHANGES) {
        reply_error(request, RES_SYSTEM_BUSY, "%d changes already wait for the disk",
                    MAX_WAITING_CHANGES);
        return;
    }
    request = request_keep(request);
    struct field_reader reader = {&request->frame};
    struct kv_change wanted = {.kv = kv, .request = request};
    wanted.space = need_text(&reader, "namespace");
    wanted.key = need_text(&reader, "key");
    if (request->frame.code == REQ_PUT_KV_CONFIG)
        wanted.value = need_text(&reader, "value");
    if (reply_if_bad_fields(request, &reader))
        return;
    if (!wanted.value.data && kv->waiting == 0 && !kv_get(kv, wanted.space, wanted.key).data) {
        reply_ok(request);
        return;
    }
    audit_change(request->to.audit, "key", wanted.key, kv_get(kv, wanted.space, wanted.key),
                 wanted.value);
    struct kv_change *change = NEW(struct kv_change);
    *change = wanted;
    kv->waiting++;
    workers_run(kv->writer, write_change, finish_change, change);
}

static void handle_get(void *kv, struct request *request)
{
    struct field_reader reader = {&request->frame};
    struct bytes space = need_text(&reader, "namespace");
    struct bytes key = need_text(&reader, "key");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct bytes value = kv_get(kv, space, key);
    if (!value.data) {
        reply_error(request, RES_QUERY_NOT_FOUND, "namespace %.*s has no key %.*s",
                    BYTES_ARG(space), BYTES_ARG(key));
        return;
    }
    struct fields fields = {0};
    fields_add(&fields, "value", value);
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

static void handle_list(void *kv, struct request *request)
{
    struct field_reader reader = {&request->frame};
    struct bytes space = need_text(&reader, "namespace");
    if (reply_if_bad_fields(request, &reader))
        return;
    struct buffer body = {0};
    kv_put_namespace(kv, space, &body);
    if (body.size)
        reply(request, RES_SUCCESS, NULL, buffer_bytes(&body));
    else
        reply_error(request, RES_QUERY_NOT_FOUND, "there is no namespace %.*s", BYTES_ARG(space));
    buffer_free(&body);
}

const struct request_type kv_requests[] = {
    {REQ_PUT_KV_CONFIG, "put_kv", NEEDS_ADMIN, 0, handle_change},
    {REQ_DELETE_KV_CONFIG, "delete_kv", NEEDS_ADMIN, 0, handle_change},
    {REQ_GET_KV_CONFIG, "get_kv", NEEDS_ACCOUNT, 0, handle_get},
    {REQ_GET_KVLIST_BY_NAMESPACE, "list_kv", NEEDS_ACCOUNT, 0, handle_list},
    {0},
};

/* Leaves *document NULL for a file that is missing or empty. */
static bool load(const char *path, const struct json **document, struct error *err)
{
    struct buffer text = {0};
    bool ok = file_read(path, KV_FILE_MAX_BYTES, &text, err) || err->system_code == ENOENT;
    if (ok && bytes_trim(buffer_bytes(&text)).size) {
        *document = json_parse(buffer_bytes(&text), err);
        ok = *document || error_context(err, "%s", path);
    }
    buffer_free(&text);
    if (*document && (*document)->first && !namespaces_of(*document))
        return error_set(err, "%s has no configTable; is it a kvConfig.json?", path);
    return ok;
}

struct kv *kv_open(struct loop *loop, const char *path, struct error *err)
{
    /* Apache rewrites the file in place, so after a crash only its backup may have content. */
    const struct json *document = NULL;
    char *backup = text_format("%s.bak", path);
    bool ok = load(path, &document, err) && (document || load(backup, &document, err));
    free(backup);
    if (!ok) {
        json_free(document);
        return NULL;
    }
    struct kv *kv = NEW(struct kv);
    *kv = (struct kv){text_duplicate(path), workers_new(loop, "kv", 1), document, document};
    return kv;
}

void kv_close(struct kv *kv)
{
    if (!kv)
        return;
    workers_free(kv->writer);
    json_free(kv->visible);
    free(kv->path);
    free(kv);
}
