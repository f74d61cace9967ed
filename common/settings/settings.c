#include "common/settings.h"

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/settings/apache.h"
#include "common/settings/binding.h"
#include "common/settings/environment.h"
#include "common/settings/properties.h"
#include "common/settings/spelling.h"
#include "common/settings/value.h"

#define SETTINGS_FILE_MAX_BYTES (1 << 20)

struct settings *settings_new(void)
{
    struct settings *settings = NEW(struct settings);
    settings_refuse(settings, apache_refused_settings);
    return settings;
}

static char **text_slot(const struct binding *binding)
{
    return (char **)((char *)binding->values + binding->row->offset);
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    for (size_t i = 0; i < settings->count; i++) {
        free(settings->bindings[i].loaded);
        if (settings->bindings[i].values && settings->bindings[i].row->type == SETTING_TEXT) {
            free(*text_slot(&settings->bindings[i]));
            *text_slot(&settings->bindings[i]) = NULL;
        }
    }
    free(settings->bindings);
    free(settings);
}

void settings_bind(struct settings *settings, const struct setting *rows, void *values)
{
    for (const struct setting *row = rows; row->key; row++) {
        struct binding binding = {row, values};
        if (row->type == SETTING_TEXT)
            *text_slot(&binding) = NULL;
        struct error err;
        bool default_is_valid = setting_parse(row, NO_BYTES, values, &err);
        if (!default_is_valid)
            log_error("%s", err.text);
        INVARIANT(default_is_valid);
        settings->bindings = reallocate(settings->bindings, settings->count + 1, sizeof binding);
        settings->bindings[settings->count++] = binding;
    }
}

void settings_refuse(struct settings *settings, const struct refused_setting *rows)
{
    INVARIANT(settings->refusal_count < MAX_REFUSAL_TABLES);
    settings->refusals[settings->refusal_count++] = rows;
}

/* The key's first binding past after, which may be NULL. */
static struct binding *find_binding(const struct settings *settings, struct bytes key,
                                    const struct binding *after)
{
    for (size_t i = after ? (size_t)(after - settings->bindings) + 1 : 0; i < settings->count; i++)
        if (bytes_equal(key, bytes_of(settings->bindings[i].row->key)))
            return &settings->bindings[i];
    return NULL;
}

static bool matches(struct bytes key, const char *pattern_text)
{
    struct bytes pattern = bytes_of(pattern_text);
    if (pattern.data[pattern.size - 1] == '*') {
        pattern.size--;
        key.size = MIN_OF(key.size, pattern.size);
    }
    return bytes_equal_ignoring_case(key, pattern);
}

static const struct refused_setting *find_refusal(const struct settings *settings, struct bytes key)
{
    for (size_t i = settings->refusal_count; i-- > 0;)
        for (const struct refused_setting *row = settings->refusals[i]; row->key; row++)
            if (matches(key, row->key))
                return row;
    return NULL;
}

static bool is_harmless(const struct refused_setting *refusal, struct bytes value)
{
    struct bytes word;
    for (struct bytes rest = bytes_of(refusal->harmless); bytes_split(&rest, ' ', &word);)
        if (bytes_equal_ignoring_case(word, value))
            return true;
    return value.size == 0;
}

/* The value is left out: a misspelt key may hold a secret. */
static void warn_of_unused_key(const struct settings *settings, struct bytes key,
                               const char *origin)
{
    struct spelling spelling = {.written = key};
    for (size_t i = 0; i < settings->count; i++)
        spelling_consider(&spelling, bytes_of(settings->bindings[i].row->key));
    struct bytes known;
    for (struct bytes rest = bytes_of(apache_keys); bytes_split(&rest, ' ', &known);) {
        if (bytes_equal(known, key)) {
            log_warn("%s: %.*s is ignored: this Apache RocketMQ setting has no effect here", origin,
                     BYTES_ARG(key));
            return;
        }
        spelling_consider(&spelling, known);
    }
    if (spelling.nearest.data)
        log_warn("%s: unknown setting %.*s is ignored; did you mean %.*s?", origin, BYTES_ARG(key),
                 BYTES_ARG(spelling.nearest));
    else
        log_warn("%s: unknown setting %.*s is ignored", origin, BYTES_ARG(key));
}

/* Sets every binding of the key, or with store false only checks the value. */
static bool assign(struct settings *settings, struct bytes key, struct bytes value, bool store,
                   struct error *err)
{
    for (struct binding *at = NULL; (at = find_binding(settings, key, at));) {
        bool secret = at->row->flags & SETTING_SECRET;
        struct bytes text = secret ? properties_file_trim(value) : setting_clean(value);
        if (!setting_parse(at->row, text, store ? at->values : NULL, err))
            return false;
        if (store)
            at->given = text.size > 0;
        if (store && settings->loading) {
            free(at->loaded);
            at->loaded = bytes_duplicate(text);
            at->source = at->loaded_from = text.size ? settings->loading : SOURCE_DEFAULT;
        }
    }
    return true;
}

static bool set_or_report(struct settings *settings, struct bytes key, struct bytes value,
                          const char *origin, struct error *err)
{
    if (find_binding(settings, key, NULL))
        return assign(settings, key, value, false, err) && assign(settings, key, value, true, err);
    const struct refused_setting *refusal = find_refusal(settings, key);
    if (!refusal)
        warn_of_unused_key(settings, key, origin);
    else if (!is_harmless(refusal, setting_clean(value)))
        return error_set(err, "%.*s cannot be honoured, and is not safe to ignore: %s",
                         BYTES_ARG(key), refusal->reason);
    return true;
}

bool settings_set(struct settings *settings, struct bytes key, struct bytes value,
                  const char *origin, struct error *err)
{
    return set_or_report(settings, properties_file_trim(key), value, origin, err) ||
           error_context(err, "%s", origin);
}

struct file_reading {
    struct settings *settings;
    const char *path;
    size_t entries;
};

/* Java's syntax has no comments after a value, and no quotes round one. */
static void warn_of_stray_punctuation(const char *key, struct bytes value, const char *origin)
{
    if (value.size &&
        (value.data[0] == '"' || value.data[0] == '\'' || memmem(value.data, value.size, " #", 2) ||
         memmem(value.data, value.size, "\t#", 2)))
        log_warn("%s: quotes and # count as part of the value of %s", origin, key);
}

static bool set_from_file(void *context, struct bytes key, struct bytes value, size_t line,
                          struct error *err)
{
    struct file_reading *reading = context;
    reading->entries++;
    char *origin = text_format("%s: line %zu", reading->path, line);
    bool ok = set_or_report(reading->settings, key, value, origin, err);
    struct binding *binding = ok ? find_binding(reading->settings, key, NULL) : NULL;
    if (binding) {
        if (binding->file_line)
            log_warn("%s: %s replaces the value on line %zu", origin, binding->row->key,
                     binding->file_line);
        warn_of_stray_punctuation(binding->row->key, value, origin);
        binding->file_line = line;
    }
    free(origin);
    return ok;
}

bool settings_read_file(struct settings *settings, const char *path, struct error *err)
{
    for (size_t i = 0; i < settings->count; i++)
        settings->bindings[i].file_line = 0;
    struct buffer text = {0};
    struct file_reading reading = {settings, path};
    bool ok = file_read(path, SETTINGS_FILE_MAX_BYTES, &text, err) &&
              (properties_file_parse(buffer_bytes(&text), set_from_file, &reading, err) ||
               error_context(err, "%s", path));
    if (ok && reading.entries == 0)
        log_warn("%s holds no settings", path);
    buffer_free(&text);
    return ok;
}

/* The caller frees it. */
static char *key_of_variable(const struct settings *settings, struct bytes name)
{
    for (size_t i = 0; i < settings->count; i++)
        if (variable_names(name, bytes_of(settings->bindings[i].row->key)))
            return text_duplicate(settings->bindings[i].row->key);
    struct bytes known;
    for (struct bytes rest = bytes_of(apache_keys); bytes_split(&rest, ' ', &known);)
        if (variable_names(name, known))
            return bytes_duplicate(known);
    return variable_in_camel_case(name);
}

static bool read_environment(struct settings *settings, struct error *err)
{
    bool ok = true;
    struct bytes name, value;
    for (size_t at = 0; ok && variable_next(&at, &name, &value);) {
        char *key = key_of_variable(settings, name), *origin = bytes_duplicate(name);
        ok = settings_set(settings, bytes_of(key), value, origin, err);
        warn_of_stray_punctuation(key, value, origin);
        free(key);
        free(origin);
    }
    return ok;
}

static bool read_sources(struct settings *settings, const char *path, char *const *overrides,
                         size_t override_count, struct error *err)
{
    settings->loading = SOURCE_FILE;
    if (path && !settings_read_file(settings, path, err))
        return false;
    settings->loading = SOURCE_ENVIRONMENT;
    if (!read_environment(settings, err))
        return false;
    settings->loading = SOURCE_COMMAND_LINE;
    for (size_t i = 0; i < override_count; i++) {
        const char *equals = strchr(overrides[i], '=');
        if (!equals || equals == overrides[i])
            return error_set(err, "command line: expected key=value, not \"%s\"", overrides[i]);
        struct bytes key = {(const uint8_t *)overrides[i], (size_t)(equals - overrides[i])};
        if (!settings_set(settings, key, bytes_of(equals + 1), "command line", err))
            return false;
    }
    return true;
}

bool settings_load(struct settings *settings, const char *path, char *const *overrides,
                   size_t override_count, struct error *err)
{
    settings->path = path;
    settings->overrides = overrides;
    settings->override_count = override_count;
    bool ok = read_sources(settings, path, overrides, override_count, err);
    settings->loading = SOURCE_DEFAULT;
    return ok;
}

static bool check_live(void *settings, struct bytes key, struct bytes value, size_t line,
                       struct error *err)
{
    (void)line;
    const struct binding *binding = find_binding(settings, key, NULL);
    if (!binding)
        return error_set(err, "%.*s is not a setting here", BYTES_ARG(key));
    for (; binding; binding = find_binding(settings, key, binding))
        if (!(binding->row->flags & SETTING_LIVE))
            return error_set(err, "%s cannot change while running; edit the file and restart",
                             binding->row->key);
    return assign(settings, key, value, false, err);
}

bool settings_check_live(struct settings *settings, struct bytes text, struct error *err)
{
    return properties_file_parse(text, check_live, settings, err);
}

bool settings_override(struct settings *settings, struct bytes key, struct bytes value,
                       enum setting_source source, struct error *err)
{
    if (!check_live(settings, key, value, 0, err) || !assign(settings, key, value, true, err))
        return false;
    for (struct binding *at = NULL; (at = find_binding(settings, key, at));)
        at->source = source;
    return true;
}

void settings_revert(struct settings *settings, struct bytes key)
{
    const struct binding *binding = find_binding(settings, key, NULL);
    struct error checked_when_loaded;
    if (binding && binding->source >= SOURCE_RUNNING)
        INVARIANT(settings_override(settings, key, bytes_of(binding->loaded), binding->loaded_from,
                                    &checked_when_loaded));
}

enum setting_source settings_source(const struct settings *settings, const char *key)
{
    const struct binding *binding = find_binding(settings, bytes_of(key), NULL);
    return binding ? binding->source : SOURCE_DEFAULT;
}

void settings_dump_sources(const struct settings *settings, struct buffer *out)
{
    static const char *const words[] = {[SOURCE_FILE] = "file",
                                        [SOURCE_ENVIRONMENT] = "environment",
                                        [SOURCE_COMMAND_LINE] = "arguments",
                                        [SOURCE_RUNNING] = "until-restart",
                                        [SOURCE_GROUP] = "group"};
    for (size_t i = 0; i < settings->count; i++) {
        const struct binding *binding = &settings->bindings[i];
        if (binding->source != SOURCE_DEFAULT && !(binding->row->flags & SETTING_SECRET))
            properties_file_add(out, binding->row->key, bytes_of(words[binding->source]));
    }
}

static bool set_live(void *settings, struct bytes key, struct bytes value, size_t line,
                     struct error *err)
{
    (void)line;
    return settings_override(settings, key, value, SOURCE_RUNNING, err);
}

bool settings_update_live(struct settings *settings, struct bytes text, struct error *err)
{
    return settings_check_live(settings, text, err) &&
           properties_file_parse(text, set_live, settings, err);
}

bool settings_given(const struct settings *settings, const char *key)
{
    const struct binding *binding = find_binding(settings, bytes_of(key), NULL);
    return binding && binding->given;
}

void settings_dump(const struct settings *settings, struct buffer *out)
{
    for (size_t i = 0; i < settings->count; i++) {
        const struct binding *binding = &settings->bindings[i];
        bool first = find_binding(settings, bytes_of(binding->row->key), NULL) == binding;
        if (first && !(binding->row->flags & SETTING_SECRET))
            setting_dump(binding->row, binding->values, out);
    }
}

const struct setting *settings_row(const struct settings *settings, size_t index)
{
    return index < settings->count ? settings->bindings[index].row : NULL;
}
