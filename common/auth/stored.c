#include "common/auth/stored.h"

#define SECRET BYTES("secret")
#define TYPE BYTES("type")
#define STATUS BYTES("status")

static bool read_parts(struct bytes value, struct parts *parts, struct error *err)
{
    return parts_read(value, parts) || error_set(err, "its stored form is not known");
}

bool stored_user_read(struct bytes value, struct parts *parts, struct user *user, struct error *err)
{
    if (!read_parts(value, parts, err))
        return false;
    *user = (struct user){.secret = parts_get(parts, SECRET),
                          .is_super = bytes_equal(parts_get(parts, TYPE), BYTES("Super")),
                          .is_disabled = !bytes_equal(parts_get(parts, STATUS), BYTES("enable"))};
    return user->secret.data || error_set(err, "it has no secret");
}

static void put_user(struct parts *parts, const struct user *user, enum part_change giving,
                     enum part_change taking)
{
    parts_put(parts, SECRET, user->secret, taking);
    parts_put(parts, TYPE, user->is_super ? BYTES("Super") : BYTES("Normal"),
              user->is_super ? giving : taking);
    parts_put(parts, STATUS, user->is_disabled ? BYTES("disable") : BYTES("enable"),
              user->is_disabled ? taking : giving);
}

/* A value that cannot be read is replaced. */
static void read_for_edit(struct bytes old, struct parts *parts)
{
    if (parts_read(old, parts))
        return;
    parts_free(parts);
    *parts = (struct parts){0};
}

void stored_user_write(struct bytes old, const struct user *configured, const struct user *wanted,
                       struct buffer *out)
{
    struct parts parts = {0};
    read_for_edit(old, &parts);
    if (configured)
        put_user(&parts, configured, PART_SEED, PART_SEED);
    put_user(&parts, wanted, PART_EDIT, PART_REVOCATION);
    parts_write(&parts, out);
    parts_free(&parts);
}

/* A part's key is the policy's type, a colon and the resource. */
static void write_entry(void *out, struct bytes key, struct bytes entry)
{
    struct bytes type = NO_BYTES;
    bytes_split(&key, ':', &type);
    json_open_object(out);
    json_put_text_field(out, "policyType", type);
    json_open_array_field(out, "entries");
    json_put_raw(out, entry);
    json_close_array(out);
    json_close_object(out);
}

struct policy *stored_policy_read(struct bytes value, struct error *err)
{
    struct parts parts = {0};
    struct buffer acl = {0};
    struct policy *policy = NULL;
    if (read_parts(value, &parts, err)) {
        json_open_object(&acl);
        json_open_array_field(&acl, "policies");
        size_t empty_size = acl.size;
        parts_each(&parts, write_entry, &acl);
        bool is_empty = acl.size == empty_size;
        json_close_array(&acl);
        json_close_object(&acl);
        policy = policy_decode(is_empty ? NO_BYTES : buffer_bytes(&acl), err);
    }
    buffer_free(&acl);
    parts_free(&parts);
    return policy;
}

static bool lists_all(const struct json *list, const struct json *wanted)
{
    JSON_FOREACH (item, wanted) {
        bool is_listed = false;
        JSON_FOREACH (other, list)
            is_listed |= bytes_equal(json_text(item), json_text(other));
        if (!is_listed)
            return false;
    }
    return true;
}

/* Whether the entry may refuse something that the old one, if there is any, allowed. */
static bool takes_away(struct bytes old, struct bytes entry)
{
    struct error unused;
    const struct json *before = old.data ? json_parse(old, &unused) : NULL;
    const struct json *after = json_parse(entry, &unused);
    const struct json *sources = json_field(after, "sourceIps");
    const struct json *old_sources = json_field(before, "sourceIps");
    bool has_fewer_sources =
        json_first(sources) && (!json_first(old_sources) || !lists_all(sources, old_sources));
    bool takes = bytes_equal(json_text_field(after, "decision"), BYTES("Deny")) ||
                 (before && has_fewer_sources) ||
                 !lists_all(json_field(after, "actions"), json_field(before, "actions"));
    json_free(before);
    json_free(after);
    return takes;
}

struct policy_edit {
    struct parts parts;
    struct sorted_map gone;
};

static void note_present(void *gone, struct bytes key, struct bytes entry)
{
    (void)entry;
    sorted_put(gone, sorted_entry_new(key, BYTES(""), 0));
}

static void put_entry(void *arg, const char *type, struct bytes resource, struct bytes entry)
{
    struct policy_edit *edit = arg;
    struct buffer name = {0};
    buffer_printf(&name, "%s:", type);
    buffer_add(&name, resource);
    struct bytes key = buffer_bytes(&name), old = parts_get(&edit->parts, key);
    if (!bytes_equal(old, entry))
        parts_put(&edit->parts, key, entry, takes_away(old, entry) ? PART_REVOCATION : PART_EDIT);
    sorted_remove(&edit->gone, key);
    buffer_free(&name);
}

void stored_policy_write(struct bytes old, const struct policy *wanted, struct buffer *out)
{
    struct policy_edit edit = {0};
    read_for_edit(old, &edit.parts);
    if (wanted) {
        parts_each(&edit.parts, note_present, &edit.gone);
        policy_each(wanted, put_entry, &edit);
        SORTED_FOREACH (entry, &edit.gone.view)
            parts_put(&edit.parts, sorted_key(entry), NO_BYTES, PART_REVOCATION);
    } else {
        parts_remove_all(&edit.parts);
    }
    parts_write(&edit.parts, out);
    parts_free(&edit.parts);
    sorted_clear(&edit.gone);
}
