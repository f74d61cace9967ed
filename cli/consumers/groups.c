/* gantry group create and delete. */
#include "cli/consumers/groups.h"

#include <stdlib.h>

#include "admin/client/consumers.h"
#include "admin/client/masters.h"
#include "cli/commands.h"
#include "cli/topics/removal.h"
#include "common/memory.h"
#include "node/broker/state/names.h"

struct group_options {
    struct session_options session;
    int64_t retries;
    bool pause;
    bool resume;
    bool fifo;
    bool no_fifo;
};

#define AT(member) offsetof(struct group_options, member)

static const struct option_row create_rows[] = {
    {"retries", 'r', OPTION_INT, AT(retries), "N",
     "Retries before a dead letter, unless the client sets them; -1 for as it is, or 16", "-1", -1,
     INT32_MAX},
    {"pause", 0, OPTION_FLAG, AT(pause), NULL, "Refuse the group's pulls"},
    {"resume", 0, OPTION_FLAG, AT(resume), NULL, "Serve them again"},
    {"fifo", 0, OPTION_FLAG, AT(fifo), NULL, "Give its gRPC consumers each queue in order"},
    {"no-fifo", 0, OPTION_FLAG, AT(no_fifo), NULL, "Stop that"},
    SESSION_OPTION,
    {NULL},
};

static const struct option_row delete_rows[] = {
    SESSION_OPTION,
    {NULL},
};

bool need_consumer_group(struct session *session, const char *group, struct error *err)
{
    if (!session_check_group(session, group, err) || !session_need_cluster(session, err))
        return false;
    struct group_list *cluster = &session->cluster;
    struct error gap;
    bool whole = group_list_drop_missing(cluster, &gap);
    if (check_consumer_group(session->asker, cluster, group, err))
        return true;
    if (!whole)
        *err = gap;
    return false;
}

static bool need_all_masters(struct session *session, struct error *err)
{
    return session_need_cluster(session, err) &&
           check_masters(session->asker, &session->cluster, NULL, err);
}

/* Keeps the members of old that the options do not speak of. old may be NULL. */
static void write_config(const struct group_options *options, const char *name,
                         const struct json *old, struct buffer *out)
{
    json_open_object(out);
    json_put_text_field(out, "groupName", bytes_of(name));
    json_put_int_field(out, "retryMaxTimes",
                       options->retries >= 0 ? options->retries
                                             : json_int_field(old, "retryMaxTimes", 16));
    json_put_bool_field(out, "consumeEnable",
                        options->resume ||
                            (!options->pause && json_bool_field(old, "consumeEnable", true)));
    bool sets_order = options->fifo || options->no_fifo;
    if (sets_order)
        json_put_bool_field(out, "consumeMessageOrderly", options->fifo);
    JSON_FOREACH (member, old) {
        struct bytes key = json_text(member->key);
        if (bytes_equal(key, BYTES("groupName")) || bytes_equal(key, BYTES("retryMaxTimes")) ||
            bytes_equal(key, BYTES("consumeEnable")) ||
            (sets_order && bytes_equal(key, BYTES("consumeMessageOrderly"))))
            continue;
        json_put_key(out, key);
        json_put_value(out, member);
    }
    json_close_object(out);
}

/* The first replica group passes a new one on, so the later ones have it already. */
static bool put_group(struct session *session, const struct listed_group *group, bool *is_new,
                      struct error *err)
{
    const char *name = session->arguments.items[0];
    struct fields fields = {0};
    fields_add(&fields, OWN_GROUPS_FIELD, bytes_of(name));
    const struct json *all =
        ask_group_json(session->asker, group, REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, &fields, err);
    if (!all)
        return false;
    const struct json *old = json_field(json_field(all, "subscriptionGroupTable"), name);
    struct buffer config = {0};
    write_config(session->options, name, old, &config);
    bool ok = tell_master(session->asker, group, REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, NULL,
                          buffer_bytes(&config), err);
    *is_new |= !old;
    if (ok)
        printf("%s %s in %s\n", *is_new ? "Created" : "Updated", name, group->broker_name);
    buffer_free(&config);
    json_free(all);
    return ok;
}

static bool create(struct session *session, struct error *err)
{
    const struct group_options *options = session->options;
    if (options->fifo && options->no_fifo) {
        error_set(err, "choose either --fifo or --no-fifo");
        return session_misused(session);
    }
    if (options->pause && options->resume) {
        error_set(err, "choose either --pause or --resume");
        return session_misused(session);
    }
    bool ok = session_check_group(session, session->arguments.items[0], err) &&
              need_all_masters(session, err);
    bool is_new = false;
    for (size_t i = 0; ok && i < session->cluster.count; i++)
        ok = put_group(session, &session->cluster.groups[i], &is_new, err);
    return ok;
}

static bool check_unused(struct session *session, const char *name, struct error *err)
{
    const struct json *connections;
    if (!inquire_consumers(session->asker, &session->cluster, name, &connections, err))
        return false;
    if (!connections)
        return true;
    json_free(connections);
    return error_set(err, "%s has consumers, which would create it again; stop them first", name);
}

static bool delete_group(struct session *session, struct error *err)
{
    static const char *const prefixes[] = {RETRY_PREFIX, DEAD_LETTER_PREFIX};
    const char *name = session->arguments.items[0];
    bool ok = session_check_group(session, name, err) && need_all_masters(session, err) &&
              need_consumer_group(session, name, err) && check_unused(session, name, err);
    /* The group goes last, so that a failed run can be repeated. */
    for (size_t i = 0; ok && i < COUNT_OF(prefixes); i++) {
        char *topic = text_format("%s%s", prefixes[i], name);
        ok = remove_topic(session, topic, true, err);
        free(topic);
    }
    struct fields fields = {0};
    fields_add(&fields, "groupName", bytes_of(name));
    fields_add(&fields, "cleanOffset", BYTES("true"));
    fields_add(&fields, "removeOffset", BYTES("true")); /* As Apache 4.9 calls it. */
    for (size_t i = 0; ok && i < session->cluster.count; i++)
        ok = tell_master(session->asker, &session->cluster.groups[i], REQ_DELETE_SUBSCRIPTIONGROUP,
                         &fields, NO_BYTES, err);
    if (ok)
        printf("Deleted %s\n", name);
    return ok;
}

SESSION_RUNNER(run_create, create)
SESSION_RUNNER(run_delete, delete_group)

const struct command group_create_command = {
    .name = "group create",
    .arguments = "GROUP",
    .summary = "Create a consumer group, or change, pause or resume one",
    .details =
        "Consumers create their group themselves, unless autoCreateSubscriptionGroup is off.\n",
    .examples = "gantry group create billing --retries 5\n"
                "gantry group create billing --pause\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = create_rows,
    .options_size = sizeof(struct group_options),
    .run = run_create,
};

const struct command group_delete_command = {
    .name = "group delete",
    .arguments = "GROUP",
    .summary = "Delete a consumer group with its offsets, retries and dead letters",
    .details = "This cannot be undone. It is refused while the group has consumers.\n",
    .examples = "gantry group delete billing\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = delete_rows,
    .options_size = sizeof(struct group_options),
    .run = run_delete,
};
