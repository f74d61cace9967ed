/* gantry topic create, list and delete. */
#include <errno.h>
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/shared/grid.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/memory.h"
#include "nameserver/inquiry/remote.h"
#include "store/record.h"

#define DEFAULT_QUEUES 8
#define ROUTE_POLL_MS 20

struct topic_options {
    const char *nameservers;
    const char *broker_name;
    const char *attributes;
    int64_t queues;
    bool all;
};

#define AT(member) offsetof(struct topic_options, member)

static const struct option_row create_rows[] = {
    {"queues", 'q', OPTION_INT, AT(queues), "N", "Queues in each group (default: 8, or as it is)",
     NULL, 1, 1024},
    {"broker", 'b', OPTION_TEXT, AT(broker_name), "NAME", "Only in this group, not in all"},
    {"attributes", 'a', OPTION_TEXT, AT(attributes), "LIST", "Changes, as in '+key=value,-key'"},
    NAMESERVER_OPTION(struct topic_options, nameservers),
    {NULL},
};

static const struct option_row list_rows[] = {
    {"all", 'a', OPTION_FLAG, AT(all), NULL, "Built-in and retry topics too"},
    NAMESERVER_OPTION(struct topic_options, nameservers),
    {NULL},
};

static const struct option_row delete_rows[] = {
    NAMESERVER_OPTION(struct topic_options, nameservers),
    {NULL},
};

struct topic_job {
    const struct topic_options *options;
    const char *topic;
    struct remote *remote;
    struct group_list cluster;
    struct group_list route;
};

static bool need_master(const struct listed_group *group, struct error *err)
{
    return listed_master(group) ||
           error_set(err, "%s has no master, so nothing was changed; see 'gantry status'",
                     group->broker_name);
}

static bool call_master(struct topic_job *job, const struct listed_group *group, int code,
                        const struct fields *fields, struct error *err)
{
    struct frame *response =
        remote_call(job->remote, listed_master(group), code, fields, NO_BYTES, err);
    if (!response)
        return error_context(err, "%s", group->broker_name);
    free(response);
    return true;
}

static bool is_chosen(const struct topic_job *job, const struct listed_group *group)
{
    const char *wanted = job->options->broker_name;
    return !wanted || strcmp(wanted, group->broker_name) == 0;
}

static bool check_creation(const struct topic_job *job, struct error *err)
{
    const struct topic_options *options = job->options;
    if (options->broker_name && !group_list_find(&job->cluster, options->broker_name))
        return error_set(err, "there is no group '%s'; 'gantry status' shows those that exist",
                         options->broker_name);
    for (size_t i = 0; i < job->cluster.count; i++) {
        const struct listed_group *group = &job->cluster.groups[i];
        const struct listed_group *old = group_list_find(&job->route, group->broker_name);
        if (!is_chosen(job, group))
            continue;
        if (!need_master(group, err))
            return false;
        if (old && options->queues && options->queues < old->read_queues)
            return error_set(err, "%s has %d queues in %s, and fewer would hide their messages",
                             job->topic, old->read_queues, group->broker_name);
    }
    return true;
}

/* Apache's broker may answer before it has told the nameserver. */
static bool await_route(struct topic_job *job, const char *broker_name, int queues,
                        struct error *err)
{
    for (int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS; steady_ms() < deadline_ms;) {
        struct group_list route = {0};
        if (!remote_route(job->remote, job->topic, &route, err) && err->system_code != ENOENT)
            return false;
        const struct listed_group *group = group_list_find(&route, broker_name);
        bool listed = group && group->write_queues == queues;
        group_list_free(&route);
        if (listed)
            return true;
        remote_pause(job->remote, ROUTE_POLL_MS);
    }
    return error_set(err, "%s made the topic, but the nameserver does not list it", broker_name);
}

static bool create_in_group(struct topic_job *job, const struct listed_group *group,
                            struct error *err)
{
    const struct listed_group *old = group_list_find(&job->route, group->broker_name);
    const char *attributes = job->options->attributes;
    int queues = (int)job->options->queues;
    if (queues == 0)
        queues = old ? old->read_queues : DEFAULT_QUEUES;
    if (old && old->read_queues == queues && !attributes) {
        printf("%s already has %d queues in %s\n", job->topic, queues, group->broker_name);
        return true;
    }

    int permissions =
        (!old || old->readable ? ROUTE_READABLE : 0) | (!old || old->writable ? ROUTE_WRITABLE : 0);
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(job->topic));
    fields_add(&fields, "defaultTopic", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "readQueueNums", queues);
    fields_add_int(&fields, "writeQueueNums", queues);
    fields_add_int(&fields, "perm", permissions);
    fields_add(&fields, "topicFilterType", BYTES("SINGLE_TAG"));
    fields_add(&fields, "order", BYTES("false"));
    if (attributes)
        fields_add(&fields, "attributes", bytes_of(attributes));
    if (!call_master(job, group, REQ_UPDATE_AND_CREATE_TOPIC, &fields, err) ||
        !await_route(job, group->broker_name, queues, err))
        return false;
    printf("%s %s with %d queue%s in %s\n", old ? "Updated" : "Created", job->topic, queues,
           plural(queues), group->broker_name);
    return true;
}

static bool create_topic(struct topic_job *job, struct error *err)
{
    if (!remote_cluster(job->remote, &job->cluster, err))
        return false;
    if (!remote_route(job->remote, job->topic, &job->route, err) && err->system_code != ENOENT)
        return false;
    if (!check_creation(job, err))
        return false;
    for (size_t i = 0; i < job->cluster.count; i++) {
        const struct listed_group *group = &job->cluster.groups[i];
        if (is_chosen(job, group) && !create_in_group(job, group, err))
            return false;
    }
    return true;
}

static bool delete_topic(struct topic_job *job, struct error *err)
{
    if (!remote_route(job->remote, job->topic, &job->route, err))
        return false;
    for (size_t i = 0; i < job->route.count; i++)
        if (!need_master(&job->route.groups[i], err))
            return false;

    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(job->topic));
    for (size_t i = 0; i < job->route.count; i++)
        if (!call_master(job, &job->route.groups[i], REQ_DELETE_TOPIC_IN_BROKER, &fields, err))
            return false;

    bool ok = true;
    for (size_t i = 0; i < remote_nameserver_count(job->remote); i++) {
        struct frame *response = remote_call(job->remote, remote_nameserver(job->remote, i),
                                             REQ_DELETE_TOPIC_IN_NAMESRV, &fields, NO_BYTES, err);
        if (!response)
            ok = error_context(err, "the topic is deleted, but a nameserver may still list it");
        free(response);
    }
    if (ok)
        printf("Deleted %s\n", job->topic);
    return ok;
}

/* Adds the messages that the group retains. */
static bool count_messages(struct remote *remote, const struct listed_group *group,
                           const char *topic, int64_t *total)
{
    struct error err;
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    struct frame *response = group->node_count == 0
                                 ? NULL
                                 : remote_call(remote, group->nodes[0].address,
                                               REQ_GET_TOPIC_STATS_INFO, &fields, NO_BYTES, &err);
    const struct json *stats = response ? json_parse(response->body, &err) : NULL;
    free(response);
    if (!stats)
        return false;
    JSON_FOREACH (queue, json_field(stats, "offsetTable"))
        *total += json_int_field(queue, "maxOffset", 0) - json_int_field(queue, "minOffset", 0);
    json_free(stats);
    return true;
}

static bool add_topic_row(struct remote *remote, const char *topic, struct grid *grid,
                          struct error *err)
{
    struct group_list route;
    if (!remote_route(remote, topic, &route, err))
        return err->system_code == ENOENT; /* Deleted since it was listed. */

    int64_t queues = 0, messages = 0;
    bool counted = true;
    for (size_t i = 0; i < route.count; i++) {
        queues += route.groups[i].read_queues;
        counted = counted && count_messages(remote, &route.groups[i], topic, &messages);
    }
    grid_add(grid, "%s\t%" PRId64 "\t", topic, queues);
    if (counted)
        grid_add(grid, "%" PRId64, messages);
    else
        grid_add(grid, "unknown");
    for (size_t i = 0; i < route.count; i++)
        grid_add(grid, "%s%s", i ? ", " : "\t", route.groups[i].broker_name);
    grid_end_row(grid);
    group_list_free(&route);
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool list_topics(struct topic_job *job, struct error *err)
{
    if (!remote_cluster(job->remote, &job->cluster, err))
        return false;
    const struct json *body =
        remote_query(job->remote, REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER, NULL, err);
    if (!body)
        return false;

    struct name_list topics = {0};
    JSON_FOREACH (item, json_field(body, "topicList")) {
        if (!job->options->all && is_built_in_topic(json_text(item), &job->cluster))
            continue;
        topics.names = reallocate(topics.names, topics.count + 1, sizeof(char *));
        topics.names[topics.count++] = bytes_duplicate(json_text(item));
    }
    json_free(body);
    if (topics.count == 0) {
        print_problem("No topics yet. Make one with 'gantry topic create NAME'.");
        return true;
    }

    qsort(topics.names, topics.count, sizeof(char *), compare_names);
    struct grid grid = {0};
    grid_row(&grid, "TOPIC\tQUEUES\tMESSAGES\tGROUPS");
    bool ok = true;
    for (size_t i = 0; ok && i < topics.count; i++)
        ok = add_topic_row(job->remote, topics.names[i], &grid, err);
    grid_print(&grid, stdout);
    name_list_free(&topics);
    return ok;
}

static enum exit_code run_job(bool (*work)(struct topic_job *job, struct error *err),
                              const struct topic_options *options, struct arguments arguments,
                              struct error *err)
{
    struct topic_job job = {.options = options, .topic = arguments.count ? *arguments.items : NULL};
    if (job.topic && !check_topic_argument(job.topic, err))
        return EXIT_USAGE;
    job.remote = remote_new(options->nameservers);
    bool ok = work(&job, err);
    group_list_free(&job.cluster);
    group_list_free(&job.route);
    remote_free(job.remote);
    return ok ? EXIT_OK : exit_code_of(err);
}

static enum exit_code run_create(const void *options, struct arguments arguments, struct error *err)
{
    return run_job(create_topic, options, arguments, err);
}

static enum exit_code run_list(const void *options, struct arguments arguments, struct error *err)
{
    return run_job(list_topics, options, arguments, err);
}

static enum exit_code run_delete(const void *options, struct arguments arguments, struct error *err)
{
    return run_job(delete_topic, options, arguments, err);
}

const struct command topic_create_command = {
    .name = "topic create",
    .arguments = "TOPIC",
    .summary = "Create a topic, or give one more queues",
    .details = "Clients can use the topic once this returns. Running it twice does no harm.\n",
    .examples = "gantry topic create orders\n"
                "gantry topic create audit --queues 1 --broker broker-a\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = create_rows,
    .options_size = sizeof(struct topic_options),
    .run = run_create,
};

const struct command topic_list_command = {
    .name = "topic list",
    .summary = "List the topics, with their queues and message counts",
    .examples = "gantry topic list\n",
    .options = list_rows,
    .options_size = sizeof(struct topic_options),
    .run = run_list,
};

const struct command topic_delete_command = {
    .name = "topic delete",
    .arguments = "TOPIC",
    .summary = "Delete a topic and its messages",
    .details = "This cannot be undone. With several nameservers, name them all.\n",
    .examples = "gantry topic delete orders\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = delete_rows,
    .options_size = sizeof(struct topic_options),
    .run = run_delete,
};
