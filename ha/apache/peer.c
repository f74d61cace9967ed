#include "ha/apache/peer.h"

#include <errno.h>
#include <inttypes.h>

#include "common/memory.h"
#include "common/remoting/client.h"
#include "common/remoting/codes.h"
#include "ha/control/report.h"
#include "ha/stream/apache_wire.h"
#include "ha/stream/reader.h"

#define CALL_TIMEOUT_MS 10000
#define FIRST_WINDOW_BYTES (64u << 10)
/* Room for the largest record, and for the padding that the next one may have left. */
#define LAST_WINDOW_BYTES (2 * FRAME_MAX_BYTES)

struct apache_peer {
    struct loop *loop;
    struct client *client;
    bool closing;
    apache_answered answered;
    void *answered_arg;

    /* A look or a match. */
    store_done done;
    void *arg;
    struct buffer kept; /* Its settings, or our record. */

    struct apache_broker broker;
    bool recognised;

    struct store *store;
    struct log_reader *reader;
    struct task search;
    uint64_t match_end;
    uint64_t window_bytes;
};

struct apache_peer *apache_peer_new(struct loop *loop, const char *address)
{
    struct apache_peer *peer = NEW(struct apache_peer);
    peer->loop = loop;
    peer->client = client_new(loop, address);
    return peer;
}

void apache_peer_free(struct apache_peer *peer)
{
    if (!peer)
        return;
    peer->closing = true;
    client_free(peer->client);
    loop_cancel(peer->loop, &peer->search);
    if (peer->reader)
        log_reader_free(peer->reader);
    buffer_free(&peer->kept);
    free(peer);
}

const struct apache_broker *apache_peer_broker(const struct apache_peer *peer)
{
    return &peer->broker;
}

static void on_response(void *arg, const struct frame *response, const struct error *err)
{
    struct apache_peer *peer = arg;
    struct error refusal;
    if (peer->closing)
        return;
    if (!err && response->code != RES_SUCCESS) {
        error_set(&refusal, "it refused: %.*s", BYTES_ARG(response->remark));
        refusal.system_code = EPROTO;
        err = &refusal;
    }
    peer->answered(peer->answered_arg, err ? NO_BYTES : response->body, err);
}

void apache_peer_ask(struct apache_peer *peer, int code, const struct fields *fields,
                     apache_answered answered, void *arg)
{
    peer->answered = answered;
    peer->answered_arg = arg;
    client_call(peer->client, code, fields, NO_BYTES, CALL_TIMEOUT_MS, on_response, peer);
}

static void on_runtime(void *arg, struct bytes body, const struct error *err)
{
    struct apache_peer *peer = arg;
    struct error why;
    if (!err && !apache_broker_read(client_address(peer->client), buffer_bytes(&peer->kept), body,
                                    &peer->broker, &why)) {
        err = &why;
    } else if (!err && peer->broker.unsupported) {
        error_set(&why, "it uses %s, with which GantryMQ cannot replicate",
                  peer->broker.unsupported);
        err = &why;
    }
    peer->done(peer->arg, err);
}

static void on_settings(void *arg, struct bytes body, const struct error *err)
{
    struct apache_peer *peer = arg;
    if (err) {
        peer->done(peer->arg, err);
        return;
    }
    peer->kept.size = 0;
    buffer_add(&peer->kept, body);
    apache_peer_ask(peer, REQ_GET_BROKER_RUNTIME_INFO, NULL, on_runtime, peer);
}

static void on_report(void *arg, struct bytes body, const struct error *err)
{
    struct apache_peer *peer = arg;
    struct error why;
    (void)body;
    peer->recognised = err && err->system_code == EPROTO;
    if (peer->recognised) {
        apache_peer_look(peer, peer->done, peer->arg);
        return;
    }
    error_set(&why, "a GantryMQ node runs there now");
    peer->done(peer->arg, err ? err : &why);
}

void apache_peer_look(struct apache_peer *peer, store_done done, void *arg)
{
    peer->done = done;
    peer->arg = arg;
    if (peer->recognised)
        apache_peer_ask(peer, REQ_GET_BROKER_CONFIG, NULL, on_settings, peer);
    else
        apache_peer_ask(peer, REQ_REPLICA_REPORT, NULL, on_report, peer);
}

static void report_difference(struct apache_peer *peer)
{
    struct error why;
    error_set(&why, "the two logs differ before offset %" PRIu64, peer->match_end);
    why.system_code = CAUSE_LOGS_DIFFER;
    peer->done(peer->arg, &why);
}

/* Asked for an offset at which none of its records starts, Apache fails in one of several ways. */
static void on_record(void *arg, struct bytes body, const struct error *err)
{
    struct apache_peer *peer = arg;
    if (err ? err->system_code == EPROTO : !bytes_equal(body, buffer_bytes(&peer->kept)))
        report_difference(peer);
    else
        peer->done(peer->arg, err);
}

static void ask_for_twin(struct apache_peer *peer)
{
    struct record record;
    struct error err;
    if (!record_decode(buffer_bytes(&peer->kept), &record, &err)) {
        peer->done(peer->arg, &err);
        return;
    }
    struct fields fields = {0};
    fields_add(&fields, "topic", record.topic);
    fields_add_int(&fields, "offset", (int64_t)record.offset);
    apache_peer_ask(peer, REQ_VIEW_MESSAGE_BY_ID, &fields, on_record, peer);
}

static void search(void *arg)
{
    struct apache_peer *peer = arg;
    uint64_t in_segment = (peer->match_end - 1) % store_segment_bytes(peer->store) + 1;
    uint64_t size = MIN_OF(peer->window_bytes, in_segment), start = peer->match_end - size;
    struct log_range range;
    struct error err;
    enum read_status status = log_reader_range(peer->reader, start, size, &range, &err);
    if (status != READ_OK) {
        if (status != READ_COLD)
            peer->done(peer->arg, &err);
        return;
    }
    peer->kept.size = 0;
    if (range.slice.bytes.size == size)
        buffer_add(&peer->kept, apache_last_record(range.slice.bytes, start));
    slice_release(&range.slice);
    if (peer->kept.size > 0) {
        ask_for_twin(peer);
    } else if (size == in_segment || size >= LAST_WINDOW_BYTES) {
        report_difference(peer);
    } else {
        peer->window_bytes *= 8;
        loop_defer(peer->loop, &peer->search);
    }
}

void apache_peer_match(struct apache_peer *peer, struct store *store, uint64_t end, store_done done,
                       void *arg)
{
    INVARIANT(end > 0 && !peer->reader);
    peer->done = done;
    peer->arg = arg;
    peer->store = store;
    peer->reader = log_reader_new(store, search, peer);
    peer->search = (struct task){.run = search, .arg = peer};
    peer->match_end = end;
    peer->window_bytes = FIRST_WINDOW_BYTES;
    loop_defer(peer->loop, &peer->search);
}
