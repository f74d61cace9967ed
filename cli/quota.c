/* gantry quota set, list and delete. */
#include <stdlib.h>

#include "admin/client/accounts.h"
#include "admin/client/quotas.h"
#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"

static const struct option_row change_rows[] = {
    SESSION_OPTION,
    {NULL},
};

static const struct option_row list_rows[] = {
    JSON_OPTION("Print one JSON document"),
    SESSION_OPTION,
    {NULL},
};

static void print_table(const struct quota *quotas, size_t count)
{
    struct text_table table = {0};
    struct buffer limits = {0};
    text_table_row(&table, "KIND\tNAME\tLIMITS");
    for (const struct quota *quota = quotas; quota < quotas + count; quota++) {
        limits.size = 0;
        for (enum quota_limit limit = 0; limit < QUOTA_LIMIT_COUNT; limit++) {
            if (!quota->limits[limit])
                continue;
            buffer_printf(&limits, "%s%s=", limits.size ? " " : "", quota_limit_names[limit]);
            quota_add_limit_text(quota, limit, &limits);
        }
        text_table_add(&table, "%s", quota_kind_names[quota->kind]);
        text_table_add_cell(&table, bytes_of(quota->name), QUOTA_NAME_MAX_BYTES);
        text_table_add_cell(&table, buffer_bytes(&limits), limits.size);
        text_table_end_row(&table);
    }
    text_table_print(&table, stdout);
    buffer_free(&limits);
}

static void print_json(const struct quota_list *quotas)
{
    struct buffer out = {0};
    json_open_object(&out);
    json_open_array_field(&out, "quotas");
    for (size_t i = 0; i < quotas->count; i++)
        quota_write(&quotas->items[i], &out);
    json_close_array(&out);
    json_close_object(&out);
    print_document(&out);
}

static bool need_quotas(struct session *session, struct quota_list *out, struct error *err)
{
    return session_need_cluster(session, err) &&
           inquire_quotas(session->asker, &session->cluster, out, err);
}

static bool list(struct session *session, struct error *err)
{
    struct quota_list quotas;
    if (!need_quotas(session, &quotas, err))
        return false;
    if (session->json)
        print_json(&quotas);
    else if (quotas.count)
        print_table(quotas.items, quotas.count);
    else
        printf("There are no quotas.\n");
    free(quotas.items);
    return true;
}

static bool read_arguments(struct arguments arguments, struct quota *change, struct error *err)
{
    if (!quota_init(change, bytes_of(arguments.items[0]), bytes_of(arguments.items[1]), err) ||
        !arguments_are_settings((struct arguments){arguments.items + 2, arguments.count - 2}, err))
        return false;
    for (size_t i = 2; i < arguments.count; i++) {
        struct bytes value = bytes_of(arguments.items[i]), key = NO_BYTES;
        bytes_split(&value, '=', &key);
        if (!quota_set_limit(change, key, value, err))
            return false;
    }
    return true;
}

/* A quota may come before its topic, but the name may as well be misspelt. */
static void warn_of_unknown_topic(struct session *session, const char *topic)
{
    struct error why;
    if (!session_need_route(session, topic, &why) && why.system_code == CAUSE_NO_ROUTE)
        print_problem("There is no topic %s yet.", topic);
}

static void warn_of_unknown_account(struct session *session, const char *name)
{
    struct error why;
    const struct json *accounts = inquire_accounts(session->asker, &session->cluster, &why);
    bool is_known = false;
    JSON_FOREACH (account, accounts)
        is_known |= bytes_equal(json_text_field(account, "username"), bytes_of(name));
    if (accounts && !is_known)
        print_problem("There is no account %s yet.", name);
    json_free(accounts);
}

static bool set(struct session *session, struct error *err)
{
    struct quota change;
    if (!read_arguments(session->arguments, &change, err))
        return session_misused(session);
    struct quota_list before;
    if (!need_quotas(session, &before, err))
        return false;
    bool ok = change_quota(session->asker, &session->cluster, &change, err);
    quota_complete(&change, quota_list_find(&before, &change));
    free(before.items);
    if (ok)
        print_table(&change, 1);
    if (ok && change.kind == QUOTA_OF_TOPIC)
        warn_of_unknown_topic(session, change.name);
    if (ok && change.kind == QUOTA_OF_ACCOUNT)
        warn_of_unknown_account(session, change.name);
    return ok;
}

static bool delete_quota(struct session *session, struct error *err)
{
    struct quota change;
    if (!read_arguments(session->arguments, &change, err))
        return session_misused(session);
    struct quota_list before;
    if (!need_quotas(session, &before, err))
        return false;
    const char *kind = quota_kind_names[change.kind];
    bool exists = quota_list_find(&before, &change) != NULL;
    free(before.items);
    if (!exists)
        return error_set(err, "%s %s has no quota; 'gantry quota list' shows those that exist",
                         kind, change.name);
    quota_complete(&change, NULL);
    if (!change_quota(session->asker, &session->cluster, &change, err))
        return false;
    printf("Deleted the quota of %s %s\n", kind, change.name);
    return true;
}

SESSION_RUNNER(run_set, set)
SESSION_RUNNER(run_list, list)
SESSION_RUNNER(run_delete, delete_quota)

const struct command quota_set_command = {
    .name = "quota set",
    .arguments = "KIND NAME LIMIT=VALUE...",
    .summary = "Limit what a topic, a consumer group or an account may use",
    .details = "KIND is topic, group or account. The value none lifts a limit, and others stay.\n"
               "  sendMessages, sendBytes        a second, of a topic or an account\n"
               "  receiveMessages, receiveBytes  a second, of any kind\n"
               "  connections                    of an account that is no admin, to each node\n"
               "  topics                         that an account has created\n"
               "Each replica group counts for itself, so two groups allow twice as much. Bytes\n"
               "are those of stored records. An account's quota needs access control.\n",
    .examples = "gantry quota set account shop sendMessages=1000 sendBytes=10MiB connections=50\n"
                "gantry quota set group billing receiveMessages=none\n",
    .min_arguments = 3,
    .max_arguments = 2 + QUOTA_LIMIT_COUNT,
    .options = change_rows,
    .options_size = sizeof(struct session_options),
    .run = run_set,
};

const struct command quota_list_command = {
    .name = "quota list",
    .arguments = "",
    .summary = "List the quotas",
    .examples = "gantry quota list\n",
    .options = list_rows,
    .options_size = sizeof(struct session_options),
    .run = run_list,
};

const struct command quota_delete_command = {
    .name = "quota delete",
    .arguments = "KIND NAME",
    .summary = "Lift every limit of a topic, a consumer group or an account",
    .examples = "gantry quota delete topic orders\n",
    .min_arguments = 2,
    .max_arguments = 2,
    .options = change_rows,
    .options_size = sizeof(struct session_options),
    .run = run_delete,
};
