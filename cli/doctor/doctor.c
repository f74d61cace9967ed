/* gantry doctor. */
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/doctor/checks.h"
#include "cli/shared/text_table.h"

struct doctor_options {
    struct session_options session;
    const char *topic;
    const char *ignored;
};

#define AT(member) offsetof(struct doctor_options, member)

static const struct option_row rows[] = {
    {"topic", 't', OPTION_TEXT, AT(topic), "TOPIC", "Also check that clients can use this topic"},
    {"ignore", 'i', OPTION_TEXT, AT(ignored), "NAMES", "Findings to accept, as in 'one-copy,disk'"},
    JSON_OPTION("One object a finding"),
    SESSION_OPTION,
    {NULL},
};

static bool examine_cluster(struct findings *findings, struct session *session, size_t *nodes,
                            struct error *err)
{
    const struct doctor_options *options = session->options;
    if (!examine_nameservers(findings, session, err))
        return false;
    examine_record_stores(findings, session);
    for (size_t i = 0; i < session->cluster.count; i++) {
        *nodes += examine_group(findings, session, &session->cluster.groups[i]);
        examine_queue_counts(findings, session, &session->cluster.groups[i]);
    }
    examine_clocks(findings, session);
    examine_subscriptions(findings, session);
    examine_drift(findings, session);
    bool ok = !options->topic || examine_topic(findings, session, options->topic, err);
    table_clear(&findings->closed_topics, NULL);
    return ok;
}

static bool check_options(const struct session *session, struct findings *findings,
                          struct error *err)
{
    const struct doctor_options *options = session->options;
    if (options->topic && session->arguments.count)
        return error_set(err, "--topic is for a running cluster, not for files");
    return (!options->topic || check_topic_argument(options->topic, err)) &&
           findings_ignore(findings, options->ignored, err);
}

static bool examine(struct session *session, struct error *err)
{
    struct findings findings = {.json = session->json};
    size_t count = session->arguments.count;
    if (!check_options(session, &findings, err))
        return session_misused(session);
    if (count ? !examine_files(&findings, session->arguments, err)
              : !examine_cluster(&findings, session, &count, err))
        return false;
    if (findings.grpc_connections > 0 && !session->json)
        printf("The nodes have %" PRId64 " gRPC connection%s.\n", findings.grpc_connections,
               plural(findings.grpc_connections));
    if (findings.count)
        return error_set(err, "%zu finding%s", findings.count, plural((int64_t)findings.count));
    if (session->json)
        return true;
    printf("No trouble found in %zu %s%s", count, session->arguments.count ? "file" : "node",
           plural((int64_t)count));
    if (findings.ignored_count)
        printf(", but for %zu ignored", findings.ignored_count);
    printf(".\n");
    return true;
}

SESSION_RUNNER(run, examine)

const struct command doctor_command = {
    .name = "doctor",
    .arguments = "[FILE ...]",
    .summary = "Name cause and cure for what is wrong with a cluster or with settings files",
    .details = "Without files it examines the running cluster: do that from a client's machine.\n"
               "Files are also compared with each other, and their disks are taken to be this\n"
               "machine's. It changes nothing, and exits with 1 if it has a finding.\n",
    .examples = "gantry doctor\n"
                "gantry doctor --topic orders --ignore one-copy\n"
                "gantry doctor deploy/master.conf deploy/slave.conf\n",
    .max_arguments = SIZE_MAX,
    .options = rows,
    .options_size = sizeof(struct doctor_options),
    .run = run,
};
