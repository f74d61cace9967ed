#include "admin/client/survey.h"

#include <stdarg.h>
#include <stdio.h>

#include "admin/client/apache.h"
#include "common/clock.h"
#include "common/memory.h"
#include "ha/decide/lineage.h"
#include "ha/nameserver_requests.h"

#define REPORT_TIMEOUT_MS 3000
#define FENCE_TIMEOUT_MS 20000
#define KEEP_ALIVE_MS 30000
#define ROUTE_WAIT_MS 5000
#define ROUTE_POLL_MS 20

/* A call under way. */
struct question {
    struct surveyed_node *node;
    size_t *open;
};

static struct surveyed_node *add_node(struct survey *survey, const char *address)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct surveyed_node *node = &survey->nodes[i];
        if (strcmp(node->address, address) == 0 ||
            (node->report && strcmp(node->report->hello.member.address, address) == 0))
            return node;
    }
    if (!*address || survey->count == SURVEY_MAX_NODES)
        return NULL;
    survey->nodes[survey->count] =
        (struct surveyed_node){.address = text_duplicate(address), .listed_id = -1};
    return &survey->nodes[survey->count++];
}

static void add_listed(struct survey *survey, const struct listed_group *group)
{
    for (size_t i = 0; i < group->node_count; i++) {
        struct surveyed_node *node = add_node(survey, group->nodes[i].address);
        if (node)
            node->listed_id = group->nodes[i].broker_id;
    }
    for (size_t i = 0; i < group->missing.count; i++)
        add_node(survey, group->missing.names[i]);
    survey->witness = group->witness;
}

static void add_named_in(struct survey *survey, const struct replica_report *report)
{
    add_node(survey, report->master_address);
    for (size_t i = 0; i < report->follower_count; i++)
        add_node(survey, report->followers[i].member.address);
    for (size_t i = 0; i < report->replica_list_count && !report->hello.controller_mode; i++)
        add_node(survey, report->replica_list[i].address);
    for (size_t i = 0; i < report->record.member_count; i++)
        add_node(survey, report->record.members[i].address);
}

static void on_report(void *arg, const struct frame *response, const struct error *err)
{
    struct question *question = arg;
    struct surveyed_node *node = question->node;
    report_free(node->report);
    node->report = err ? NULL : report_of_response(node->address, response, &node->problem);
    if (err)
        node->problem = *err;
    --*question->open;
}

static void forget_if_foreign(const struct survey *survey, struct surveyed_node *node)
{
    if (!node->report || strcmp(node->report->hello.broker_name, survey->broker_name) == 0)
        return;
    error_set(&node->problem, "%s now belongs to %s", node->address,
              node->report->hello.broker_name);
    report_free(node->report);
    node->report = NULL;
}

static void ask_new_nodes(struct survey *survey)
{
    struct question questions[SURVEY_MAX_NODES];
    size_t open = 0;
    for (size_t i = 0; i < survey->count; i++) {
        struct surveyed_node *node = &survey->nodes[i];
        if (node->asked)
            continue;
        node->asked = true;
        questions[open] = (struct question){node, &open};
        client_call(remote_client(survey->remote, node->address), REQ_REPLICA_REPORT, NULL,
                    NO_BYTES, MIN_OF(REPORT_TIMEOUT_MS, remote_patience_ms(survey->remote)),
                    on_report, &questions[open]);
        open++;
    }
    size_t asked = open;
    while (open > 0)
        loop_run_once(remote_loop(survey->remote), REPORT_TIMEOUT_MS);
    for (size_t i = 0; i < asked; i++)
        if (!questions[i].node->report &&
            questions[i].node->problem.system_code == CAUSE_FOREIGN_BROKER)
            survey_ask_apache(survey, questions[i].node);
}

/* How surely the node holds the log that the group's name stands for. */
static int claim_to_name(const struct surveyed_node *node)
{
    const struct replica_report *report = node->report;
    if (!report || report->hello.history.end == 0)
        return 0;
    bool is_member = report->hello.controller_mode
                         ? report->record.version && report->hello.group_id
                         : report->replica_list_count > 1;
    return 1 + is_member + 2 * (node->listed_id == 0);
}

static void mark_strangers(struct survey *survey)
{
    const struct surveyed_node *owner = &survey->nodes[0];
    for (size_t i = 1; i < survey->count && !(survey->is_around && claim_to_name(owner)); i++)
        if (claim_to_name(&survey->nodes[i]) > claim_to_name(owner))
            owner = &survey->nodes[i];
    for (size_t i = 0; i < survey->count && owner->report; i++) {
        struct surveyed_node *node = &survey->nodes[i];
        node->unrelated =
            node->report && logs_are_strangers(&node->report->hello, &owner->report->hello);
    }
}

static void ask_everyone(struct survey *survey)
{
    size_t done = 0;
    while (done < survey->count) {
        ask_new_nodes(survey);
        for (size_t i = done; i < survey->count; i++)
            forget_if_foreign(survey, &survey->nodes[i]);
        mark_strangers(survey);
        /* A stranger names the nodes of its own group, which are none of this one's business. */
        for (size_t asked = survey->count; done < asked; done++)
            if (survey->nodes[done].report && !survey->nodes[done].unrelated)
                add_named_in(survey, survey->nodes[done].report);
    }
}

struct survey *survey_listed_group(struct remote *remote, const struct listed_group *group)
{
    struct survey *survey = NEW(struct survey);
    survey->remote = remote;
    survey->broker_name = text_duplicate(group->broker_name);
    survey->listed = true;
    add_listed(survey, group);
    ask_everyone(survey);
    return survey;
}

static const struct listed_group *find_group(const struct group_list *list, struct bytes name)
{
    for (size_t i = 0; i < list->count; i++)
        if (bytes_equal(bytes_of(list->groups[i].broker_name), name))
            return &list->groups[i];
    return NULL;
}

static const char *address_of(const struct survey *survey, const struct group_list *list,
                              const char *name, struct error *err)
{
    const char *slash = strrchr(name, '/');
    int64_t id;
    if (!slash || !bytes_to_int(bytes_of(slash + 1), &id)) {
        char host[ADDRESS_MAX_BYTES];
        uint16_t port;
        if (address_split(name, host, &port, err))
            return name;
        error_hint(err, "name a node as HOST:PORT or GROUP/ID, as `gantry status` shows them");
        return NULL;
    }
    if (!survey->listed) {
        *err = survey->unlisted;
        return NULL;
    }
    const struct listed_group *group =
        find_group(list, (struct bytes){(const uint8_t *)name, (size_t)(slash - name)});
    for (size_t i = 0; group && i < group->node_count; i++)
        if (group->nodes[i].broker_id == id)
            return group->nodes[i].address;
    error_set(err, "the nameserver lists no node %s", name);
    return NULL;
}

static bool ask_first(struct survey *survey, const char *address, struct error *err)
{
    struct surveyed_node *first = add_node(survey, address);
    if (!first)
        return error_set(err, "the node has no address");
    ask_new_nodes(survey);
    if (!first->report && !first->apache) {
        *err = first->problem;
        return false;
    }
    const struct hello *hello = first->report ? &first->report->hello : &first->apache->hello;
    survey->broker_name = text_duplicate(hello->broker_name);
    return true;
}

/* Frees the survey if it fails. */
static struct survey *spread_from(struct survey *survey, const struct group_list *list,
                                  const char *name, struct error *err)
{
    survey->is_around = true;
    const char *address = address_of(survey, list, name, err);
    if (!address || !ask_first(survey, address, err)) {
        survey_release(survey);
        return NULL;
    }
    const struct listed_group *group = find_group(list, bytes_of(survey->broker_name));
    if (group)
        add_listed(survey, group);
    ask_everyone(survey);
    return survey;
}

struct survey *survey_around_listed(struct remote *remote, const struct group_list *list,
                                    const char *name, struct error *err)
{
    struct survey *survey = NEW(struct survey);
    survey->remote = remote;
    survey->listed = true;
    return spread_from(survey, list, name, err);
}

struct survey *survey_around(struct remote *remote, const char *name, struct error *err)
{
    struct survey *survey = NEW(struct survey);
    struct group_list list = {0};
    survey->remote = remote;
    survey->listed = remote_cluster(remote, &list, &survey->unlisted);
    survey = spread_from(survey, &list, name, err);
    group_list_free(&list);
    return survey;
}

struct survey *survey_named(struct remote *remote, const char *name, struct error *err)
{
    struct group_list list = {0};
    if (strpbrk(name, ":/"))
        return survey_around(remote, name, err);
    if (!remote_cluster(remote, &list, err))
        return NULL;
    const struct listed_group *group = find_group(&list, bytes_of(name));
    struct survey *survey = group ? survey_listed_group(remote, group) : NULL;
    if (!survey)
        error_set(err, "the nameserver lists no group %s", name);
    group_list_free(&list);
    return survey;
}

void survey_release(struct survey *survey)
{
    if (!survey)
        return;
    for (size_t i = 0; i < survey->count; i++) {
        free(survey->nodes[i].address);
        free(survey->nodes[i].apache);
        report_free(survey->nodes[i].report);
    }
    free(survey->broker_name);
    free(survey);
}

void survey_tell(const struct survey *survey, enum notice_kind kind, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (survey->tell)
        survey->tell(survey->tell_arg, kind, text);
}

struct surveyed_node *survey_master(struct survey *survey)
{
    struct surveyed_node *master = NULL;
    struct epoch newest = {0};
    for (size_t i = 0; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        /* On fixed roles a master steps down by itself for a promise that counts. */
        /* Nor does the promise of a node that has not joined the group depose it. */
        if (report && !(report->hello.controller_mode && report->hello.group_id) &&
            !report_leads(report))
            continue;
        int order = report && !survey->nodes[i].unrelated
                        ? epoch_compare(report->hello.promised, newest)
                        : -1;
        if (order > 0) {
            newest = report->hello.promised;
            master = NULL;
        }
        if (order >= 0 && report_leads(report))
            master = &survey->nodes[i];
    }
    return master;
}

static bool is_longer(const struct witness *witness, const struct replica_report *a,
                      const struct replica_report *b)
{
    if (!a->hello.controller_mode)
        return history_compare(&a->hello.history, &b->hello.history) > 0;
    return witness_prefers(witness, &a->hello.history, a->confirm, &b->hello.history, b->confirm);
}

struct surveyed_node *survey_longest(struct survey *survey)
{
    struct surveyed_node *longest = NULL;
    for (size_t i = 0; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        if (report && !survey->nodes[i].unrelated &&
            (!longest || is_longer(&survey->witness, report, longest->report)))
            longest = &survey->nodes[i];
    }
    return longest;
}

struct surveyed_node *survey_find_member(struct survey *survey, const struct member *member)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        if (report && report->hello.member.node_id == member->node_id &&
            report->hello.member.incarnation == member->incarnation)
            return &survey->nodes[i];
    }
    return NULL;
}

const struct group_record *survey_record(const struct survey *survey)
{
    const struct group_record *newest = NULL;
    for (size_t i = 0; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        if (report && !survey->nodes[i].unrelated &&
            report->record.version > (newest ? newest->version : 0))
            newest = &report->record;
    }
    return newest;
}

int64_t survey_next_term(const struct survey *survey)
{
    uint64_t term = 0;
    for (size_t i = 0; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        if (report && !survey->nodes[i].unrelated)
            term = MAX_OF(term, MAX_OF(report->hello.promised.term, report->record.epoch));
    }
    return (int64_t)term + 1;
}

bool survey_command(struct survey *survey, struct surveyed_node *node, int code, int64_t term,
                    const char *address, int64_t timeout_ms, struct error *err)
{
    struct client *client = remote_client(survey->remote, node->address);
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(survey->broker_name));
    if (term)
        fields_add_int(&fields, "term", term);
    if (address)
        fields_add(&fields, "address", bytes_of(address));
    if (survey->accepts_loss)
        fields_add(&fields, FIELD_LOSSY, BYTES("true"));
    if (survey->source_end)
        fields_add_int(&fields, FIELD_SOURCE_END, (int64_t)survey->source_end);
    size_t open = 1;
    struct question question = {node, &open};
    client_call(client, code, &fields, NO_BYTES, timeout_ms, on_report, &question);
    /* A node closes a connection that stays idle, and catching up may take long. */
    for (int64_t spoke_ms = steady_ms(); open > 0;) {
        loop_run_once(remote_loop(survey->remote), KEEP_ALIVE_MS);
        if (open == 0 || steady_ms() - spoke_ms < KEEP_ALIVE_MS)
            continue;
        client_call(client, REQ_REPLICA_REPORT, NULL, NO_BYTES, timeout_ms, ignore_answer, NULL);
        spoke_ms = steady_ms();
    }
    if (!node->report)
        *err = node->problem;
    return node->report != NULL;
}

static void fence_node(struct survey *survey, struct surveyed_node *node, int64_t term)
{
    struct error err;
    if (!survey_command(survey, node, REQ_REPLICA_FENCE, term, NULL, FENCE_TIMEOUT_MS, &err))
        survey_tell(survey, NOTICE_WARNING, "cannot fence %s: %s", node->address, err.text);
}

void survey_fence(struct survey *survey, int64_t term)
{
    struct surveyed_node *master = survey_master(survey);
    if (master)
        fence_node(survey, master, term);
    for (size_t i = 0; i < survey->count; i++)
        if (survey->nodes[i].report && !survey->nodes[i].unrelated && &survey->nodes[i] != master)
            fence_node(survey, &survey->nodes[i], term);
}

static bool is_routed(struct survey *survey, const char *address)
{
    struct group_list list = {0};
    struct error err;
    if (!remote_cluster(survey->remote, &list, &err))
        return false;
    const struct listed_group *group = find_group(&list, bytes_of(survey->broker_name));
    const char *master = group ? listed_master(group) : NULL;
    bool routed = master && strcmp(master, address) == 0;
    group_list_free(&list);
    return routed;
}

void survey_await_route(struct survey *survey, const struct surveyed_node *master)
{
    int64_t deadline_ms = steady_ms() + ROUTE_WAIT_MS;
    while (survey->listed && !is_routed(survey, master->report->hello.member.address)) {
        if (steady_ms() >= deadline_ms) {
            survey_tell(survey, NOTICE_WARNING, "the nameserver does not list %s as master yet",
                        master->address);
            return;
        }
        loop_run_once(remote_loop(survey->remote), ROUTE_POLL_MS);
    }
}
