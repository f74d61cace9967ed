/* The console's changes to a cluster. */
#include "nameserver/console/api.h"
#include "nameserver/inquiry/promotion.h"
#include "nameserver/inquiry/queues.h"
#include "nameserver/inquiry/topics.h"

#define QUEUES_MAX 1024

static bool create_topic(struct errand *errand, struct buffer *out, struct error *err)
{
    const struct group_list *cluster = &errand->cluster;
    struct topic_wish wish = {0};
    int64_t queues = DEFAULT_QUEUES;
    errand->failure = STATUS_BAD_REQUEST;
    if (!errand_need_text(errand, "topic", &wish.topic, err) ||
        !check_topic_argument(wish.topic, err) ||
        !errand_read_number(errand, "queues", 1, QUEUES_MAX, &queues, err))
        return false;
    wish.queues = (int)queues;
    errand->failure = STATUS_CONFLICT;
    if (errand->route.count)
        return error_set(err, "there already is a topic %s", wish.topic);
    if (cluster->count == 0)
        return error_set(err, "no node has registered that could hold the topic");
    if (!check_topic_wish(remote_asker(errand->remote), &wish, cluster, &errand->route, err))
        return false;
    errand->failure = STATUS_BAD_GATEWAY;
    for (size_t i = 0; i < cluster->count; i++)
        if (!put_topic(remote_asker(errand->remote), &wish, &cluster->groups[i], &errand->route,
                       err))
            return i > 0 &&
                   error_hint(
                       err, "the groups before %s have it, and 'gantry topic create' adds the rest",
                       cluster->groups[i].broker_name);
    json_open_object(out);
    json_put_int_field(out, "groups", (int64_t)cluster->count);
    json_close_object(out);
    return true;
}

const struct errand_type create_topic_errand = {{"topic", "queues"}, create_topic};

static bool read_reset(struct errand *errand, struct reset *reset, struct error *err)
{
    const char *to, *dry_run = errand_text(errand, "dryRun");
    *reset = (struct reset){.queue_id = -1, .offset = -1};
    reset->dry_run = dry_run && strcmp(dry_run, "false") != 0;
    if (!errand_need_text(errand, "group", &reset->group, err) ||
        !errand_need_topic(errand, &reset->topic, err) || !errand_need_text(errand, "to", &to, err))
        return false;
    reset->time_ms = strcmp(to, "end") == 0 ? RESET_TO_END : 0;
    return strcmp(to, "end") == 0 || strcmp(to, "start") == 0 ||
           errand_read_number(errand, "to", 0, INT64_MAX, &reset->time_ms, err);
}

static bool reset_group(struct errand *errand, struct buffer *out, struct error *err)
{
    struct reset reset;
    struct queue_list moved = {0};
    bool ok = read_reset(errand, &reset, err) &&
              reset_offsets(remote_asker(errand->remote), &errand->route, &reset, &moved, err);
    queue_list_put_reset(&moved, out);
    queue_list_free(&moved);
    return ok;
}

const struct errand_type reset_errand = {{"group", "topic", "to", "dryRun"}, reset_group};

static bool is_registered(const struct group_list *cluster, const char *address)
{
    for (size_t i = 0; i < cluster->count; i++)
        for (size_t n = 0; n < cluster->groups[i].node_count; n++)
            if (strcmp(cluster->groups[i].nodes[n].address, address) == 0)
                return true;
    return false;
}

static void add_warning(void *out, enum notice_kind kind, const char *text)
{
    if (kind == NOTICE_WARNING)
        json_put_text(out, bytes_of(text));
}

static bool hand_over(struct errand *errand, struct buffer *out, struct error *err)
{
    const char *address;
    if (!errand_need_text(errand, "address", &address, err))
        return false;
    /* The nameserver signs its calls, so it dials no address merely because it is asked to. */
    if (!is_registered(&errand->cluster, address)) {
        errand->failure = STATUS_NOT_FOUND;
        return error_set(err, "no node has registered as %s", address);
    }
    struct survey *survey = survey_around_listed(errand->remote, &errand->cluster, address, err);
    if (!survey)
        return false;
    survey->tell = add_warning;
    survey->tell_arg = out;
    json_open_object(out);
    json_open_array_field(out, "warnings");
    bool ok = is_promoted(survey) || promote_first_node(survey, false, err);
    json_close_array(out);
    json_close_object(out);
    survey_release(survey);
    return ok;
}

const struct errand_type hand_over_errand = {{"address"}, hand_over};
