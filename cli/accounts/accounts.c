/* gantry account create, update, delete and list. */
#include "admin/client/accounts.h"

#include <errno.h>
#include <openssl/rand.h>

#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "common/auth/rules.h"
#include "common/memory.h"
#include "common/settings/properties.h"
#include "common/table.h"
#include "common/unicode.h"

#define SECRET_RANDOM_BYTES 16

struct account_options {
    struct session_options session;
    bool admin;
    bool no_admin;
    bool enable;
    bool disable;
    bool new_secret;
    bool reads_secret;
};

#define AT(member) offsetof(struct account_options, member)
#define ADMIN_OPTION                                                                               \
    {                                                                                              \
        "admin", 0, OPTION_FLAG, AT(admin), NULL, "It may do everything, whatever its rights"      \
    }
#define SECRET_OPTION                                                                              \
    {                                                                                              \
        "secret-stdin", 0, OPTION_FLAG, AT(reads_secret), NULL,                                    \
            "Take the secret from the first line of standard input"                                \
    }

static const struct option_row create_rows[] = {
    ADMIN_OPTION, SECRET_OPTION, SESSION_OPTION, {NULL}};

static const struct option_row update_rows[] = {
    {"new-secret", 0, OPTION_FLAG, AT(new_secret), NULL, "Make a new secret, and print it"},
    SECRET_OPTION,
    {"disable", 0, OPTION_FLAG, AT(disable), NULL, "Refuse it, and keep its secret and rights"},
    {"enable", 0, OPTION_FLAG, AT(enable), NULL, "Undo --disable"},
    ADMIN_OPTION,
    {"no-admin", 0, OPTION_FLAG, AT(no_admin), NULL, "Undo --admin"},
    SESSION_OPTION,
    {NULL},
};

static const struct option_row delete_rows[] = {SESSION_OPTION, {NULL}};
static const struct option_row list_rows[] = {
    JSON_OPTION("One object an account"), SESSION_OPTION, {NULL}};

static bool read_secret(struct buffer *secret, struct error *err)
{
    char line[SECRET_MAX_BYTES + 8];
    if (!fgets(line, sizeof line, stdin))
        return error_set(err, "standard input has no secret");
    struct bytes text = properties_file_trim(bytes_trim(utf8_skip_bom(bytes_of(line))));
    buffer_add(secret, text);
    return (text.size > 0 && text.size <= SECRET_MAX_BYTES && utf8_is_valid(text)) ||
           error_set(err,
                     "the first line of standard input must be a secret of 1 to %d bytes of "
                     "UTF-8",
                     SECRET_MAX_BYTES);
}

static bool make_secret(struct buffer *secret, struct error *err)
{
    uint8_t random[SECRET_RANDOM_BYTES];
    if (RAND_bytes(random, sizeof random) != 1)
        return error_set(err, "the system gives no random bytes");
    for (size_t i = 0; i < sizeof random; i++)
        buffer_printf(secret, "%02x", random[i]);
    return true;
}

static void write_user(const struct account_options *options, struct bytes secret,
                       struct buffer *out)
{
    json_open_object(out);
    if (secret.size)
        json_put_text_field(out, "password", secret);
    if (options->admin || options->no_admin)
        json_put_text_field(out, "userType", options->admin ? BYTES("Super") : BYTES("Normal"));
    if (options->enable || options->disable)
        json_put_text_field(out, "userStatus",
                            options->enable ? BYTES("enable") : BYTES("disable"));
    json_close_object(out);
}

static struct account_change change_of(struct session *session)
{
    return (struct account_change){session->asker, &session->cluster, session->arguments.items[0],
                                   &session->gap};
}

static bool put(struct session *session, bool creates, struct error *err)
{
    const struct account_options *options = session->options;
    struct account_change change = change_of(session);
    bool makes_secret = (creates || options->new_secret) && !options->reads_secret;
    struct buffer secret = {0}, user = {0};
    bool ok = (!options->reads_secret || read_secret(&secret, err)) &&
              (!makes_secret || make_secret(&secret, err)) && session_need_cluster(session, err);
    write_user(options, buffer_bytes(&secret), &user);
    ok = ok && (creates ? create_account : update_account)(&change, buffer_bytes(&user), err);
    if (ok)
        print_problem("Account %s is %s.%s", change.account, creates ? "created" : "changed",
                      makes_secret ? " Its secret is shown this once:" : "");
    if (ok && makes_secret)
        printf("%.*s\n", BYTES_ARG(buffer_bytes(&secret)));
    if (ok && fflush(stdout) != 0)
        ok = error_from_errno(err, errno, "the secret is lost, so give it --new-secret");
    buffer_free(&secret);
    buffer_free(&user);
    return ok;
}

static bool create(struct session *session, struct error *err)
{
    return put(session, true, err);
}

static bool update(struct session *session, struct error *err)
{
    const struct account_options *options = session->options;
    int counts[] = {options->admin + options->no_admin, options->enable + options->disable,
                    options->new_secret + options->reads_secret};
    if (counts[0] + counts[1] + counts[2] == 0)
        error_set(err, "say what to change, such as --new-secret or --disable");
    else if (counts[0] > 1 || counts[1] > 1 || counts[2] > 1)
        error_set(err, "two of these options contradict each other");
    else
        return put(session, false, err);
    return session_misused(session);
}

/* Servers take the deletion of a name that they lack, and a typing error must not pass for one. */
static bool check_exists(struct session *session, const char *name, struct error *err)
{
    const struct json *users = inquire_accounts(session->asker, &session->cluster, err);
    if (!users)
        return false;
    bool exists = false;
    JSON_FOREACH (user, users)
        exists |= bytes_equal(json_text_field(user, "username"), bytes_of(name));
    json_free(users);
    return exists || error_set(err, "there is no account %s; see 'gantry account list'", name);
}

static bool delete (struct session *session, struct error *err)
{
    struct account_change change = change_of(session);
    if (!session_need_cluster(session, err) || !check_exists(session, change.account, err) ||
        !delete_account(&change, err))
        return false;
    print_problem("Account %s is deleted.", change.account);
    return true;
}

static void add_joined(struct buffer *out, const char *lead, const struct json *list)
{
    JSON_FOREACH (item, list)
        buffer_printf(out, "%s%.*s", item == list->first ? lead : ",", BYTES_ARG(item->text));
}

static void add_rights(struct text_table *table, const struct json *acl)
{
    bool is_first = true;
    JSON_FOREACH (policy, json_field(acl, "policies"))
        JSON_FOREACH (entry, json_field(policy, "entries")) {
            struct buffer text = {0};
            bool allows = bytes_equal(json_text_field(entry, "decision"), BYTES("Allow"));
            add_joined(&text, allows ? "allow " : "deny ", json_field(entry, "actions"));
            buffer_printf(&text, " %.*s", BYTES_ARG(json_text_field(entry, "resource")));
            add_joined(&text, " from ", json_field(entry, "sourceIps"));
            if (bytes_equal(json_text_field(policy, "policyType"), BYTES("Default")))
                buffer_add(&text, BYTES(" by default"));
            if (!is_first) {
                text_table_end_row(table);
                text_table_add(table, "\t\t");
            }
            text_table_add_cell(table, buffer_bytes(&text), SIZE_MAX);
            buffer_free(&text);
            is_first = false;
        }
}

static void add_row(struct text_table *table, const struct json *user, const struct json *acl)
{
    struct bytes source = json_text_field(user, "source");
    bool is_admin = bytes_equal(json_text_field(user, "userType"), BYTES("Super"));
    bool is_disabled = bytes_equal(json_text_field(user, "userStatus"), BYTES("disable"));
    struct buffer name = {0};
    add_escaped(&name, json_text_field(user, "username"), SIZE_MAX);
    text_table_add(table, "%.*s\t%s", BYTES_ARG(buffer_bytes(&name)),
                   is_disabled ? "disabled" : "enabled");
    buffer_free(&name);
    text_table_add_cell(table, source, SIZE_MAX);
    if (is_admin)
        text_table_add(table, "\tadmin");
    else if (bytes_equal(source, BYTES("file")))
        text_table_add(table, "\tas in its file");
    else if (acl)
        add_rights(table, acl);
    else
        text_table_add(table, "\tnone");
    text_table_end_row(table);
}

static void print_json(const struct json *user, const struct json *acl)
{
    static const char *const shown[] = {"username", "userType", "userStatus", "source"};
    struct buffer out = {0};
    json_open_object(&out);
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_put_text_field(&out, shown[i], json_text_field(user, shown[i]));
    json_open_array_field(&out, "policies");
    JSON_FOREACH (policy, json_field(acl, "policies"))
        json_put_value(&out, policy);
    json_close_array(&out);
    json_close_object(&out);
    print_document(&out);
}

static bool print_accounts(struct session *session, const struct json *users,
                           const struct json *acls, struct error *err)
{
    const char *only = session->arguments.count ? session->arguments.items[0] : NULL;
    struct table by_name = {0}, rights = {0};
    struct name_list names = {0};
    JSON_FOREACH (acl, acls) {
        struct bytes subject = json_text_field(acl, "subject");
        if (subject.size > strlen(SUBJECT_PREFIX))
            table_put(&rights, bytes_after(subject, strlen(SUBJECT_PREFIX)), (void *)acl);
    }
    JSON_FOREACH (user, users) {
        struct bytes name = json_text_field(user, "username");
        if (name.size && (!only || bytes_equal(name, bytes_of(only)))) {
            table_put(&by_name, name, (void *)user);
            name_list_add(&names, name);
        }
    }
    name_list_sort(&names);
    struct text_table table = {0};
    if (names.count && !session->json)
        text_table_row(&table, "ACCOUNT\tSTATE\tKEPT IN\tRIGHTS");
    for (size_t i = 0; i < names.count; i++) {
        struct bytes name = bytes_of(names.names[i]);
        if (session->json)
            print_json(table_get(&by_name, name), table_get(&rights, name));
        else
            add_row(&table, table_get(&by_name, name), table_get(&rights, name));
    }
    text_table_print(&table, stdout);
    bool ok = !only || names.count || error_set(err, "there is no account %s", only);
    if (!ok)
        session->failure = EXIT_NOT_FOUND;
    else if (names.count == 0 && !session->json)
        print_problem("There are no accounts.");
    name_list_free(&names);
    table_clear(&by_name, NULL);
    table_clear(&rights, NULL);
    return ok;
}

static bool list(struct session *session, struct error *err)
{
    if (!session_need_cluster(session, err))
        return false;
    const struct json *users = inquire_accounts(session->asker, &session->cluster, err);
    const struct json *acls =
        users ? inquire_policies(session->asker, &session->cluster, err) : NULL;
    bool ok = acls && print_accounts(session, users, acls, err);
    if (users)
        json_free(users);
    if (acls)
        json_free(acls);
    return ok;
}

SESSION_RUNNER(run_create, create)
SESSION_RUNNER(run_update, update)
SESSION_RUNNER(run_delete, delete)
SESSION_RUNNER(run_list, list)

#define OF_ONE_ACCOUNT                                                                             \
    .arguments = "NAME", .min_arguments = 1, .max_arguments = 1,                                   \
    .options_size = sizeof(struct account_options)

const struct command account_create_command = {
    .name = "account create",
    .summary = "Create an account on every server, and print its secret",
    .details = "It has no rights until 'gantry account allow' gives it some.\n",
    .examples = "gantry account create shop > shop.secret\n",
    .options = create_rows,
    .run = run_create,
    OF_ONE_ACCOUNT,
};

const struct command account_update_command = {
    .name = "account update",
    .summary = "Give an account a new secret, disable it, or make it an admin",
    .details = "The old secret stops working at once, and its connections are closed.\n",
    .examples = "gantry account update shop --new-secret\n"
                "gantry account update shop --disable\n",
    .options = update_rows,
    .run = run_update,
    OF_ONE_ACCOUNT,
};

const struct command account_delete_command = {
    .name = "account delete",
    .summary = "Delete an account with its rights, and close its connections",
    .examples = "gantry account delete shop\n",
    .options = delete_rows,
    .run = run_delete,
    OF_ONE_ACCOUNT,
};

const struct command account_list_command = {
    .name = "account list",
    .arguments = "[NAME]",
    .summary = "List the accounts and their rights",
    .examples = "gantry account list\n",
    .max_arguments = 1,
    .options = list_rows,
    .options_size = sizeof(struct account_options),
    .run = run_list,
};
