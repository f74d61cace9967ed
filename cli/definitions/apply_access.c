/* The rights and the quotas of `gantry apply`. */
#include "admin/client/accounts.h"
#include "cli/definitions/apply.h"
#include "common/auth/policy.h"
#include "common/memory.h"

struct rights_change {
    struct application *application;
    const char *account;
    enum rights_list list;
    bool has_new;
    struct name_list removed;
};

static bool check_account(struct application *application, const char *name, struct error *err)
{
    struct session *session = application->session;
    if (!application->has_accounts) {
        const struct json *accounts = inquire_accounts(session->asker, &session->cluster, err);
        if (!accounts)
            return false;
        JSON_FOREACH (account, accounts)
            table_put(&application->accounts, json_text_field(account, "username"), application);
        json_free(accounts);
        application->has_accounts = true;
    }
    return table_get(&application->accounts, bytes_of(name)) ||
           error_set(err, "there is no account %s; make it with 'gantry account create'", name);
}

/* entries are JSON objects, joined by commas. */
static void write_acl(const struct rights_change *change, struct bytes entries, struct buffer *out)
{
    char *subject = text_format(SUBJECT_PREFIX "%s", change->account);
    json_open_object(out);
    json_put_text_field(out, "subject", bytes_of(subject));
    json_open_array_field(out, "policies");
    json_open_object(out);
    json_put_text_field(out, "policyType", bytes_of(rights_list_names[change->list]));
    json_open_array_field(out, "entries");
    buffer_add(out, entries);
    json_close_array(out);
    json_close_object(out);
    json_close_array(out);
    json_close_object(out);
    free(subject);
}

static bool fill_policy(const struct rights_change *change, struct bytes entries,
                        struct policy *policy, struct error *err)
{
    if (entries.size == 0)
        return true;
    struct buffer text = {0};
    write_acl(change, entries, &text);
    const struct json *acl = json_parse(buffer_bytes(&text), err);
    bool ok = acl && policy_add(policy, acl, err);
    json_free(acl);
    buffer_free(&text);
    return ok;
}

/* As in "Allow Pub Sub from 10.0.0.0/24". */
static void describe_entry(struct bytes text, struct buffer *out)
{
    struct error ignored;
    const struct json *entry = text.size ? json_parse(text, &ignored) : NULL;
    buffer_add(out, entry ? json_text_field(entry, "decision") : BYTES("none"));
    JSON_FOREACH (action, json_field(entry, "actions"))
        buffer_printf(out, " %.*s", BYTES_ARG(json_text(action)));
    buffer_add(out, json_first(json_field(entry, "sourceIps")) ? BYTES(" from") : NO_BYTES);
    JSON_FOREACH (source, json_field(entry, "sourceIps"))
        buffer_printf(out, " %.*s", BYTES_ARG(json_text(source)));
    json_free(entry);
}

static void note_entry(void *arg, struct bytes resource, struct bytes before, struct bytes after)
{
    struct rights_change *change = arg;
    struct buffer difference = {0};
    describe_entry(before, &difference);
    buffer_add(&difference, BYTES(" -> "));
    describe_entry(after, &difference);
    note_change(change->application, "%c %sright of %s to %.*s: %.*s",
                !before.size ? '+'
                : after.size ? '~'
                             : '-',
                change->list == RIGHTS_DEFAULT ? "default " : "", change->account,
                BYTES_ARG(resource), BYTES_ARG(buffer_bytes(&difference)));
    buffer_free(&difference);
    change->has_new |= after.size > 0;
    if (!after.size)
        name_list_add(&change->removed, resource);
}

/* New entries go first, so that a denial that replaces another leaves no gap. */
static bool make_rights(const struct rights_change *change, struct bytes entries, struct error *err)
{
    struct session *session = change->application->session;
    struct error gap = {0};
    struct account_change target = {session->asker, &session->cluster, change->account, &gap};
    struct buffer acl = {0};
    write_acl(change, entries, &acl);
    bool ok = !change->has_new || put_policy(&target, buffer_bytes(&acl), err);
    buffer_free(&acl);
    for (size_t i = 0; ok && i < change->removed.count; i++)
        ok = delete_policy(&target, rights_list_names[change->list], change->removed.names[i], err);
    return ok && (!*gap.text || error_set(err, "%s", gap.text));
}

static bool apply_list(struct application *application, const struct file_item *item,
                       enum rights_list list, struct error *err)
{
    struct rights_change change = {application, item->name, list};
    struct bytes wanted = buffer_bytes(&item->entries[list]);
    struct buffer held = {0};
    const struct json *acl = table_get(&application->present.policies, bytes_of(item->name));
    JSON_FOREACH (entry, entries_of(acl, list))
        json_put_value(&held, entry);
    struct policy *before = policy_new(), *after = policy_new();
    bool ok = fill_policy(&change, buffer_bytes(&held), before, err) &&
              fill_policy(&change, wanted, after, err);
    if (ok)
        policy_compare(before, after, note_entry, &change);
    ok = ok && (!application->makes || make_rights(&change, wanted, err));
    policy_free(before);
    policy_free(after);
    name_list_free(&change.removed);
    buffer_free(&held);
    return ok;
}

bool apply_rights(struct application *application, const struct file_item *item, struct error *err)
{
    return check_account(application, item->name, err) &&
           apply_list(application, item, RIGHTS_CUSTOM, err) &&
           apply_list(application, item, RIGHTS_DEFAULT, err);
}

static void add_limits(const struct quota *quota, struct sorted_map *traits)
{
    for (enum quota_limit limit = 0; quota && limit < QUOTA_LIMIT_COUNT; limit++) {
        if (quota->limits[limit] <= 0)
            continue;
        struct buffer text = {0};
        quota_add_limit_text(quota, limit, &text);
        traits_put(traits, quota_limit_names[limit], NO_BYTES, buffer_bytes(&text));
        buffer_free(&text);
    }
}

static bool check_quotas_work(const struct inventories *all, struct error *err)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].is.has_drain)
            return true;
    return error_set(err, "these brokers have no quotas");
}

bool apply_quota(struct application *application, const struct file_item *item, struct error *err)
{
    struct session *session = application->session;
    const struct quota *old = quota_list_find(&application->present.quotas, item->quota);
    struct sorted_map before = {0}, after = {0};
    struct buffer difference = {0};
    add_limits(old, &before);
    add_limits(item->quota, &after);
    bool ok = true;
    if (traits_describe_change(NULL, &before, &after, &difference)) {
        note_change(application, "%c quota of %s %s: %.*s",
                    !old               ? '+'
                    : after.view.count ? '~'
                                       : '-',
                    quota_kind_names[item->quota->kind], item->name,
                    BYTES_ARG(buffer_bytes(&difference)));
        ok = application->makes ? change_quota(session->asker, &session->cluster, item->quota, err)
                                : check_quotas_work(&application->present.inventories, err);
    }
    buffer_free(&difference);
    sorted_clear(&before);
    sorted_clear(&after);
    return ok;
}
