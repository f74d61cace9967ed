#include "node/cluster/spreading.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/codes.h"
#include "ha/definition_requests.h"

#define CALL_TIMEOUT_MS 2000
#define RETRY_MS 200
/* Apache's nameserver may be replaced by ours. */
#define UNSUPPORTED_RETRY_MS 5000

enum link_state {
    LINK_STARTING,
    LINK_CURRENT,
    LINK_FAILING,
    LINK_UNSUPPORTED,
};

struct spreading_link {
    struct spreading *spreading;
    struct client *client;
    struct timer *rest_timer;
    enum link_state state;
    int64_t table_id; /* The nameserver's, or 0. */
    int64_t fetched;  /* A sequence of that table. */
    int64_t offered;  /* What that table has, as a sequence of ours. */
    int64_t offering;
    int64_t offering_to;
    bool is_fetching;
    bool is_offering;
    bool is_resting;
    bool is_closing;
    bool is_foreign; /* By its last answer to a registration. */
    callback settled;
    void *settled_arg;
    LIST_ENTRY(spreading_link) entry;
};

struct spread_wait {
    int64_t sequence;
    void (*done)(void *arg, bool heard);
    void *arg;
    STAILQ_ENTRY(spread_wait) entry;
};

struct spreading {
    struct loop *loop;
    struct definitions *table;
    struct task task;
    LIST_HEAD(, spreading_link) links;
    STAILQ_HEAD(, spread_wait) waits;
    const char *cluster;
    bool is_guarded;
    bool has_closed_link;
};

static void schedule(void *arg)
{
    struct spreading *spreading = arg;
    loop_defer(spreading->loop, &spreading->task);
}

static void enter(struct spreading_link *link, enum link_state state)
{
    if (link->state == LINK_STARTING)
        link->settled(link->settled_arg);
    link->state = state;
    link->is_resting = state != LINK_CURRENT;
    if (link->is_resting)
        timer_once(link->rest_timer, state == LINK_FAILING ? RETRY_MS : UNSUPPORTED_RETRY_MS);
}

static void end_rest(void *arg)
{
    struct spreading_link *link = arg;
    link->is_resting = false;
    schedule(link->spreading);
}

/* The registration reports a nameserver that is down or refuses this node. */
static bool take_answer(struct spreading_link *link, const struct frame *response)
{
    schedule(link->spreading);
    int64_t table_id = response ? frame_int(response, FIELD_TABLE_ID, 0) : 0;
    if (!table_id || response->code != RES_SUCCESS) {
        bool is_unknown =
            response ? response->code == RES_REQUEST_CODE_NOT_SUPPORTED : link->is_foreign;
        bool is_barred = response && response->code == RES_ILLEGAL_OPERATION;
        if (is_barred && link->state != LINK_UNSUPPORTED)
            log_warn("consumer groups, accounts and quotas do not spread through the nameserver "
                     "%s: %.*s",
                     client_address(link->client), BYTES_ARG(response->remark));
        enter(link, is_unknown || is_barred ? LINK_UNSUPPORTED : LINK_FAILING);
        return false;
    }
    if (table_id != link->table_id)
        link->fetched = link->offered = 0;
    link->table_id = table_id;
    return true;
}

static void fetched(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct spreading_link *link = arg;
    link->is_fetching = false;
    if (link->is_closing || !take_answer(link, response))
        return;
    struct error bad;
    if (!definitions_merge_batch(link->spreading->table, response->body, &bad)) {
        if (link->state != LINK_FAILING)
            log_warn("cannot use the definitions of the nameserver %s: %s",
                     client_address(link->client), bad.text);
        enter(link, LINK_FAILING);
        return;
    }
    link->fetched = frame_int(response, FIELD_SEQUENCE, 0);
    if (!frame_bool(response, FIELD_MORE, false))
        enter(link, LINK_CURRENT);
}

static void add_sender(const struct spreading_link *link, struct fields *fields)
{
    fields_add(fields, FIELD_CLUSTER, bytes_of(link->spreading->cluster));
    if (link->spreading->is_guarded)
        fields_add(fields, FIELD_GUARDED, BYTES("true"));
}

static void fetch(struct spreading_link *link)
{
    bool waits = link->state == LINK_CURRENT;
    struct fields fields = {0};
    fields_add_int(&fields, FIELD_TABLE_ID, link->table_id);
    fields_add_int(&fields, FIELD_SEQUENCE, link->fetched);
    add_sender(link, &fields);
    if (waits)
        fields_add(&fields, FIELD_WAITS, BYTES("true"));
    link->is_fetching = true;
    client_call(link->client, REQ_FETCH_DEFINITIONS, &fields, NO_BYTES,
                CALL_TIMEOUT_MS + (waits ? FETCH_HOLD_MS : 0), fetched, link);
}

static void offered(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct spreading_link *link = arg;
    link->is_offering = false;
    if (link->is_closing || !take_answer(link, response))
        return;
    if (link->offering_to == link->table_id)
        link->offered = link->offering;
    /* A held fetch has not failed meanwhile, so nothing was missed. */
    if (link->state == LINK_FAILING && link->is_fetching)
        enter(link, LINK_CURRENT);
}

static void offer(struct spreading_link *link)
{
    struct buffer batch = {0};
    struct fields fields = {0};
    add_sender(link, &fields);
    link->offering = definitions_pack_after(link->spreading->table, link->offered, &batch);
    link->offering_to = link->table_id;
    link->is_offering = true;
    client_call(link->client, REQ_OFFER_DEFINITIONS, &fields, buffer_bytes(&batch), CALL_TIMEOUT_MS,
                offered, link);
    buffer_free(&batch);
}

/* Apache's nameservers carry nothing, so where there are only those, nothing can be missed. */
static bool is_current(void *arg)
{
    const struct spreading *spreading = arg;
    bool has_failed = LIST_EMPTY(&spreading->links) && spreading->has_closed_link;
    const struct spreading_link *link;
    LIST_FOREACH (link, &spreading->links, entry) {
        if (link->state == LINK_CURRENT || link->state == LINK_UNSUPPORTED)
            return true;
        has_failed = true;
    }
    return !has_failed;
}

static void finish_waits(struct spreading *spreading)
{
    int64_t spread = INT64_MAX;
    const struct spreading_link *link;
    LIST_FOREACH (link, &spreading->links, entry)
        if (link->state == LINK_STARTING || link->state == LINK_CURRENT)
            spread = MIN_OF(spread, link->offered);
    struct spread_wait *wait;
    while ((wait = STAILQ_FIRST(&spreading->waits)) && wait->sequence <= spread) {
        STAILQ_REMOVE_HEAD(&spreading->waits, entry);
        wait->done(wait->arg, is_current(spreading));
        free(wait);
    }
}

static void advance(void *arg)
{
    struct spreading *spreading = arg;
    struct spreading_link *link;
    LIST_FOREACH (link, &spreading->links, entry) {
        if (link->is_resting || (link->is_foreign && link->state == LINK_UNSUPPORTED))
            continue;
        if (!link->is_fetching)
            fetch(link);
        if (link->table_id && link->state != LINK_UNSUPPORTED && !link->is_offering &&
            link->offered < definitions_sequence(spreading->table))
            offer(link);
    }
    finish_waits(spreading);
}

static void when_spread(void *arg, void (*done)(void *arg, bool heard), void *done_arg)
{
    struct spreading *spreading = arg;
    struct spread_wait *wait = NEW(struct spread_wait);
    *wait = (struct spread_wait){definitions_sequence(spreading->table), done, done_arg};
    STAILQ_INSERT_TAIL(&spreading->waits, wait, entry);
    finish_waits(spreading);
}

struct spreading *spreading_new(struct loop *loop, struct shared *shared, const char *cluster,
                                bool is_guarded)
{
    struct spreading *spreading = NEW(struct spreading);
    *spreading = (struct spreading){loop, shared_table(shared), {.run = advance, .arg = spreading}};
    spreading->cluster = cluster;
    spreading->is_guarded = is_guarded;
    STAILQ_INIT(&spreading->waits);
    shared_set_spreader(shared, (struct spreader){schedule, is_current, when_spread, spreading});
    return spreading;
}

void spreading_free(struct spreading *spreading)
{
    loop_cancel(spreading->loop, &spreading->task);
    free(spreading);
}

struct spreading_link *spreading_link_new(struct spreading *spreading, struct client *client,
                                          callback settled, void *arg)
{
    struct spreading_link *link = NEW(struct spreading_link);
    *link = (struct spreading_link){spreading, client, timer_new(spreading->loop, end_rest, link),
                                    .settled = settled, .settled_arg = arg};
    LIST_INSERT_HEAD(&spreading->links, link, entry);
    schedule(spreading);
    return link;
}

void spreading_link_free(struct spreading_link *link)
{
    struct spreading *spreading = link->spreading;
    link->is_closing = spreading->has_closed_link = true;
    LIST_REMOVE(link, entry);
    client_free(link->client);
    timer_free(link->rest_timer);
    free(link);
    finish_waits(spreading);
}

void spreading_link_set_foreign(struct spreading_link *link, bool is_foreign)
{
    link->is_foreign = is_foreign;
    if (is_foreign && link->state == LINK_FAILING)
        enter(link, LINK_UNSUPPORTED);
    schedule(link->spreading);
}

bool spreading_link_is_settled(const struct spreading_link *link)
{
    return link->state != LINK_STARTING;
}

static bool fits_any(const void *arg, struct bytes value)
{
    (void)arg;
    (void)value;
    return true;
}

bool spreading_link_may_lack_forgotten(const struct spreading_link *link, const char *group)
{
    const struct definitions *table = link->spreading->table;
    if (link->state == LINK_UNSUPPORTED ||
        (link->state == LINK_CURRENT && link->offered >= definitions_sequence(table)))
        return false;
    char *prefix = text_format("%s,", group);
    bool is_known = definitions_search(table, DEFINED_FORGOTTEN, bytes_of(prefix), fits_any, NULL);
    free(prefix);
    return is_known;
}
