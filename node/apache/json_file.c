#include "node/apache/json_file.h"

#include <errno.h>
#include <libdeflate.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"

#define CONFIG_MAX_BYTES ((size_t)256 << 20)
#define MARK "gantryFormat"

void json_file_open(struct buffer *out, bool is_ours)
{
    json_open_object(out);
    if (is_ours)
        json_put_int_field(out, MARK, 1);
}

static bool read_document(const char *path, struct json_file *out, struct error *err)
{
    struct buffer text = {0};
    struct stat status = {0};
    if (file_read(path, CONFIG_MAX_BYTES, &text, err)) {
        out->root = json_parse(buffer_bytes(&text), err);
        if (!out->root)
            error_context(err, "%s", path);
    }
    if (out->root && stat(path, &status) == 0) {
        uint32_t crc = libdeflate_crc32(0, text.data, text.size);
        uint64_t written = (uint64_t)status.st_mtim.tv_sec & 0x3FFFFFFF;
        out->fingerprint = (int64_t)(1ull << 62 | written << 32 | crc);
    }
    buffer_free(&text);
    return out->root != NULL;
}

static bool fall_back(const char *path, bool nothing_known, struct json_file *out,
                      struct error *err)
{
    bool missing = err->system_code == ENOENT;
    if (!nothing_known) {
        if (!missing)
            log_warn("%s; it will be rebuilt from the commitlog", err->text);
        return true;
    }
    char *backup = text_format("%s.bak", path);
    struct error backup_err;
    bool restored = read_document(backup, out, &backup_err);
    if (restored)
        log_warn("%s; using %s", err->text, backup);
    else if (!missing)
        log_warn("%s, and it has no usable backup; starting without its content", err->text);
    free(backup);
    /* A file that is there but closed to us may be whole, so it must not be written over. */
    return restored || missing || err->system_code == 0;
}

static bool read_config(const struct store *store, const char *name, bool nothing_known, bool ours,
                        struct json_file *out, struct error *err)
{
    *out = (struct json_file){0};
    char *path = store_config_path(store, name);
    bool ok = read_document(path, out, err) || fall_back(path, nothing_known, out, err);
    free(path);
    if (out->root && (json_field(out->root, MARK) != NULL) != ours) {
        json_free(out->root);
        out->root = NULL;
    }
    return ok;
}

bool json_file_read(const struct store *store, const char *name, bool nothing_known,
                    struct json_file *out, struct error *err)
{
    return read_config(store, name, nothing_known, false, out, err);
}

const struct json *json_file_read_ours(const struct store *store, const char *name)
{
    struct json_file file;
    struct error err;
    (void)read_config(store, name, true, true, &file, &err);
    return file.root;
}
