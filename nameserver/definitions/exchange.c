#include "nameserver/definitions/exchange.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/random.h"
#include "ha/definition_requests.h"
#include "nameserver/definitions/file.h"

#define SAVE_RETRY_MS 1000

/* A node that fetches here. */
struct follower {
    struct exchange *exchange;
    struct peer *peer;
    int64_t sequence;     /* What it has. */
    struct request *held; /* May be NULL. */
    struct timer *timer;
    bool is_late; /* An offer has waited for it in vain, so no other does until it asks again. */
    LIST_ENTRY(follower) link;
};

struct offer {
    struct exchange *exchange;
    struct request *request;
    spread_callback done; /* NULL for a node's offer. */
    int64_t sequence;
    struct timer *timer;
    LIST_ENTRY(offer) link;
};

struct exchange {
    struct loop *loop;
    struct definitions *table;
    int64_t table_id;
    bool is_first;
    struct task task;
    LIST_HEAD(, follower) followers;
    LIST_HEAD(, offer) offers;

    char *folder;
    struct workers *writer;
    struct timer *retry_timer;
    int64_t tried_sequence; /* What the last save held, even if it failed. */
    bool is_failing;
    struct {
        const struct sorted_view *snapshot; /* NULL between saves. */
        int64_t sequence;
        bool ok;
        struct error err;
    } save;
};

static void schedule(void *arg)
{
    struct exchange *exchange = arg;
    loop_defer(exchange->loop, &exchange->task);
}

static void write_file(void *arg)
{
    struct exchange *exchange = arg;
    exchange->save.ok =
        (!exchange->is_first ||
         definitions_file_mark_first(exchange->folder, &exchange->save.err)) &&
        definitions_file_save(exchange->folder, exchange->save.snapshot, &exchange->save.err);
}

static void finish_save(void *arg)
{
    struct exchange *exchange = arg;
    sorted_release(exchange->save.snapshot);
    exchange->save.snapshot = NULL;
    exchange->tried_sequence = exchange->save.sequence;
    if (!exchange->save.ok && !exchange->is_failing)
        log_error("cannot save the cluster's definitions, and will keep trying: %s",
                  exchange->save.err.text);
    exchange->is_failing = !exchange->save.ok;
    if (exchange->is_failing)
        timer_once(exchange->retry_timer, SAVE_RETRY_MS);
    schedule(exchange);
}

static void start_save(void *arg)
{
    struct exchange *exchange = arg;
    if (exchange->save.snapshot)
        return;
    exchange->save.snapshot = definitions_snapshot(exchange->table);
    exchange->save.sequence = definitions_sequence(exchange->table);
    workers_run(exchange->writer, write_file, finish_save, exchange);
}

static void answer_fetch(void *arg)
{
    struct follower *follower = arg;
    const struct definitions *table = follower->exchange->table;
    struct request *request = follower->held;
    if (!request)
        return;
    follower->held = NULL;
    timer_stop(follower->timer);
    struct buffer batch = {0};
    struct fields fields = {0};
    int64_t reached = definitions_pack_after(table, follower->sequence, &batch);
    fields_add_int(&fields, FIELD_TABLE_ID, follower->exchange->table_id);
    fields_add_int(&fields, FIELD_SEQUENCE, reached);
    if (reached < definitions_sequence(table))
        fields_add(&fields, FIELD_MORE, BYTES("true"));
    reply(request, RES_SUCCESS, &fields, buffer_bytes(&batch));
    buffer_free(&batch);
}

static void answer_offer(void *arg)
{
    struct offer *offer = arg;
    struct follower *follower;
    LIST_FOREACH (follower, &offer->exchange->followers, link)
        follower->is_late |= follower->sequence < offer->sequence;
    struct fields fields = {0};
    fields_add_int(&fields, FIELD_TABLE_ID, offer->exchange->table_id);
    LIST_REMOVE(offer, link);
    if (offer->done)
        offer->done(offer->request, offer->exchange->is_failing);
    else
        reply(offer->request, RES_SUCCESS, &fields, NO_BYTES);
    timer_free(offer->timer);
    free(offer);
}

static void answer_offers(struct exchange *exchange, int64_t up_to)
{
    for (struct offer *offer = LIST_FIRST(&exchange->offers), *next; offer; offer = next) {
        next = LIST_NEXT(offer, link);
        if (offer->sequence <= up_to)
            answer_offer(offer);
    }
}

static void advance(void *arg)
{
    struct exchange *exchange = arg;
    int64_t newest = definitions_sequence(exchange->table);
    int64_t everywhere = exchange->tried_sequence;
    if (exchange->tried_sequence < newest)
        start_save(exchange);
    struct follower *follower;
    LIST_FOREACH (follower, &exchange->followers, link) {
        if (!follower->is_late)
            everywhere = MIN_OF(everywhere, follower->sequence);
        if (follower->sequence < newest)
            answer_fetch(follower);
    }
    answer_offers(exchange, everywhere);
}

static struct follower *find_follower(const struct exchange *exchange, const struct peer *peer)
{
    struct follower *follower;
    LIST_FOREACH (follower, &exchange->followers, link)
        if (follower->peer == peer)
            return follower;
    return NULL;
}

void exchange_drop_peer(struct exchange *exchange, const struct peer *peer)
{
    struct follower *follower = find_follower(exchange, peer);
    if (!follower)
        return;
    LIST_REMOVE(follower, link);
    if (follower->held)
        reply_error(follower->held, RES_SYSTEM_ERROR, "the connection has closed");
    timer_free(follower->timer);
    free(follower);
    schedule(exchange);
}

void exchange_fetch(struct exchange *exchange, struct request *request)
{
    struct field_reader reader = {&request->frame};
    bool knows_table = frame_int(&request->frame, FIELD_TABLE_ID, 0) == exchange->table_id;
    bool waits = knows_table && frame_bool(&request->frame, FIELD_WAITS, false);
    int64_t newest = definitions_sequence(exchange->table);
    int64_t sequence = knows_table ? need_int(&reader, FIELD_SEQUENCE, 0, newest) : 0;
    if (reply_if_bad_fields(request, &reader))
        return;
    struct follower *follower = find_follower(exchange, request->to.peer);
    if (!follower) {
        follower = NEW(struct follower);
        *follower = (struct follower){exchange, request->to.peer,
                                      .timer = timer_new(exchange->loop, answer_fetch, follower)};
        LIST_INSERT_HEAD(&exchange->followers, follower, link);
    }
    answer_fetch(follower);
    follower->sequence = sequence;
    follower->is_late = false;
    follower->held = request_keep(request);
    if (waits && sequence == newest)
        timer_once(follower->timer, FETCH_HOLD_MS);
    else
        answer_fetch(follower);
    if (!LIST_EMPTY(&exchange->offers))
        schedule(exchange);
}

void exchange_when_spread(struct exchange *exchange, struct request *request, spread_callback done)
{
    struct offer *offer = NEW(struct offer);
    *offer = (struct offer){exchange, request, done, definitions_sequence(exchange->table),
                            timer_new(exchange->loop, answer_offer, offer)};
    LIST_INSERT_HEAD(&exchange->offers, offer, link);
    timer_once(offer->timer, OFFER_HOLD_MS);
    schedule(exchange);
}

void exchange_offer(struct exchange *exchange, struct request *request)
{
    struct error err;
    if (definitions_merge_batch(exchange->table, request->frame.body, &err))
        exchange_when_spread(exchange, request_keep(request), NULL);
    else
        reply_error(request, RES_SYSTEM_ERROR, "bad definitions: %s", err.text);
}

struct definitions *exchange_table(const struct exchange *exchange)
{
    return exchange->table;
}

struct exchange *exchange_new(struct loop *loop, struct definitions *table, const char *folder,
                              bool is_guarded, bool is_first)
{
    if (!is_guarded)
        definitions_withhold_accounts(table);
    struct exchange *exchange = NEW(struct exchange);
    *exchange = (struct exchange){.loop = loop,
                                  .table = table,
                                  .is_first = is_first,
                                  .table_id = (int64_t)random_id(),
                                  .task = {.run = advance, .arg = exchange},
                                  .folder = text_duplicate(folder),
                                  .writer = workers_new(loop, "definitions", 1),
                                  .retry_timer = timer_new(loop, start_save, exchange),
                                  .tried_sequence = definitions_sequence(table)};
    definitions_on_change(table, schedule, exchange);
    /* Even with an empty table, or a stranger could be the first after a restart. */
    if (is_first && is_guarded)
        start_save(exchange);
    return exchange;
}

bool exchange_load(struct exchange *exchange, struct error *err)
{
    bool ok = definitions_file_load(exchange->folder, exchange->table, err);
    exchange->tried_sequence = definitions_sequence(exchange->table);
    return ok;
}

void exchange_close(struct exchange *exchange)
{
    answer_offers(exchange, INT64_MAX);
    workers_free(exchange->writer);
    definitions_on_change(exchange->table, NULL, NULL);
    loop_cancel(exchange->loop, &exchange->task);
    timer_free(exchange->retry_timer);
    free(exchange->folder);
    free(exchange);
}
