#include "node/cluster/relay.h"

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/tls/tls.h"
#include "common/random.h"
#include "node/requests.h"

#define RETRY_MS 20
/* Longer than any long poll. A change of master ends the call sooner. */
#define FORWARD_TIMEOUT_MS 65000
#define OVERHEAD_BYTES 1024
/* Marks the answer of a node that did nothing with a forwarded request. */
#define NOT_MASTER "gantryNotMaster"
/* An older master would take a FORWARD_ID for part of what the client signed. */
#define NUMBERED_SINCE_FORMAT 2

struct forwarded_request {
    struct relay *relay;
    struct request *request;
    uint64_t number;
    int64_t deadline_ms;
    size_t bytes;
    bool appends;
    bool numbered; /* A master may have seen it with a FORWARD_ID. */
    TAILQ_ENTRY(forwarded_request) link;
    TAILQ_ENTRY(forwarded_request) append_link;
};
TAILQ_HEAD(forwarded_request_list, forwarded_request);

struct relay {
    const struct journal *journal;
    struct server *server;
    bool forwards;
    int64_t courtesy_ms;
    bool has_taken_sends;
    bool stopped;
    struct client *master;
    struct forwarded_request_list held; /* In order of arrival, which sends must keep. */
    struct timer *retry_timer;
    bool retry_due;
    uint64_t next_number;
    size_t bytes;
    uint64_t id;
    struct forwarded_request_list appends; /* Held or forwarded, in order of arrival. */
};

static void push_back(struct relay *relay)
{
    if (!relay->stopped)
        server_hold_appends(relay->server, store_is_congested(relay->journal->store) ||
                                               relay->bytes > RELAY_MAX_BYTES / 2);
}

static struct request *finish(struct forwarded_request *forwarded)
{
    struct relay *relay = forwarded->relay;
    struct request *request = forwarded->request;
    relay->bytes -= forwarded->bytes;
    if (forwarded->appends)
        TAILQ_REMOVE(&relay->appends, forwarded, append_link);
    free(forwarded);
    push_back(relay);
    return request;
}

static bool was_forwarded(const struct request *request)
{
    return frame_field(&request->frame, FORWARDED_FOR).data != NULL;
}

static void turn_away(const struct relay *relay, struct request *request)
{
    struct error why;
    if (relay->stopped)
        error_set(&why, "this node is stopping");
    else if (replica_may_append(relay->journal->replica, &why))
        error_set(&why, "this node was not the master in time");
    struct field mark = {BYTES(NOT_MASTER), BYTES("true")};
    struct frame response = {.code = RES_SERVICE_NOT_AVAILABLE,
                             .remark = bytes_of(why.text),
                             .fields = &mark,
                             .field_count = was_forwarded(request)};
    reply_frame(request_defer(request), &response, NULL, 0);
}

static void hold(struct forwarded_request *forwarded)
{
    struct relay *relay = forwarded->relay;
    struct forwarded_request *before = TAILQ_LAST(&relay->held, forwarded_request_list);
    while (before && before->number > forwarded->number)
        before = TAILQ_PREV(before, forwarded_request_list, link);
    if (before)
        TAILQ_INSERT_AFTER(&relay->held, before, forwarded, link);
    else
        TAILQ_INSERT_HEAD(&relay->held, forwarded, link);
    if (!relay->retry_due)
        timer_once(relay->retry_timer, RETRY_MS);
    relay->retry_due = true;
}

/* After a lost connection the master may have acted. The next one knows that by the FORWARD_ID. */
static void answered(void *arg, const struct frame *response, const struct error *err)
{
    struct forwarded_request *forwarded = arg;
    bool not_served = !response || frame_field(response, NOT_MASTER).data;
    if (not_served && !forwarded->relay->stopped && steady_ms() < forwarded->deadline_ms)
        hold(forwarded);
    else if (response)
        reply_frame(request_defer(finish(forwarded)), response, NULL, 0);
    else
        reply_error(finish(forwarded), RES_SERVICE_NOT_AVAILABLE,
                    "this node is not the master, and could not reach it: %s", err->text);
}

/* The forwarded request's frame, with room in fields for one more. */
static struct frame number_frame(const struct forwarded_request *forwarded,
                                 struct field fields[FRAME_MAX_FIELDS + 1],
                                 char room[FORWARD_ID_MAX_BYTES])
{
    const struct relay *relay = forwarded->relay;
    struct frame frame = forwarded->request->frame;
    size_t count = 0;
    for (size_t i = 0; i < frame.field_count; i++)
        if (!forwarded->numbered || !bytes_equal(frame.fields[i].key, BYTES(FORWARD_ID)))
            fields[count++] = frame.fields[i];
    if (forwarded->numbered) {
        struct forward_id id = {relay->id, forwarded->number, TAILQ_FIRST(&relay->appends)->number};
        fields[count++] = (struct field){BYTES(FORWARD_ID), format_forward_id(id, room)};
    }
    frame.fields = fields;
    frame.field_count = count;
    return frame;
}

/* This node leads now, and its log may hold what it forwarded as a slave. */
static void serve_here(struct forwarded_request *forwarded)
{
    struct field fields[FRAME_MAX_FIELDS + 1];
    char id[FORWARD_ID_MAX_BYTES];
    struct request copy = *forwarded->request;
    copy.frame = number_frame(forwarded, fields, id);
    copy.kept = false;
    struct request *request = finish(forwarded);
    /* The copy is answered in its place, and each answer lets go of the peer. */
    peer_pin(copy.to.peer);
    copy.type->handle(copy.module, &copy);
    peer_unpin(request_defer(request).peer);
}

static void forward(struct forwarded_request *forwarded)
{
    const struct request *request = forwarded->request;
    struct field fields[FRAME_MAX_FIELDS + 1];
    char id[FORWARD_ID_MAX_BYTES];
    char origin[FORWARDED_FOR_MAX_BYTES];
    forwarded->numbered |= forwarded->appends &&
                           store_format(forwarded->relay->journal->store) >= NUMBERED_SINCE_FORMAT;
    struct frame frame = number_frame(forwarded, fields, id);
    fields[frame.field_count++] =
        (struct field){BYTES(FORWARDED_FOR), format_origin(peer_host(request->to.peer), origin)};
    /* Always ask for an answer, so that one-way requests are bounded and tried again too. */
    frame.flags &= ~FRAME_ONEWAY;
    client_call_frame(forwarded->relay->master, &frame, FORWARD_TIMEOUT_MS, answered, forwarded);
}

static bool is_ready_master(const struct relay *relay, const struct request *request)
{
    struct error why;
    return journal_is_master(relay->journal) && (!(request->type->flags & REQUEST_APPENDS) ||
                                                 replica_may_append(relay->journal->replica, &why));
}

static void release_held(void *arg)
{
    struct relay *relay = arg;
    struct forwarded_request_list waiting = TAILQ_HEAD_INITIALIZER(waiting);
    TAILQ_CONCAT(&waiting, &relay->held, link);
    relay->retry_due = false;
    int64_t now_ms = steady_ms();
    struct forwarded_request *next = NULL;
    for (struct forwarded_request *forwarded = TAILQ_FIRST(&waiting); forwarded; forwarded = next) {
        next = TAILQ_NEXT(forwarded, link);
        bool passed_on = was_forwarded(forwarded->request);
        if (relay->stopped || now_ms >= forwarded->deadline_ms || (relay->master && passed_on)) {
            turn_away(relay, finish(forwarded));
        } else if (is_ready_master(relay, forwarded->request)) {
            serve_here(forwarded);
        } else if (relay->master) {
            forward(forwarded);
        } else {
            hold(forwarded);
        }
    }
}

static void take(struct relay *relay, struct request *request)
{
    struct forwarded_request *forwarded = NEW(struct forwarded_request);
    *forwarded = (struct forwarded_request){.relay = relay,
                                            .number = relay->next_number++,
                                            .deadline_ms = steady_ms() + RELAY_HOLD_MS,
                                            .bytes = request->frame.body.size + OVERHEAD_BYTES,
                                            .appends = request->type->flags & REQUEST_APPENDS};
    for (size_t i = 0; i < request->frame.field_count; i++)
        forwarded->bytes += request->frame.fields[i].value.size;
    forwarded->request = request_keep(request);
    relay->bytes += forwarded->bytes;
    if (forwarded->appends)
        TAILQ_INSERT_TAIL(&relay->appends, forwarded, append_link);
    push_back(relay);
    if (relay->master && TAILQ_EMPTY(&relay->held))
        forward(forwarded);
    else
        hold(forwarded);
}

bool relay_owes_producers(const struct relay *relay)
{
    return relay->has_taken_sends && relay->courtesy_ms > 0;
}

int64_t relay_courtesy_left_ms(const struct relay *relay)
{
    int64_t since_ms = replica_handed_over_ms(relay->journal->replica);
    return since_ms ? since_ms + relay->courtesy_ms - steady_ms() : 0;
}

static bool may_forward(const struct relay *relay, unsigned flags)
{
    return relay->forwards || flags & REQUEST_ALWAYS_FORWARDED || relay_courtesy_left_ms(relay) > 0;
}

static bool gate(void *arg, struct request *request)
{
    struct relay *relay = arg;
    unsigned flags = request->type->flags;
    bool needs_master = flags & REQUEST_MASTER_ONLY;
    if (relay->stopped) {
        turn_away(relay, request);
        return false;
    }
    if (tls_demands_members() && was_forwarded(request) && reply_unless_member(request))
        return false;
    if (!needs_master &&
        !(flags & REQUEST_MASTER_FIRST && relay->master && may_forward(relay, flags)))
        return true;
    if (is_ready_master(relay, request) && TAILQ_EMPTY(&relay->held)) {
        relay->has_taken_sends |= request->type->needs == NEEDS_PUB;
        return true;
    }
    if (!may_forward(relay, 0) && journal_is_master(relay->journal))
        return true;

    if (!may_forward(relay, flags) || (relay->master && was_forwarded(request)))
        turn_away(relay, request);
    else if (request->frame.field_count > FRAME_MAX_FIELDS - FORWARDING_FIELDS)
        reply_error(request, RES_INVALID_PARAMETER,
                    "a request with over %d fields is not forwarded",
                    FRAME_MAX_FIELDS - FORWARDING_FIELDS);
    else if (relay->bytes > RELAY_MAX_BYTES)
        reply_error(request, RES_SERVICE_NOT_AVAILABLE,
                    "overloaded: too many requests are waiting for the master");
    else
        take(relay, request);
    return false;
}

static void follow(struct relay *relay, const char *address)
{
    struct client *old = relay->master;
    if (old && address && strcmp(client_address(old), address) == 0)
        return;
    relay->master = address ? client_new(relay->journal->loop, address) : NULL;
    if (old)
        client_free(old);
}

static void role_changed(void *arg)
{
    struct relay *relay = arg;
    const struct replica *replica = relay->journal->replica;
    if (relay->stopped)
        return;
    follow(relay, replica_role(replica) == ROLE_SLAVE ? replica_master_address(replica) : NULL);
    if (relay->retry_due)
        timer_once(relay->retry_timer, 0);
}

static void store_changed(void *arg, enum store_event event)
{
    if (event == STORE_PRESSURE)
        push_back(arg);
}

struct relay *relay_new(const struct journal *journal, struct server *server, bool forwards,
                        int64_t courtesy_ms)
{
    struct relay *relay = NEW(struct relay);
    relay->journal = journal;
    relay->server = server;
    relay->forwards = forwards;
    relay->courtesy_ms = courtesy_ms;
    relay->retry_timer = timer_new(journal->loop, release_held, relay);
    relay->id = (random_id() & INT64_MAX) | 1;
    TAILQ_INIT(&relay->held);
    TAILQ_INIT(&relay->appends);
    server_add_gate(server, gate, relay);
    replica_watch(journal->replica, role_changed, relay);
    store_watch(journal->store, store_changed, relay);
    return relay;
}

bool relay_is_busy(const struct relay *relay)
{
    return !TAILQ_EMPTY(&relay->appends);
}

void relay_stop(struct relay *relay)
{
    relay->stopped = true;
    follow(relay, NULL);
    release_held(relay);
}

void relay_free(struct relay *relay)
{
    relay_stop(relay);
    timer_free(relay->retry_timer);
    free(relay);
}
