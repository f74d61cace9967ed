/* gantry account allow, deny and revoke. */
#include "admin/client/accounts.h"
#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "common/auth/policy.h"
#include "common/memory.h"

struct rights_options {
    struct session_options session;
    struct option_list sources;
    bool by_default;
};

#define AT(member) offsetof(struct rights_options, member)
#define DEFAULT_OPTION                                                                             \
    {                                                                                              \
        "default", 0, OPTION_FLAG, AT(by_default), NULL,                                           \
            "Of the entries that count only where no other fits"                                   \
    }

static const struct option_row put_rows[] = {
    {"from", 0, OPTION_LIST, AT(sources), "ADDRESS",
     "Only for clients at this address or in this network, such as 10.0.0.0/24"},
    DEFAULT_OPTION,
    SESSION_OPTION,
    {NULL},
};

static const struct option_row revoke_rows[] = {DEFAULT_OPTION, SESSION_OPTION, {NULL}};

static const char *policy_type(const struct session *session)
{
    return ((const struct rights_options *)session->options)->by_default ? "Default" : "Custom";
}

static struct account_change change_of(struct session *session)
{
    return (struct account_change){session->asker, &session->cluster, session->arguments.items[0],
                                   &session->gap};
}

/* An empty item stays, so that the check refuses it: a list of no addresses would mean all. */
static void put_items(struct buffer *out, const char *list)
{
    struct bytes rest = bytes_of(list), item;
    if (rest.size == 0)
        json_put_text(out, rest);
    while (bytes_split(&rest, ',', &item))
        json_put_text(out, item);
}

static void write_acl(const struct session *session, const char *decision, struct buffer *out)
{
    const struct rights_options *options = session->options;
    struct arguments arguments = session->arguments;
    json_open_object(out);
    json_open_array_field(out, "policies");
    json_open_object(out);
    json_put_text_field(out, "policyType", bytes_of(policy_type(session)));
    json_open_array_field(out, "entries");
    for (size_t i = 2; i < arguments.count; i++) {
        json_open_object(out);
        json_put_text_field(out, "resource", bytes_of(arguments.items[i]));
        json_open_array_field(out, "actions");
        put_items(out, arguments.items[1]);
        json_close_array(out);
        json_open_array_field(out, "sourceIps");
        for (size_t n = 0; n < options->sources.count; n++)
            put_items(out, options->sources.items[n]);
        json_close_array(out);
        json_put_text_field(out, "decision", bytes_of(decision));
        json_close_object(out);
    }
    json_close_array(out);
    json_close_object(out);
    json_close_array(out);
    json_close_object(out);
}

static bool add_text(struct policy *policy, struct bytes text, struct error *err)
{
    const struct json *acl = json_parse(text, err);
    bool ok = acl && policy_add(policy, acl, err);
    json_free(acl);
    return ok;
}

/* Adds the account's present entries to each of the two. */
static bool read_present(struct session *session, struct policy *one, struct policy *other,
                         struct error *err)
{
    const struct json *acls = session_need_cluster(session, err)
                                  ? inquire_policies(session->asker, &session->cluster, err)
                                  : NULL;
    char *subject = text_format(SUBJECT_PREFIX "%s", session->arguments.items[0]);
    bool ok = acls != NULL;
    JSON_FOREACH (acl, acls)
        if (ok && bytes_equal(json_text_field(acl, "subject"), bytes_of(subject)))
            ok = policy_add(one, acl, err) && policy_add(other, acl, err);
    free(subject);
    json_free(acls);
    return ok;
}

static bool list_has(const struct json *list, struct bytes wanted)
{
    JSON_FOREACH (item, list)
        if (bytes_equal(json_text(item), wanted))
            return true;
    return false;
}

static bool lists_all_of(const struct json *list, const struct json *wanted)
{
    JSON_FOREACH (item, wanted)
        if (!list_has(list, json_text(item)))
            return false;
    return true;
}

/* Whether the entry decides every request that the old one did. */
static bool covers(const struct json *entry, const struct json *old)
{
    const struct json *actions = json_field(entry, "actions");
    const struct json *sources = json_field(entry, "sourceIps");
    const struct json *old_sources = json_field(old, "sourceIps");
    return (list_has(actions, BYTES("All")) || lists_all_of(actions, json_field(old, "actions"))) &&
           (!sources || (old_sources && lists_all_of(sources, old_sources)));
}

static void note_lifted_denial(void *lifted, struct bytes resource, struct bytes before,
                               struct bytes after)
{
    struct error unused;
    const struct json *old = before.data ? json_parse(before, &unused) : NULL;
    const struct json *entry = json_parse(after, &unused);
    if (bytes_equal(json_text_field(old, "decision"), BYTES("Deny")) && !covers(entry, old))
        error_set(lifted,
                  "%.*s has one entry, so this would lift the denial of other actions or "
                  "addresses; name those too, or first run 'gantry account revoke'",
                  BYTES_ARG(resource));
    json_free(old);
    json_free(entry);
}

static bool check_keeps_denials(struct session *session, struct bytes acl, struct error *err)
{
    struct policy *before = policy_new(), *after = policy_new();
    struct error lifted = {0};
    bool ok = read_present(session, before, after, err) && add_text(after, acl, err);
    if (ok)
        policy_compare(before, after, note_lifted_denial, &lifted);
    policy_free(before);
    policy_free(after);
    return ok && (!*lifted.text || error_set(err, "%s", lifted.text));
}

static bool put(struct session *session, const char *decision, struct error *err)
{
    struct account_change change = change_of(session);
    struct policy *given = policy_new();
    struct buffer acl = {0};
    write_acl(session, decision, &acl);
    bool ok = (add_text(given, buffer_bytes(&acl), err) || session_misused(session)) &&
              check_keeps_denials(session, buffer_bytes(&acl), err) &&
              put_policy(&change, buffer_bytes(&acl), err);
    policy_free(given);
    buffer_free(&acl);
    if (ok)
        print_problem("The rights of %s are changed.", change.account);
    return ok;
}

static bool allow(struct session *session, struct error *err)
{
    return put(session, "Allow", err);
}

static bool deny(struct session *session, struct error *err)
{
    return put(session, "Deny", err);
}

static void note_difference(void *differs, struct bytes resource, struct bytes before,
                            struct bytes after)
{
    (void)resource, (void)before, (void)after;
    *(bool *)differs = true;
}

/* Servers take the removal of an entry that they lack, and a typing error must not pass for one. */
static bool check_entries_exist(struct session *session, struct error *err)
{
    struct policy *before = policy_new(), *after = policy_new();
    struct bytes type = bytes_of(policy_type(session));
    bool ok = read_present(session, before, after, err);
    for (size_t i = 1; ok && i < session->arguments.count; i++) {
        const char *resource = session->arguments.items[i];
        bool differs = false;
        ok = policy_remove(after, type, bytes_of(resource), err);
        policy_compare(before, after, note_difference, &differs);
        if (ok && !differs)
            ok = error_set(err, "%s has no entry for %s; see 'gantry account list'",
                           session->arguments.items[0], resource);
        ok = ok && policy_remove(before, type, bytes_of(resource), err);
    }
    policy_free(before);
    policy_free(after);
    return ok;
}

static bool revoke_entries(struct session *session, struct error *err)
{
    struct account_change change = change_of(session);
    bool ok = check_entries_exist(session, err);
    for (size_t i = 1; ok && i < session->arguments.count; i++)
        ok = delete_policy(&change, policy_type(session), session->arguments.items[i], err);
    if (ok)
        print_problem("The rights of %s are changed.", change.account);
    return ok;
}

SESSION_RUNNER(run_allow, allow)
SESSION_RUNNER(run_deny, deny)
SESSION_RUNNER(run_revoke, revoke_entries)

#define PUTS_ENTRIES                                                                               \
    .arguments = "NAME ACTIONS RESOURCE...", .min_arguments = 3, .max_arguments = SIZE_MAX,        \
    .details = "ACTIONS are All, or some of Pub,Sub,Create,Update,Delete,Get,List.\n"              \
               "A RESOURCE is Topic:NAME, Group:NAME, Cluster:NAME or *. A NAME may end in *.\n"   \
               "An account has one entry for a resource, which this replaces, unless that\n"       \
               "would lift a denial of actions or addresses that it does not name.\n"              \
               "The most exact entry that fits a request decides.\n",                              \
    .options = put_rows, .options_size = sizeof(struct rights_options)

const struct command account_allow_command = {
    .name = "account allow",
    .summary = "Give an account rights on topics, groups or the cluster",
    .examples = "gantry account allow shop Pub,Sub 'Topic:shop-*' 'Group:shop-*'\n"
                "gantry account allow monitor Get 'Cluster:*' --from 10.0.9.0/24\n",
    .run = run_allow,
    PUTS_ENTRIES,
};

const struct command account_deny_command = {
    .name = "account deny",
    .summary = "Make an exception to an account's wider rights",
    .examples = "gantry account deny shop Sub Topic:shop-payments\n",
    .run = run_deny,
    PUTS_ENTRIES,
};

const struct command account_revoke_command = {
    .name = "account revoke",
    .arguments = "NAME RESOURCE...",
    .summary = "Remove what 'account allow' or 'account deny' set for a resource",
    .examples = "gantry account revoke shop Topic:shop-payments\n",
    .min_arguments = 2,
    .max_arguments = SIZE_MAX,
    .options = revoke_rows,
    .options_size = sizeof(struct rights_options),
    .run = run_revoke,
};
