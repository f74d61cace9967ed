#include "common/settings/audited.h"

#include "common/settings/properties.h"

struct audited_change {
    struct audit_entry *entry;
    struct buffer present; /* All the settings, as text. */
    bool unsets;
    struct bytes key;
    struct bytes after;
};

static bool note_if_changed(void *arg, struct bytes key, struct bytes before, size_t line,
                            struct error *err)
{
    (void)line, (void)err;
    const struct audited_change *change = arg;
    if (bytes_equal(key, change->key))
        audit_change(change->entry, "setting", key, before.data ? before : BYTES(""),
                     change->after);
    return true;
}

static bool note_key(void *arg, struct bytes key, struct bytes value, size_t line,
                     struct error *err)
{
    (void)line;
    struct audited_change *change = arg;
    change->key = key;
    change->after = change->unsets ? NO_BYTES : value;
    return properties_file_parse(buffer_bytes(&change->present), note_if_changed, change, err);
}

/* The dump has no secret setting, so neither has the entry. */
void audit_settings(struct audit_entry *entry, const struct settings *settings, struct bytes text,
                    bool unsets)
{
    struct audited_change change = {entry, .unsets = unsets};
    struct error unused;
    settings_dump(settings, &change.present);
    (void)properties_file_parse(text, note_key, &change, &unused);
    buffer_free(&change.present);
}
