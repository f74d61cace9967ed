/* The first words on a link: who the two nodes are, and whether they belong together. */
#include <inttypes.h>

#include "ha/decide/internal.h"

struct member own_member(const struct decider *d)
{
    struct member member = {.node_id = d->state.node_id, .incarnation = d->state.incarnation};
    copy_address(member.address, d->settings.address);
    copy_address(member.ha_address, d->settings.ha_address);
    return member;
}

struct hello own_hello(const struct decider *d)
{
    struct hello hello = {
        .segment_bytes = d->settings.segment_bytes,
        .formats = {d->log->format, d->settings.newest_format},
        .controller_mode = d->settings.controller_mode,
        .sync_flush = d->settings.sync_flush,
        .copies = copies_needed(d),
        .member = own_member(d),
        .group_id = d->state.group_id,
        .boot_nonce = d->boot_nonce,
        .promised = d->state.promised,
        .history = own_history(d),
        .confirmed = d->state.confirmed,
        .condition = d->condition,
        .follows = d->status.following,
    };
    memcpy(hello.cluster_name, d->settings.cluster_name, HA_NAME_BYTES);
    memcpy(hello.broker_name, d->settings.broker_name, HA_NAME_BYTES);
    return hello;
}

struct message *greeting_send(struct decider *d, link_id link, enum message_kind kind)
{
    d->hello = own_hello(d);
    /* That is what it will need once this slave has caught up. */
    if (is_leading(d) && awaits_first_slave(d))
        d->hello.copies = d->settings.copies;
    struct message *message = emit_message(d, link, kind);
    message->hello = &d->hello;
    return message;
}

link_id greeting_dial(struct decider *d, const char *address, bool apache)
{
    struct ha_effect *dial = emit(d, DO_CONNECT, d->last_link += 2);
    dial->address = step_text(d, "%s", address);
    dial->apache = apache;
    return dial->link;
}

link_id greeting_open(struct decider *d, const char *address, enum purpose purpose)
{
    link_id link = greeting_dial(d, address, false);
    struct message *hello = greeting_send(d, link, MSG_HELLO);
    hello->purpose = purpose;
    hello->offset = d->status.record.epoch;
    hello->broker_id = d->slave_id;
    return link;
}

void greeting_refuse(struct decider *d, link_id link, enum verdict verdict, const char *text)
{
    struct message *refusal = greeting_send(d, link, MSG_REFUSE);
    refusal->verdict = verdict;
    refusal->text = text;
    emit(d, DO_CLOSE, link);
}

static const char *mode_name(bool controller_mode)
{
    return controller_mode ? "true" : "false";
}

static const char *format_mismatch(struct decider *d, const char *writer, uint64_t written,
                                   const char *reader, uint64_t newest)
{
    if (written <= newest)
        return NULL;
    return step_text(d,
                     "%s writes records of format %" PRIu64 ", and %s reads up to format %" PRIu64
                     "; upgrade %s, one release at a time",
                     writer, written, reader, newest, reader);
}

/* The text reads the same on either side. */
enum verdict greeting_check(struct decider *d, const struct hello *peer, const char **text)
{
    const struct decider_settings *own = &d->settings;
    const char *here = own->address, *there = peer->member.address;
    if (strcmp(peer->cluster_name, own->cluster_name) != 0) {
        *text = step_text(d, "brokerClusterName is %s on %s but %s on %s", own->cluster_name, here,
                          peer->cluster_name, there);
        return VERDICT_CLUSTER_NAME;
    }
    if (strcmp(peer->broker_name, own->broker_name) != 0) {
        *text = step_text(d, "brokerName is %s on %s but %s on %s", own->broker_name, here,
                          peer->broker_name, there);
        return VERDICT_BROKER_NAME;
    }
    if (peer->segment_bytes != own->segment_bytes) {
        *text = step_text(d,
                          "the segment size (mappedFileSizeCommitLog) is %" PRIu64
                          " on %s but %" PRIu64 " on %s",
                          own->segment_bytes, here, peer->segment_bytes, there);
        return VERDICT_SEGMENT_SIZE;
    }
    if (peer->controller_mode != own->controller_mode) {
        *text = step_text(d, "enableControllerMode is %s on %s but %s on %s",
                          mode_name(own->controller_mode), here, mode_name(peer->controller_mode),
                          there);
        return VERDICT_MODE;
    }
    if (peer->group_id && d->state.group_id && peer->group_id != d->state.group_id) {
        *text = step_text(d, "%s and %s hold the data of two different groups named %s", here,
                          there, own->broker_name);
        return VERDICT_GROUP;
    }
    if (peer->member.node_id == d->state.node_id) {
        *text = step_text(d, "%s and %s have the same node id: one's data folder is a copy", here,
                          there);
        return VERDICT_SAME_NODE;
    }
    if (!history_is_valid(&peer->history)) {
        *text = step_text(d, "the epoch table of %s is out of order", there);
        return VERDICT_PROTOCOL;
    }
    *text = format_mismatch(d, there, peer->formats.written, here, own->newest_format);
    if (!*text && !peer->apache)
        *text = format_mismatch(d, here, d->log->format, there, peer->formats.newest);
    return *text ? VERDICT_PROTOCOL : VERDICT_OK;
}

/* Two masters that drew the same numbers outrank each other: neither may cut the other's log. */
bool epoch_outranks(struct epoch theirs, struct epoch ours)
{
    if (theirs.term == ours.term && theirs.starts == ours.starts)
        return theirs.id && theirs.id != ours.id;
    return epoch_compare(theirs, ours) > 0;
}

const char *greeting_why_apart(struct decider *d, const struct hello *node,
                               const struct hello *master)
{
    const char *its = node->member.address, *masters = master->member.address;
    if (logs_are_strangers(node, master))
        return step_text(d,
                         "the logs of %s and %s have no history in common; decide which to keep, "
                         "and start the other node with an empty store",
                         its, masters);
    return step_text(d,
                     "%s has run apart from the master %s, and keeps its log; to make it follow, "
                     "and move what only it holds to quarantine, run gantry promote --force %s",
                     its, masters, masters);
}

/* Rule 4. A node that never joined the group cannot depose its master. */
static void refuse_newer(struct decider *d, link_id link, const struct hello *peer)
{
    struct hello own = own_hello(d);
    const char *text =
        !d->settings.controller_mode || logs_are_strangers(peer, &own)
            ? greeting_why_apart(d, peer, &own)
            : step_text(d,
                        "%s has seen epoch %" PRIu64 ".%" PRIu64 ", which supersedes epoch %" PRIu64
                        ".%" PRIu64 " of %s",
                        peer->member.address, peer->promised.term, peer->promised.starts,
                        own.promised.term, own.promised.starts, d->settings.address);
    if (d->settings.controller_mode && peer->group_id == d->state.group_id) {
        leading_step_down(d, text);
        if (epoch_compare(peer->promised, d->state.promised) > 0)
            promise_epoch(d, peer->promised, false);
    } else {
        emit_warning(d, text);
    }
    greeting_refuse(d, link, VERDICT_STALE_EPOCH, text);
}

static bool may_serve(const struct decider *d, const struct message *hello)
{
    if (hello->purpose == PURPOSE_FOLLOW)
        return is_leading(d);
    if (d->status.role == HA_STARTING || d->status.role == HA_FAILED)
        return false;
    if (hello->purpose == PURPOSE_PROBE)
        return true;
    /* The node that asks is about to lead, and judges for itself what it may take. */
    return !is_leading(d) && !d->settings.controller_mode && is_settled(d) &&
           d->log->written == d->log->appended;
}

/* A node that would not follow must not be listed as a replica either. */
static bool is_apart(const struct decider *d, const struct hello *peer)
{
    struct hello own = own_hello(d);
    struct common_history common = history_in_common(&peer->history, &own.history);
    if (d->settings.controller_mode || peer->apache || common.kinship == KIN_BY_CONTENT)
        return false;
    return common.kinship == KIN_NONE || !log_may_be_cut(peer, &own.history, common.end);
}

static bool is_tried_backup(const struct decider *d, const struct hello *peer)
{
    struct history ours = own_history(d);
    return d->settings.controller_mode && !peer->group_id &&
           history_ran_apart(&peer->history, &ours);
}

void greeting_answer(struct decider *d, link_id link, const struct message *message)
{
    const struct hello *peer = message->hello;
    const char *text = NULL;
    enum verdict verdict = greeting_check(d, peer, &text);
    if (verdict == VERDICT_OK && !d->settings.controller_mode && !WEAKENED(WEAK_NO_PROMISE))
        fixed_roles_on_meeting(d, peer);
    if (verdict != VERDICT_OK) {
        emit_warning(d, step_text(d, "refused %s: %s", peer->member.address, text));
        greeting_refuse(d, link, verdict, text);
    } else if (is_leading(d) && epoch_outranks(peer->promised, d->state.promised) &&
               !is_tried_backup(d, peer) && !WEAKENED(WEAK_NO_PROMISE)) {
        refuse_newer(d, link, peer);
    } else if (!may_serve(d, message)) {
        greeting_refuse(d, link, VERDICT_NOT_MASTER,
                        message->purpose == PURPOSE_COPY ? "its log is not at rest"
                                                         : "it is not the master");
    } else if (message->purpose == PURPOSE_PROBE) {
        greeting_send(d, link, MSG_WELCOME);
        emit(d, DO_CLOSE, link);
    } else if (d->status.role == HA_MASTER && is_apart(d, peer)) {
        struct hello own = own_hello(d);
        text = greeting_why_apart(d, peer, &own);
        emit_warning(d, text);
        greeting_refuse(d, link, VERDICT_HISTORY, text);
    } else {
        if (message->purpose == PURPOSE_COPY && d->upstream.phase != UP_GREETING)
            following_close(d);
        downstream_admit(d, link, message);
    }
}
