/* gantry broker admit: takes back a replica group that was forgotten. */
#include <stdlib.h>

#include "admin/client/survey.h"
#include "cli/commands.h"
#include "cli/shared/question.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "ha/nameserver_requests.h"
#include "store/record.h"

#define ROUTE_WAIT_MS 5000
#define ROUTE_POLL_MS 50

struct admit_options {
    struct session_options session;
    bool yes;
};

static const struct option_row rows[] = {
    {"yes", 'y', OPTION_FLAG, offsetof(struct admit_options, yes), NULL, "Do not ask first"},
    SESSION_OPTION,
    {NULL},
};

static bool is_users_topic(struct bytes topic, const struct group_list *returned)
{
    return !is_built_in_topic(topic, returned) || bytes_start_with(topic, BYTES(RETRY_PREFIX));
}

/* A node that waits for an election has yet to apply its newest topics. */
static void list_remembered(struct session *session, const struct group_list *returned,
                            const char *name, struct name_list *topics)
{
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(name));
    fields_add(&fields, FIELD_DRY_RUN, BYTES("true"));
    for (size_t i = 0; i < remote_nameserver_count(session->remote); i++) {
        const char *address = remote_nameserver(session->remote, i);
        struct error ignored;
        struct frame *answer =
            ask(session->asker, address, REQ_ADMIT_BROKER, &fields, NO_BYTES, &ignored);
        const struct json *body = json_of_answer(address, answer, &ignored);
        JSON_FOREACH (topic, json_field(body, "topicList"))
            if (is_users_topic(json_text(topic), returned))
                name_list_add(topics, json_text(topic));
        if (body)
            json_free(body);
    }
}

static bool has_applied_all(struct remote *remote, const struct listed_group *group)
{
    struct survey *survey = survey_listed_group(remote, group);
    const struct surveyed_node *node = survey_longest(survey);
    bool has = !node || node->report->applied >= node->report->hello.history.end;
    survey_release(survey);
    return has;
}

static bool list_topics(struct session *session, const struct group_list *returned,
                        const struct listed_group *group, struct name_list *topics,
                        struct error *err)
{
    for (size_t i = 0; i < group->missing.count; i++) {
        const char *address = group->missing.names[i];
        struct frame *answer =
            ask(session->asker, address, REQ_GET_ALL_TOPIC_CONFIG, NULL, NO_BYTES, err);
        const struct json *body = json_of_answer(address, answer, err);
        if (!body)
            return error_context(err, "nothing was changed, since %s lists no topics", address);
        JSON_FOREACH (config, json_field(body, "topicConfigTable"))
            if (is_users_topic(json_text(config->key), returned))
                name_list_add(topics, json_text(config->key));
        json_free(body);
    }
    list_remembered(session, returned, group->broker_name, topics);
    name_list_sort(topics);
    return true;
}

static bool tell_of_topics(struct session *session, const struct group_list *returned,
                           const struct listed_group *group, struct error *err)
{
    struct name_list topics = {0}, present = {0};
    bool ok = list_topics(session, returned, group, &topics, err) &&
              remote_topics(session->remote, &present, err);
    if (ok && topics.count == 0)
        print_problem("No topic of %s is known.", group->broker_name);
    else if (ok)
        print_problem("%s would serve these again, with what was deleted or purged since it was "
                      "forgotten:",
                      group->broker_name);
    for (size_t i = 0; ok && i < topics.count; i++)
        print_problem("  %s, %s", topics.names[i],
                      name_list_has(&present, topics.names[i])
                          ? "as a part of the cluster's topic of that name"
                          : "which the cluster does not have");
    if (ok && !has_applied_all(session->remote, group))
        print_problem("Its nodes have yet to apply the end of their log, which may hold more.");
    name_list_free(&topics);
    name_list_free(&present);
    return ok;
}

/* One that is down hears of it from the nodes, unless they are all Apache's or of 0.1. */
static bool tell_nameservers(struct session *session, const char *name, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(name));
    bool found = false;
    error_set(err, "the nodes of %s have stopped, so nothing was changed", name);
    for (size_t i = 0; i < remote_nameserver_count(session->remote); i++) {
        struct frame *response = ask(session->asker, remote_nameserver(session->remote, i),
                                     REQ_ADMIT_BROKER, &fields, NO_BYTES, err);
        found |= response && frame_bool(response, FIELD_FOUND, false);
        free(response);
    }
    return found;
}

/* The next command may name the group. Apache's brokers take too long to wait for. */
static void await_registration(struct remote *remote, const char *name)
{
    int64_t deadline_ms = steady_ms() + ROUTE_WAIT_MS;
    for (bool is_kept_out = true; is_kept_out && steady_ms() < deadline_ms;) {
        remote_pause(remote, ROUTE_POLL_MS);
        struct group_list returned = remote_returned(remote);
        is_kept_out = group_list_find(&returned, name) != NULL;
        group_list_free(&returned);
    }
}

static bool take_back(struct session *session, const struct group_list *returned, struct error *err)
{
    const struct admit_options *options = session->options;
    const char *name = session->arguments.items[0];
    const struct listed_group *group = group_list_find(returned, name);
    if (!group) {
        session->failure = EXIT_NOT_FOUND;
        return error_set(err, "no forgotten group %s is running; start its nodes first", name);
    }
    if (is_name_taken(group, &session->cluster)) {
        error_returned_cure(err, group, &session->cluster);
        return error_context(err, "nothing was changed");
    }
    if (!tell_of_topics(session, returned, group, err) || !(options->yes || ask_to_go_on(err)) ||
        !tell_nameservers(session, name, err))
        return false;
    await_registration(session->remote, name);
    printf("Took %s back. 'gantry doctor' says whether it needs more.\n", name);
    return true;
}

static bool admit(struct session *session, struct error *err)
{
    if (!session_need_cluster(session, err) && err->system_code != CAUSE_NO_ROUTE)
        return false;
    *err = (struct error){0};
    struct group_list returned = remote_returned(session->remote);
    bool ok = take_back(session, &returned, err);
    group_list_free(&returned);
    return ok;
}

SESSION_RUNNER(run, admit)

const struct command broker_admit_command = {
    .name = "broker admit",
    .arguments = "GROUP",
    .summary = "Take back a replica group that was forgotten",
    .details =
        "Start its nodes first. It has missed every deletion since, so this lists the topics\n"
        "that would return, and asks. In controller mode it then needs 'gantry recover'.\n",
    .examples = "gantry broker admit broker-b\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct admit_options),
    .run = run,
};
