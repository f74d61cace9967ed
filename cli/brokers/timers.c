/* Carries far timers from one replica group to another: see node/broker/delay/timer/moves.h. */
#include <signal.h>
#include <stdlib.h>

#include "cli/brokers/brokers.h"
#include "common/clock.h"
#include "common/remoting/moving.h"
#include "ha/control/report.h"
#include "store/properties.h"
#include "store/record.h"

#define AGAIN_MS 2

static struct frame *ask_master(struct session *session, const struct inventory *inventory,
                                int code, const struct fields *fields, struct bytes body,
                                struct error *err)
{
    const char *master = listed_master(inventory->group);
    if (!master)
        error_set(err, "%s has no master", inventory->group->broker_name);
    return master ? ask(session->asker, master, code, fields, body, err) : NULL;
}

static struct replica_report *ask_report(struct session *session, const struct inventory *inventory,
                                         struct error *err)
{
    struct frame *response =
        ask_master(session, inventory, REQ_REPLICA_REPORT, NULL, NO_BYTES, err);
    struct replica_report *report =
        response ? report_of_response(listed_master(inventory->group), response, err) : NULL;
    free(response);
    return report;
}

/* Whether the master confirms by itself, although the group has a slave that could succeed it. */
static bool runs_ahead_of_slaves(const struct listed_group *group,
                                 const struct replica_report *report)
{
    bool has_slave = group->node_count + group->missing.count > 1 || report->follower_count > 0 ||
                     (!report->hello.controller_mode && report->replica_list_count > 1);
    return has_slave && report->hello.copies <= 1;
}

static bool has_slave_at(const struct replica_report *report, uint64_t end)
{
    for (size_t i = 0; i < report->follower_count; i++)
        if (report->followers[i].streaming && report->followers[i].acked >= end)
            return true;
    return false;
}

/* A successor that lacks a batch's hold would deliver its timers too, or offer them under a new
 * name. A group that is being opened again must not wait, since the hold stops its far timers. */
static bool await_source_slave(struct session *session, const struct inventories *all,
                               const struct timer_moving *moving, struct error *err)
{
    const struct inventory *source = inventories_find(all, moving->source);
    if (!moving->target || !source)
        return true;
    int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS;
    for (uint64_t end = 0;; remote_pause(session->remote, AGAIN_MS)) {
        struct replica_report *report = ask_report(session, source, err);
        if (!report)
            return false;
        end = end ? end : report->hello.history.end;
        bool is_safe = !runs_ahead_of_slaves(source->group, report) || has_slave_at(report, end);
        bool may_come = has_slave_at(report, 0) && steady_ms() < deadline_ms;
        report_free(report);
        if (is_safe)
            return true;
        if (!may_come)
            return error_set(err,
                             "no slave of %s keeps up, so timers that moved now could come twice "
                             "after a failover; start one, or if it is gone for good, run 'gantry "
                             "broker forget HOST:PORT'",
                             moving->source);
    }
}

/* Stops at the first topic that it has to create, since that outdates the inventories. */
static bool prepare_target(struct session *session, struct inventories *all,
                           struct inventory *target, struct bytes records, bool *has_changed,
                           int64_t *count, struct error *err)
{
    for (struct record record; records.size; records = bytes_after(records, record.size)) {
        if (!record_decode(records, &record, err))
            return false;
        ++*count;
        struct bytes topic = properties_get(record.properties, BYTES("REAL_TOPIC"));
        if (table_get(&target->topics, topic))
            continue;
        char *name = bytes_duplicate(topic);
        *has_changed = spread_topic(session, all, target, name, err);
        if (!*has_changed)
            error_context(err, "a timer waits for %s", name);
        free(name);
        return *has_changed && survey_inventories(session, all, err);
    }
    return true;
}

/* A batch stays with the group that it was first meant for, unless that has been forgotten. */
static struct inventory *target_of(const struct inventories *all, const struct timer_moving *moving,
                                   const struct frame *offer, struct error *err)
{
    char *name = bytes_duplicate(frame_field(offer, "target"));
    struct inventory *target = inventories_find(all, name);
    if (!target)
        target = inventories_find(all, moving->target ? moving->target : moving->source);
    if (!target)
        error_set(err, "%s is gone", name);
    free(name);
    return target;
}

static bool carry(struct session *session, struct inventories *all, struct timer_moving *moving,
                  const struct frame *offer, struct error *err)
{
    struct inventory *target;
    int64_t count;
    bool has_changed;
    do {
        has_changed = false;
        count = 0;
        target = target_of(all, moving, offer, err);
        if (!target ||
            !prepare_target(session, all, target, offer->body, &has_changed, &count, err))
            return false;
    } while (has_changed);
    struct fields fields = {0};
    fields_add(&fields, "series", frame_field(offer, "series"));
    fields_add(&fields, "end", frame_field(offer, "end"));
    struct frame *response =
        ask_master(session, target, REQ_TAKE_TIMERS, &fields, offer->body, err);
    if (!response)
        return error_context(err, "%s cannot take timers", target->group->broker_name);
    free(response);
    moving->moved += count;
    return true;
}

static struct frame *ask_source(struct session *session, const struct inventories *all,
                                const struct timer_moving *moving, const struct frame *taken,
                                int64_t until, struct error *err)
{
    const struct inventory *source = inventories_find(all, moving->source);
    struct fields fields = {0};
    fields_add(&fields, "target", bytes_of(moving->target ? moving->target : ""));
    fields_add_int(&fields, "farMs", moving->far_ms);
    fields_add_int(&fields, "until", until);
    fields_add(&fields, "dropsRecalls", bytes_of(moving->passes ? "true" : "false"));
    if (taken) {
        fields_add(&fields, "series", frame_field(taken, "series"));
        fields_add(&fields, "end", frame_field(taken, "end"));
    }
    if (!source)
        error_set(err, "%s is gone", moving->source);
    return source ? ask_master(session, source, REQ_MOVE_TIMERS, &fields, NO_BYTES, err) : NULL;
}

static bool is_in_state(const struct frame *answer, const char *state)
{
    return bytes_equal(frame_field(answer, "state"), bytes_of(state));
}

/* Asks once, and carries the batch if one is offered. Unless it fails, none is held afterwards.
 * *is_over says that there is nothing before until, and *queue_end how far the queue goes. */
static bool take_step(struct session *session, struct inventories *all, struct timer_moving *moving,
                      int64_t until, bool *is_over, int64_t *queue_end, struct error *err)
{
    struct frame *offer = ask_source(session, all, moving, NULL, until, err);
    if (!offer)
        return false;
    *is_over = is_in_state(offer, "over");
    *queue_end = frame_int(offer, "queueEnd", 0);
    bool is_held = is_in_state(offer, "offered");
    bool ok = !is_held || (await_source_slave(session, all, moving, err) &&
                           carry(session, all, moving, offer, err));
    for (int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS; ok && is_held;) {
        struct frame *answer = ask_source(session, all, moving, offer, 0, err);
        ok = answer && (steady_ms() < deadline_ms ||
                        error_set(err, "%s is slow to let go of its timers", moving->source));
        is_held = ok && is_in_state(answer, "again");
        free(answer);
    }
    free(offer);
    return ok;
}

/* While a batch is held the source delivers no far timer, so Ctrl-C waits for its end. */
static bool move_before(struct session *session, struct inventories *all,
                        struct timer_moving *moving, int64_t until, int64_t *queue_end,
                        struct error *err)
{
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGHUP);
    bool ok = true;
    for (bool is_over = false; ok && !is_over;) {
        int64_t moved = moving->moved;
        pthread_sigmask(SIG_BLOCK, &stops, &before);
        ok = take_step(session, all, moving, until, &is_over, queue_end, err);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (moved == moving->moved)
            remote_pause(session->remote, AGAIN_MS);
    }
    return ok;
}

/* Near timers go to the queue's end, so a pass stops where that was when it began. */
bool move_timers(struct session *session, struct inventories *all, struct timer_moving *moving,
                 struct error *err)
{
    int64_t until, ignored;
    bool ok = await_source_slave(session, all, moving, err) &&
              move_before(session, all, moving, 0, &until, err) &&
              (!moving->target || move_before(session, all, moving, until, &ignored, err));
    moving->passes += ok;
    return ok;
}
