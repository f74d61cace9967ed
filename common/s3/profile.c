#include "common/s3/profile.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/settings/properties.h"
#include "common/unicode.h"

#define FILE_MAX_BYTES (4U << 20)

const char *aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The config file says [profile NAME], and the credentials file [NAME]. */
static bool is_section_of(struct bytes line, const char *name)
{
    struct bytes rest = bytes_after(line, 1);
    struct bytes title = NO_BYTES;
    (void)bytes_split(&rest, ']', &title);
    title = bytes_trim(title);
    if (bytes_start_with(title, BYTES("profile ")))
        title = bytes_trim(bytes_after(title, strlen("profile ")));
    return bytes_equal(title, bytes_of(name));
}

static struct bytes plain_value(struct bytes value)
{
    for (size_t i = 1; i < value.size; i++)
        if (isblank(value.data[i - 1]) && (value.data[i] == '#' || value.data[i] == ';'))
            value.size = i;
    value = properties_file_trim(value);
    if (value.size >= 2 && (value.data[0] == '"' || value.data[0] == '\'') &&
        value.data[value.size - 1] == value.data[0])
        return (struct bytes){value.data + 1, value.size - 2};
    return value;
}

static void add_pair(struct buffer *pairs, struct bytes outer, struct bytes key, struct bytes value)
{
    size_t start = pairs->size;
    if (outer.size > 0)
        buffer_printf(pairs, "%.*s.", BYTES_ARG(outer));
    buffer_add(pairs, key);
    for (size_t i = start; i < pairs->size; i++)
        pairs->data[i] = (uint8_t)tolower(pairs->data[i]);
    buffer_add_byte(pairs, 0);
    buffer_add(pairs, value);
    buffer_add_byte(pairs, 0);
}

static struct bytes take_line(struct bytes *rest)
{
    struct bytes line = {rest->data, 0};
    while (line.size < rest->size && !strchr("\r\n", rest->data[line.size]))
        line.size++;
    *rest = bytes_after(*rest, line.size);
    *rest = bytes_after(*rest, bytes_start_with(*rest, BYTES("\r\n")) ? 2 : rest->size > 0);
    return line;
}

bool profile_parse(struct profile *profile, struct bytes text, const char *name, struct error *err)
{
    if (text.size > 0 && memchr(text.data, 0, text.size))
        return error_set(err, "it is not UTF-8 text; save it as UTF-8");
    struct bytes rest = utf8_skip_bom(text);
    struct bytes outer = NO_BYTES;
    bool is_wanted = false;
    for (size_t number = 1; rest.size > 0; number++) {
        struct bytes line = take_line(&rest);
        bool is_indented = line.size > 0 && isblank(line.data[0]);
        line = properties_file_trim(line);
        if (line.size == 0 || line.data[0] == '#' || line.data[0] == ';')
            continue;
        if (line.data[0] == '[') {
            is_wanted = is_section_of(line, name);
            profile->is_found |= is_wanted;
            outer = NO_BYTES;
            continue;
        }
        if (!is_wanted)
            continue;
        const uint8_t *equals = memchr(line.data, '=', line.size);
        if (!equals)
            return error_set(err, "line %zu is not KEY = VALUE", number);
        size_t key_size = (size_t)(equals - line.data);
        struct bytes key = properties_file_trim((struct bytes){line.data, key_size});
        struct bytes value = plain_value(bytes_after(line, key_size + 1));
        if (!is_indented)
            outer = value.size == 0 ? key : NO_BYTES;
        if (value.size > 0)
            add_pair(&profile->pairs, outer, key, value);
    }
    return true;
}

static bool add_file(struct profile *profile, const char *variable, const char *usual_name,
                     const char *name, struct error *err)
{
    const char *given = aws_variable(variable);
    const char *home = aws_variable("HOME");
    if (!given && !home)
        return true;
    char *path = !given ? text_format("%s/.aws/%s", home, usual_name)
                 : home && strncmp(given, "~/", 2) == 0 ? text_format("%s%s", home, given + 1)
                                                        : text_duplicate(given);
    struct buffer text = {0};
    bool ok = file_read(path, FILE_MAX_BYTES, &text, err)
                  ? profile_parse(profile, buffer_bytes(&text), name, err) ||
                        error_context(err, "%s", path)
                  : err->system_code == ENOENT || (!given && !file_exists(path));
    OPENSSL_cleanse(text.data, text.size);
    buffer_free(&text);
    free(path);
    return ok;
}

bool profile_load(struct profile *profile, struct error *err)
{
    const char *given = aws_variable("AWS_PROFILE");
    const char *name = given ? given : "default";
    if (!add_file(profile, "AWS_CONFIG_FILE", "config", name, err) ||
        !add_file(profile, "AWS_SHARED_CREDENTIALS_FILE", "credentials", name, err))
        return false;
    return !given || profile->is_found ||
           error_set(err, "AWS_PROFILE is \"%s\", and AWS's files have no such profile", name);
}

void profile_free(struct profile *profile)
{
    OPENSSL_cleanse(profile->pairs.data, profile->pairs.size);
    buffer_free(&profile->pairs);
}

const char *profile_get(const struct profile *profile, const char *key)
{
    const char *found = NULL;
    for (size_t at = 0; at < profile->pairs.size;) {
        const char *name = (const char *)profile->pairs.data + at;
        const char *value = name + strlen(name) + 1;
        if (strcmp(name, key) == 0)
            found = value;
        at += strlen(name) + strlen(value) + 2;
    }
    return found;
}

const char *profile_setting(const struct profile *profile, const char *variable, const char *key)
{
    const char *value = aws_variable(variable);
    return value ? value : profile_get(profile, key);
}
