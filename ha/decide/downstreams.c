/* The master's end of each stream: who is connected, and what each has acknowledged (rule 3). */
#include <inttypes.h>

#include "ha/decide/internal.h"

#define DEAD_LINK_MS 10000

struct downstream *downstream_by_link(struct decider *d, link_id link)
{
    for (size_t i = 0; i < d->downstream_count; i++)
        if (d->downstreams[i].link == link)
            return &d->downstreams[i];
    return NULL;
}

const struct downstream *downstream_of(const struct decider *d, const struct member *member)
{
    for (size_t i = 0; i < d->downstream_count; i++)
        if (same_member(&d->downstreams[i].member, member))
            return &d->downstreams[i];
    return NULL;
}

bool downstream_is_late(const struct decider *d, const struct downstream *down)
{
    /* Apache's slave answers no ping. */
    int64_t since_ms = down->apache ? down->owed_ms : MIN_OF(down->heard_ms, down->owed_ms);
    return d->now_ms - since_ms > d->settings.lag_ms;
}

void downstream_forget(struct decider *d, struct downstream *down, const char *why)
{
    if (why && down->phase == DOWN_STREAMING)
        emit_note(d, step_text(d, "lost the slave %s: %s", down->member.address, why));
    for (size_t i = 0; i < HA_MAX_MEMBERS; i++)
        if (d->lead.awaited[i] == down->member.node_id)
            d->lead.awaited[i] = 0;
    *down = d->downstreams[--d->downstream_count];
    d->control.urgent = true;
}

static void close_link(struct decider *d, struct downstream *down, const char *why)
{
    emit(d, DO_CLOSE, down->link);
    downstream_forget(d, down, why);
}

void downstreams_close(struct decider *d)
{
    while (d->downstream_count)
        close_link(d, &d->downstreams[0], NULL);
}

static bool id_is_free(const struct decider *d, int64_t broker_id)
{
    for (size_t i = 0; i < d->downstream_count; i++)
        if (d->downstreams[i].broker_id == broker_id)
            return false;
    return broker_id > 0;
}

/* A demoted master has no id of its own, and gets the one that its successor gave up. */
static int64_t choose_broker_id(const struct decider *d, int64_t wish)
{
    if (id_is_free(d, wish))
        return wish;
    if (id_is_free(d, d->slave_id))
        return d->slave_id;
    int64_t broker_id = 1;
    while (!id_is_free(d, broker_id))
        broker_id++;
    return broker_id;
}

void downstream_welcome(struct decider *d, struct downstream *down)
{
    down->phase = DOWN_WELCOMED;
    down->heard_ms = down->owed_ms = d->now_ms;
    down->owed_end = d->log->written;
    greeting_send(d, down->link, MSG_WELCOME)->broker_id = down->broker_id;
}

/* One node never counts twice: its new link replaces the old, and a copy of it is refused. */
static bool make_room(struct decider *d, link_id link, const struct hello *peer)
{
    const struct member *member = &peer->member;
    for (size_t i = d->downstream_count; i-- > 0;) {
        struct downstream *old = &d->downstreams[i];
        bool same_place = strcmp(old->member.ha_address, member->ha_address) == 0;
        bool same_id = old->member.node_id == member->node_id;
        if (same_id && !same_place && d->now_ms - old->heard_ms <= d->settings.lag_ms) {
            const char *text =
                step_text(d, "%s and %s have the same node id: one's data folder is a copy",
                          old->member.address, member->address);
            emit_warning(d, text);
            greeting_refuse(d, link, VERDICT_SAME_NODE, text);
            return false;
        }
        if (same_place && d->settings.controller_mode && old->boot_nonce != peer->boot_nonce &&
            d->now_ms - old->heard_ms <= d->settings.lag_ms) {
            const char *text = step_text(
                d, "two nodes say that they are %s; give each a brokerIP1 and brokerIP2 of its own",
                member->address);
            emit_warning(d, text);
            greeting_refuse(d, link, VERDICT_PROTOCOL, text);
            return false;
        }
        if (same_id || same_place)
            close_link(d, old, "it connected anew");
    }
    if (d->downstream_count < HA_MAX_FOLLOWERS)
        return true;
    const char *text = step_text(d, "%s already has %d slaves, which is the limit",
                                 d->settings.address, HA_MAX_FOLLOWERS);
    emit_warning(d, text);
    greeting_refuse(d, link, VERDICT_FULL, text);
    return false;
}

void downstream_admit(struct decider *d, link_id link, const struct message *hello)
{
    if (d->settings.controller_mode && !vouching_admits(d, link, hello))
        return;
    if (!make_room(d, link, hello->hello))
        return;
    int64_t broker_id = choose_broker_id(d, hello->broker_id);
    struct downstream *down = &d->downstreams[d->downstream_count++];
    *down = (struct downstream){
        .link = link,
        .member = hello->hello->member,
        .apache = hello->hello->apache,
        .boot_nonce = hello->hello->boot_nonce,
        .condition = hello->hello->condition,
        .broker_id = broker_id,
        .heard_ms = d->now_ms,
        .owed_ms = d->now_ms,
    };
    if (!is_leading(d) || d->lead.phase == LEAD_OPEN)
        downstream_welcome(d, down);
}

static void refuse(struct decider *d, struct downstream *down, const char *text)
{
    emit_warning(d, step_text(d, "refused %s: %s", down->member.address, text));
    greeting_refuse(d, down->link, VERDICT_PROTOCOL, text);
    downstream_forget(d, down, NULL);
}

static void on_follow(struct decider *d, struct downstream *down, const struct message *follow)
{
    if (down->phase != DOWN_WELCOMED || follow->offset < d->log->first) {
        refuse(d, down, "it asked for the log out of turn, or for a part that has expired");
        return;
    }
    down->phase = DOWN_STREAMING;
    down->member.incarnation = follow->incarnation;
    down->acked = follow->offset;
    emit(d, DO_STREAM, down->link)->offset = follow->offset;
    emit_message(d, down->link, MSG_PING);
    emit_note(d, step_text(d, "the slave %s copies from offset %" PRIu64, down->member.address,
                           follow->offset));
}

void downstream_on_message(struct decider *d, struct downstream *down,
                           const struct message *message)
{
    down->heard_ms = d->now_ms;
    if (message->kind == MSG_REFUSE) {
        emit_warning(d, step_text(d, "%s will not follow: %s", down->member.address,
                                  message->text ? message->text : "it gave no reason"));
        close_link(d, down, NULL);
    } else if (message->kind == MSG_ACK && down->phase != DOWN_STREAMING) {
        return;
    } else if (is_leading(d) && epoch_compare(message->epoch, d->state.promised) != 0) {
        refuse(d, down, "it changed epoch within a stream");
    } else if (message->offset > d->log->appended) {
        refuse(d, down, "it claims more of the log than exists");
    } else if (message->kind == MSG_FOLLOW) {
        on_follow(d, down, message);
    } else if (message->kind == MSG_ACK && message->incarnation == down->member.incarnation) {
        down->acked = MAX_OF(down->acked, message->offset);
    } else {
        refuse(d, down, "a message came out of turn");
    }
}

void downstreams_on_tick(struct decider *d)
{
    bool ping = d->now_ms - d->pinged_ms >= d->settings.ping_ms;
    if (ping)
        d->pinged_ms = d->now_ms;
    for (size_t i = d->downstream_count; i-- > 0;) {
        struct downstream *down = &d->downstreams[i];
        if (down->acked >= down->owed_end) {
            down->owed_end = d->log->written;
            down->owed_ms = d->now_ms;
        }
        if (d->now_ms - down->heard_ms > MAX_OF(DEAD_LINK_MS, d->settings.silence_ms))
            close_link(d, down, "it went silent");
        else if (ping)
            emit_message(d, down->link, MSG_PING);
    }
}
