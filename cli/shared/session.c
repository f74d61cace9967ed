#include "cli/shared/session.h"

#include "node/broker/state/names.h"

enum exit_code session_run(session_work work, const void *options, struct arguments arguments,
                           struct error *err)
{
    const struct session_options *common = options;
    struct session session = {options, arguments, common->json, remote_new(common->nameservers)};
    session.asker = remote_asker(session.remote);
    bool ok = work(&session, err);
    group_list_free(&session.cluster);
    group_list_free(&session.route);
    remote_free(session.remote);
    /* What was not found may be in the part that is missing. */
    if (*session.gap.text && (ok || session.failure == EXIT_NOT_FOUND)) {
        (void)fflush(stdout);
        *err = session.gap;
        error_context(err, "the answer is incomplete");
        return exit_code_of(err);
    }
    if (ok)
        return EXIT_OK;
    return session.failure ? session.failure : exit_code_of(err);
}

bool session_misused(struct session *session)
{
    session->failure = EXIT_USAGE;
    return false;
}

bool session_need_cluster(struct session *session, struct error *err)
{
    return session->cluster.count || remote_cluster(session->remote, &session->cluster, err);
}

bool session_need_route(struct session *session, const char *topic, struct error *err)
{
    if (!check_topic_argument(topic, err))
        return session_misused(session);
    group_list_free(&session->route);
    return remote_route(session->remote, topic, &session->route, err);
}

bool session_skip_missing(struct session *session, struct group_list *list)
{
    return group_list_drop_missing(list, &session->gap);
}

bool session_check_group(struct session *session, const char *group, struct error *err)
{
    struct refusal refusal;
    if (check_group_name(bytes_of(group), &refusal))
        return true;
    *err = refusal.why;
    return session_misused(session);
}
