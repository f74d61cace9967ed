#include "node/journal.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/memory.h"

bool refuse(struct refusal *refusal, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->why.text, sizeof refusal->why.text, format, arguments);
    va_end(arguments);
    refusal->why.system_code = 0;
    refusal->code = code;
    return false;
}

void reply_refusal(struct request *request, const struct refusal *refusal)
{
    reply_error(request, refusal->code, "%s", refusal->why.text);
}

bool journal_is_master(const struct journal *journal)
{
    return replica_role(journal->replica) == ROLE_MASTER;
}

bool journal_admits(const struct journal *journal, struct refusal *refusal)
{
    refusal->code = RES_SERVICE_NOT_AVAILABLE;
    return store_takes_own_records(journal->store, &refusal->why) &&
           replica_may_append(journal->replica, &refusal->why);
}

bool journal_admits_sends(const struct journal *journal, struct refusal *refusal)
{
    return journal_admits(journal, refusal) && replica_has_room(journal->replica, &refusal->why);
}

bool journal_append(const struct journal *journal, struct record *records, size_t count,
                    struct refusal *refusal)
{
    if (!journal_admits(journal, refusal))
        return false;
    enum append_result result = store_append(journal->store, records, count, &refusal->why);
    if (result == APPEND_ILLEGAL)
        refusal->code = RES_MESSAGE_ILLEGAL;
    return result == APPEND_OK;
}

bool journal_append_own(const struct journal *journal, struct bytes topic, struct bytes body,
                        struct refusal *refusal)
{
    struct record record = {.topic = topic, .body = body, .born_ms = wall_ms()};
    return journal_append(journal, &record, 1, refusal);
}

struct apply_wait {
    struct commit_waiter waiter;
    void (*done)(void *arg, const struct refusal *refusal);
    void *arg;
};

static void finish_apply_wait(struct commit_waiter *waiter, enum commit_outcome outcome)
{
    struct apply_wait *wait = CONTAINER_OF(waiter, struct apply_wait, waiter);
    if (outcome == COMMIT_FLUSH_TIMEOUT || outcome == COMMIT_ABANDONED) {
        struct refusal refusal;
        refuse(&refusal, RES_SERVICE_NOT_AVAILABLE, "the change may or may not be kept: %s",
               outcome == COMMIT_FLUSH_TIMEOUT ? "the disk did not sync in time"
                                               : "this node stopped leading before it confirmed");
        wait->done(wait->arg, &refusal);
    } else {
        wait->done(wait->arg, NULL);
    }
    free(wait);
}

void journal_when_applied(const struct journal *journal,
                          void (*done)(void *arg, const struct refusal *refusal), void *arg)
{
    struct apply_wait *wait = NEW(struct apply_wait);
    *wait = (struct apply_wait){.waiter.done = finish_apply_wait, .done = done, .arg = arg};
    store_wait(journal->store, &wait->waiter);
}

static void reply_applied(void *arg, const struct refusal *refusal)
{
    if (refusal)
        reply_refusal(arg, refusal);
    else
        reply_ok(arg);
}

void journal_reply_when_applied(const struct journal *journal, struct request *request)
{
    journal_when_applied(journal, reply_applied, request_keep(request));
}
