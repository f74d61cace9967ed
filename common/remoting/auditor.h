/* common/remoting/auditor.h: audits a server's requests, and gets the entries into a replicated
 * log. A master appends its own. A slave or a nameserver sends them to a master.
 *
 * Threads: the loop's only.
 * Crash:   entries wait in memory while no master takes them. The server's log has each change. */
#pragma once

#include "common/audit.h"
#include "common/remoting/server.h"

/* Marks a producer's or consumer's request that a tool makes for an operator. */
#define BY_OPERATOR_FIELD "gantryOperator"
/* The console's user, for whom the nameserver makes a request under its own account. */
#define ON_BEHALF_FIELD "onBehalfOf"

struct audit_keeper {
    /* False if this server cannot append now. NULL if it never can. */
    bool (*append)(void *arg, struct bytes text);
    /* The address of a master other than this server, or NULL. Where there are several, another
     * number of failures gives another. */
    const char *(*master)(void *arg, size_t failures);
    void *arg;
};

struct auditor;

/* name says in each entry which server wrote it. */
struct auditor *auditor_new(struct loop *loop, struct server *server, const char *name,
                            struct audit_keeper keeper);
/* Before server_free. Takes NULL too. */
void auditor_free(struct auditor *auditor);

/* Opens the request's entry. The server does so for each row that states a change. */
void request_begin_audit(struct request *request);
/* Tells the entry who has sent the request, which has been authenticated. */
void request_identify(struct request *request);
/* For a handler: audits the request if it has BY_OPERATOR_FIELD. */
void request_audit_if_marked(struct request *request);
