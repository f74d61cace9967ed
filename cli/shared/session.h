/* cli/shared/session.h: what the commands that inspect or change a cluster have in common. */
#pragma once

#include "admin/client/remote.h"
#include "cli/command.h"

/* The first member of such a command's options. */
struct session_options {
    const char *nameservers;
    bool json;
};

#define SESSION_OPTION NAMESERVER_OPTION(struct session_options, nameservers)
#define JSON_OPTION(help)                                                                          \
    {                                                                                              \
        "json", 'j', OPTION_FLAG, offsetof(struct session_options, json), NULL, help               \
    }

struct session {
    const void *options;
    struct arguments arguments;
    bool json;
    struct remote *remote;
    struct asker asker;
    struct group_list cluster; /* These two are empty until asked for. */
    struct group_list route;
    enum exit_code failure; /* Optional: the code for a failure that err does not imply. */
    struct error gap; /* Has a text once the answer lacks a part. The command then fails with it. */
};

typedef bool (*session_work)(struct session *session, struct error *err);

enum exit_code session_run(session_work work, const void *options, struct arguments arguments,
                           struct error *err);
/* Defines a command's run function. */
#define SESSION_RUNNER(name, work)                                                                 \
    static enum exit_code name(const void *options, struct arguments arguments, struct error *err) \
    {                                                                                              \
        return session_run(work, options, arguments, err);                                         \
    }

/* Marks the failure as a fault of the command line, and returns false. */
bool session_misused(struct session *session);
bool session_need_cluster(struct session *session, struct error *err);
/* Checks the name first. An unknown topic fails with system_code CAUSE_NO_ROUTE. */
bool session_need_route(struct session *session, const char *topic, struct error *err);
/* Takes the missing groups out of the list, and notes the gap. Returns whether there were none. */
bool session_skip_missing(struct session *session, struct group_list *list);
/* Checks a consumer group's name. */
bool session_check_group(struct session *session, const char *group, struct error *err);
