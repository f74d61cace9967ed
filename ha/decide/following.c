/* The slave's end of the stream: connecting, taking data and acknowledging it (rules 3 and 4). */
#include <inttypes.h>

#include "ha/decide/internal.h"

#define MAX_RETRY_MS 200
#define MISMATCH_RETRY_MS 500

bool following_may_connect(const struct decider *d)
{
    return !d->upstream.link && !is_leading(d) && is_settled(d) && d->now_ms >= d->retry_at_ms &&
           (d->command.kind == COMMAND_NONE || d->command.kind == COMMAND_HAND_OVER);
}

void following_connect(struct decider *d, const char *address, enum purpose purpose)
{
    d->upstream = (struct upstream){.purpose = purpose, .heard_ms = d->now_ms};
    copy_address(d->upstream.address, address);
    d->upstream.link = greeting_open(d, address, purpose);
}

void following_connect_to_apache(struct decider *d, const char *address)
{
    d->upstream = (struct upstream){.apache = true, .heard_ms = d->now_ms};
    copy_address(d->upstream.address, address);
    d->upstream.link = greeting_dial(d, address, true);
}

bool following_has_copied(const struct decider *d)
{
    const struct upstream *up = &d->upstream;
    return up->link && up->purpose == PURPOSE_COPY && up->phase == UP_STREAMING &&
           d->log->appended >= up->peer_end;
}

static void forget_link(struct decider *d)
{
    if (d->upstream.phase == UP_STREAMING)
        emit(d, DO_DROP_PARTIAL, 0);
    d->upstream.link = 0;
    d->election.invited = false;
}

void following_close(struct decider *d)
{
    if (!d->upstream.link)
        return;
    emit(d, DO_CLOSE, d->upstream.link);
    forget_link(d);
}

/* The first try after a working link comes at once. */
void following_retry_later(struct decider *d)
{
    d->retry_at_ms = d->now_ms + d->retry_delay_ms;
    d->retry_delay_ms = MIN_OF(2 * d->retry_delay_ms + 10, MAX_RETRY_MS);
}

static void report_loss(struct decider *d, const char *why)
{
    bool copying = d->upstream.purpose == PURPOSE_COPY;
    const char *text = step_text(d, "cannot %s %s %s: %s", copying ? "catch up from" : "follow",
                                 d->upstream.apache ? "the Apache RocketMQ master" : "the HA port",
                                 d->upstream.address, why);
    emit_trouble(d, text);
    following_retry_later(d);
    if (copying && d->command.kind == COMMAND_PROMOTE)
        commands_finish(d, false, text);
}

void following_refuse(struct decider *d, enum verdict verdict, const char *text)
{
    greeting_refuse(d, d->upstream.link, verdict, text);
    forget_link(d);
    d->retry_delay_ms = MISMATCH_RETRY_MS;
    report_loss(d, text);
}

void following_on_link_down(struct decider *d, bool refused, const char *text)
{
    bool greeting = d->upstream.phase == UP_GREETING;
    following_close(d);
    report_loss(d, text);
    if (d->settings.controller_mode && refused)
        election_on_refused(d, NULL);
    if (!greeting)
        d->control.urgent = true;
}

static void on_refusal(struct decider *d, const struct message *refusal)
{
    bool not_leading =
        refusal->verdict == VERDICT_NOT_MASTER || refusal->verdict == VERDICT_STALE_EPOCH;
    following_close(d);
    if (!not_leading) {
        d->retry_delay_ms = MISMATCH_RETRY_MS;
        election_on_life(d);
    }
    report_loss(d, refusal->text ? refusal->text : "it refused");
    if (refusal->verdict == VERDICT_SAME_NODE && refusal->text && d->settings.controller_mode)
        vouching_on_twin(d, refusal->text);
    else if (not_leading && refusal->hello && d->settings.controller_mode)
        election_on_refused(d, refusal->hello);
    else if (refusal->verdict == VERDICT_SAME_NODE && refusal->text)
        fixed_roles_on_twin(d, refusal->text);
}

static void adopt_master(struct decider *d, const struct hello *master)
{
    promise_epoch(d, master->promised, false);
    if (d->state.group_id != master->group_id || d->state.copies != master->copies) {
        d->state.group_id = master->group_id;
        d->state.copies = master->copies;
        d->unsaved = true;
    }
    d->fixed.claiming = d->status.under_apache = false;
    downstreams_close(d);
}

static void on_welcome(struct decider *d, const struct message *welcome)
{
    struct upstream *up = &d->upstream;
    const struct hello *peer = welcome->hello;
    const char *text = NULL;
    enum verdict verdict = greeting_check(d, peer, &text);
    /* A master that takes back its log may have begun epochs that the source never saw. */
    bool has_epoch = !up->apache && !(up->purpose == PURPOSE_COPY && d->fixed.claiming);
    struct history ours = own_history(d);
    up->ran_apart = verdict == VERDICT_OK && d->settings.controller_mode &&
                    history_ran_apart(&ours, &peer->history);
    bool is_bound = !up->ran_apart || d->state.group_id;
    if (verdict == VERDICT_OK && has_epoch && is_bound &&
        epoch_outranks(d->state.promised, peer->promised) && !WEAKENED(WEAK_NO_PROMISE)) {
        verdict = VERDICT_STALE_EPOCH;
        text = step_text(d, "the epoch of %s has been superseded", peer->member.address);
    }
    if (verdict == VERDICT_OK && d->command.kind == COMMAND_PROMOTE &&
        epoch_outranks(peer->promised, d->state.promised)) {
        verdict = VERDICT_STALE_EPOCH;
        text = "a later promotion has begun";
    }
    if (verdict != VERDICT_OK) {
        following_refuse(d, verdict, text);
        return;
    }
    election_on_life(d);
    copy_address(up->client_address, peer->member.address);
    up->epoch = peer->promised;
    up->peer_boot_nonce = peer->boot_nonce;
    up->wants_synced_acks = d->settings.sync_flush || (peer->controller_mode && peer->sync_flush);
    if (up->apache) {
        apache_master_on_welcome(d, peer);
        return;
    }
    alignment_plan(d, peer);
    if (!up->link || up->purpose != PURPOSE_FOLLOW)
        return;
    adopt_master(d, peer);
    d->master_boot_nonce = peer->boot_nonce;
    if (welcome->broker_id > 0)
        d->slave_id = welcome->broker_id;
}

static void send_ack(struct decider *d)
{
    emit_message(d, d->upstream.link, MSG_ACK)->offset = d->upstream.acked;
}

static void on_data(struct decider *d, const struct message *data)
{
    struct upstream *up = &d->upstream;
    if (up->phase != UP_STREAMING || data->offset != up->received_end) {
        following_refuse(d, VERDICT_PROTOCOL,
                         step_text(d, "data at %" PRIu64 " does not continue the log at %" PRIu64,
                                   data->offset, up->received_end));
        return;
    }
    up->received_end += data->size;
    emit(d, DO_APPEND, up->link);
}

static void on_stream(struct decider *d, const struct message *message)
{
    struct upstream *up = &d->upstream;
    election_on_life(d);
    up->peer_confirm = MAX_OF(up->peer_confirm, message->confirm);
    if (message->kind == MSG_DATA)
        on_data(d, message);
    else if (message->kind == MSG_PING && message->hello && up->apache)
        apache_master_on_news(d, message->hello);
    else if (message->kind == MSG_PING)
        send_ack(d);
    else if (message->kind == MSG_STAND)
        d->election.invited = d->control.urgent = true;
    else
        following_refuse(d, VERDICT_PROTOCOL, "a message came out of turn");
}

void following_on_message(struct decider *d, const struct message *message)
{
    struct upstream *up = &d->upstream;
    up->heard_ms = d->now_ms;
    if (message->kind == MSG_REFUSE) {
        on_refusal(d, message);
    } else if (up->phase != UP_GREETING) {
        if (epoch_compare(message->epoch, up->epoch) == 0)
            on_stream(d, message);
        else
            following_refuse(d, VERDICT_PROTOCOL, "the epoch changed within a stream");
    } else if (message->kind == MSG_WELCOME && message->hello) {
        on_welcome(d, message);
    } else if (message->kind == MSG_PING) {
        election_on_life(d);
        send_ack(d);
    } else {
        following_refuse(d, VERDICT_PROTOCOL, "a message came before the welcome");
    }
}

static void note_caught_up(struct decider *d)
{
    d->retry_delay_ms = 0;
    if (d->upstream.peer_confirm >= d->upstream.peer_end)
        d->election.churn = 0;
    if (d->state.suspect) {
        d->state.suspect = false;
        d->unsaved = true;
    }
}

void following_advance(struct decider *d)
{
    struct upstream *up = &d->upstream;
    if (up->phase != UP_STREAMING) {
        alignment_advance(d);
        return;
    }
    if (up->apache)
        apache_master_advance(d);
    uint64_t held = up->wants_synced_acks ? d->log->synced : d->log->written;
    if (held > up->acked) {
        up->acked = held;
        send_ack(d);
    }
    if (held < d->log->written && !d->settings.sync_flush && is_settled(d))
        emit_job(d, JOB_SYNC, 0);
    if (held >= up->peer_end)
        note_caught_up(d);
    uint64_t confirmed = MIN_OF(up->peer_confirm, held);
    d->status.confirm = MAX_OF(d->status.confirm, confirmed);
    emit_confirm(d, d->settings.controller_mode ? confirmed : held, OUTCOME_CONFIRMED);
}
