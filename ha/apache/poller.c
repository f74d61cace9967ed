#include "ha/apache/poller.h"

#include <errno.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/codes.h"

#define PERIOD_MS 1000
/* However large the documents are, the master spends a fifth of its time on them at most. */
#define REST_FACTOR 4
#define WAIT_MS 20
#define MAX_FAILURES 60

static const struct polled_document {
    int code;
    const char *name;
    bool is_progress;
    bool is_optional; /* 4.9 has none, and 5.x may have it switched off. */
} documents[] = {
    {REQ_GET_ALL_TOPIC_CONFIG, "topics"},
    {REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG, "groups"},
    {REQ_GET_ALL_MESSAGE_REQUEST_MODE, "request modes", .is_optional = true},
    {REQ_GET_ALL_CONSUMER_OFFSET, "consumer offsets", .is_progress = true},
    {REQ_GET_ALL_DELAY_OFFSET, "delay progress", .is_progress = true},
    {REQ_GET_TIMER_CHECK_POINT, "timer progress", .is_progress = true, .is_optional = true},
};

struct poller {
    struct store *store;
    struct apache_peer *peer;
    const struct poller_events *events;
    void *arg;
    bool skips_optional;
    struct timer *timer;
    size_t next; /* In documents. */
    int64_t began_ms;
    int failures; /* In a row. */

    /* The oldest round that waits for the log. Later ones fetch no progress meanwhile. */
    bool is_holding;
    struct buffer held[COUNT_OF(documents)];
    struct apache_broker held_master;
    struct timer *wait_timer;
};

static void release_if_caught_up(void *arg)
{
    struct poller *poller = arg;
    if (store_ends(poller->store).applied < poller->held_master.hello.history.end) {
        timer_once(poller->wait_timer, WAIT_MS);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        if (poller->held[i].size > 0)
            poller->events->document(poller->arg, documents[i].code,
                                     buffer_bytes(&poller->held[i]));
        buffer_free(&poller->held[i]);
    }
    poller->is_holding = false;
    poller->events->caught_up(poller->arg, &poller->held_master);
}

/* The master may be waiting for our copy, so the stream outlasts a few bad rounds. */
static void fail_round(struct poller *poller, const struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(documents) && !poller->is_holding; i++)
        buffer_free(&poller->held[i]);
    if (poller->failures++ == 0)
        log_warn("cannot poll the Apache RocketMQ master: %s", err->text);
    if (poller->failures < MAX_FAILURES)
        timer_once(poller->timer, PERIOD_MS);
    else
        poller->events->failed(poller->arg, err);
}

static void on_looked(void *arg, const struct error *err)
{
    struct poller *poller = arg;
    if (err) {
        fail_round(poller, err);
        return;
    }
    poller->failures = 0;
    struct apache_broker master = *apache_peer_broker(poller->peer);
    if (!poller->is_holding) {
        poller->is_holding = true;
        poller->held_master = master;
        timer_once(poller->wait_timer, 0);
    }
    int64_t took_ms = steady_ms() - poller->began_ms;
    timer_once(poller->timer, MAX_OF(PERIOD_MS, REST_FACTOR * took_ms));
    poller->events->looked(poller->arg, &master);
}

static void fetch_next(struct poller *poller);

static void on_document(void *arg, struct bytes body, const struct error *err)
{
    struct poller *poller = arg;
    size_t index = poller->next++;
    const struct polled_document *document = &documents[index];
    if (err && !(document->is_optional && err->system_code == EPROTO)) {
        struct error why = *err;
        error_context(&why, "cannot fetch its %s", document->name);
        fail_round(poller, &why);
        return;
    }
    if (document->is_progress)
        buffer_add(&poller->held[index], body);
    else if (!err)
        poller->events->document(poller->arg, document->code, body);
    fetch_next(poller);
}

static bool is_wanted(const struct poller *poller, const struct polled_document *document)
{
    return !(document->is_optional && poller->skips_optional) &&
           !(document->is_progress && poller->is_holding);
}

static void fetch_next(struct poller *poller)
{
    while (poller->next < COUNT_OF(documents) && !is_wanted(poller, &documents[poller->next]))
        poller->next++;
    if (poller->next < COUNT_OF(documents))
        apache_peer_ask(poller->peer, documents[poller->next].code, NULL, on_document, poller);
    else
        apache_peer_look(poller->peer, on_looked, poller);
}

static void begin_round(void *arg)
{
    struct poller *poller = arg;
    poller->next = 0;
    poller->began_ms = steady_ms();
    fetch_next(poller);
}

struct poller *poller_start(struct loop *loop, struct store *store,
                            const struct apache_broker *master, const struct poller_events *events,
                            void *arg)
{
    struct poller *poller = NEW(struct poller);
    *poller = (struct poller){
        .store = store,
        .peer = apache_peer_new(loop, master->hello.member.address),
        .events = events,
        .arg = arg,
        .skips_optional = apache_broker_is_4x(master),
        .timer = timer_new(loop, begin_round, poller),
        .wait_timer = timer_new(loop, release_if_caught_up, poller),
    };
    begin_round(poller);
    return poller;
}

void poller_free(struct poller *poller)
{
    if (!poller)
        return;
    apache_peer_free(poller->peer);
    timer_free(poller->timer);
    timer_free(poller->wait_timer);
    for (size_t i = 0; i < COUNT_OF(documents); i++)
        buffer_free(&poller->held[i]);
    free(poller);
}
