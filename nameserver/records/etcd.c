/* Records in etcd, under PREFIX/groups/NAME. The store's id is a key too, read with each record:
 * etcd's own cluster id stays the same when its data is wiped. */
#include <errno.h>

#include "common/log.h"
#include "common/memory.h"
#include "nameserver/records/etcd_client.h"
#include "nameserver/records/etcd_json.h"
#include "nameserver/records/record_store.h"
#include "nameserver/settings.h"

#define POLL_MS 1000
#define CHECK_AGAIN_MS 100
#define MAX_PROBE_SWAPS 16

static const struct error no_space = {
    ENOSPC, "etcd has raised the alarm NOSPACE and takes no writes; compact its history, then run "
            "'etcdctl defrag' and 'etcdctl alarm disarm'"};

struct etcd {
    struct record_store store;
    struct loop *loop;
    struct etcd_client *client;
    struct record_watcher watcher;
    char *id_key;
    char *probe_key;
    char *group_prefix;
    struct timer *poll;
    bool answering;
    int named_cause; /* The code of the last fault that was logged in this outage. */
    bool asking_status;

    /* No call goes out until a right swap has won and a stale one has lost. */
    bool checked;
    struct timer *check;
    struct error why_unchecked;
    int64_t probe_revision;
    int probe_swaps;
    LIST_HEAD(, operation) refused;
    struct task refuse;
};

struct operation {
    struct etcd *etcd;
    struct record_call *call;
    char *key;
    bool wrote;
    LIST_ENTRY(operation) link;
};

static void transact(struct etcd *etcd, const char *key, struct bytes value, int64_t revision,
                     gateway_callback *done, void *arg)
{
    struct buffer body = {0};
    etcd_put_txn(&body, (struct etcd_txn){key, etcd->id_key, value, revision});
    etcd_client_post(etcd->client, ETCD_TXN_PATH, buffer_bytes(&body), true, done, arg);
    buffer_free(&body);
}

static void note_space(struct etcd *etcd, bool is_full)
{
    if (is_full && !etcd->store.write_trouble)
        log_error("groups cannot elect or change their in-sync sets: %s", no_space.text);
    else if (!is_full && etcd->store.write_trouble)
        log_info("etcd takes writes again");
    etcd->store.write_trouble = is_full ? no_space.text : NULL;
}

/* Logs each change between answering and not, and returns the error to pass on. A fault of TLS or
 * of the login is named even if a vaguer failure came first: etcd may have been down, or its reset
 * may have overtaken its alert. A full etcd does answer, so that is a state of its own. */
static const struct error *note_health(struct etcd *etcd, const struct error *err)
{
    int code = err ? err->system_code : 0;
    if (code == ENOSPC) {
        note_space(etcd, true);
        return &no_space;
    }
    bool names_cause =
        (code == EPROTO || code == EACCES || code == EPERM) && code != etcd->named_cause;
    if (!err || names_cause)
        etcd->named_cause = code;
    if (err && (etcd->answering || names_cause))
        log_warn("groups cannot elect or change their in-sync sets: %s", err->text);
    else if (!err && !etcd->answering)
        log_info("etcd answers again");
    etcd->answering = !err;
    return err;
}

static void fail_check(struct etcd *etcd, const struct error *why, int64_t again_ms)
{
    etcd->why_unchecked = *note_health(etcd, why);
    timer_once(etcd->check, again_ms);
}

static void distrust(struct etcd *etcd, const char *fault)
{
    struct error why;
    error_set(&why, "etcd cannot be trusted with records: %s", fault);
    fail_check(etcd, &why, POLL_MS);
}

static void on_stale_probe(void *arg, const struct json *answer, const struct error *err)
{
    struct etcd *etcd = arg;
    if (err) {
        fail_check(etcd, err, CHECK_AGAIN_MS);
    } else if (etcd_txn_won(answer)) {
        distrust(etcd, "it accepted a stale swap");
    } else {
        log_info("group records are in etcd under %s", etcd->group_prefix);
        etcd->checked = etcd->answering = true;
        note_space(etcd, false);
    }
}

/* Other nameservers probe the same key, so a swap may lose honestly. */
static void on_probe(void *arg, const struct json *answer, const struct error *err)
{
    struct etcd *etcd = arg;
    if (err) {
        fail_check(etcd, err, CHECK_AGAIN_MS);
    } else if (etcd_txn_won(answer) && etcd->probe_revision > 0) {
        transact(etcd, etcd->probe_key, BYTES("stale"), etcd->probe_revision, on_stale_probe, etcd);
    } else if (etcd->probe_swaps++ == MAX_PROBE_SWAPS) {
        distrust(etcd, "it turns down swaps that are right");
    } else {
        struct buffer value = {0};
        etcd->probe_revision = etcd_txn_entry(answer, &value, false);
        buffer_free(&value);
        transact(etcd, etcd->probe_key, BYTES("probe"), etcd->probe_revision, on_probe, etcd);
    }
}

static void on_id_read(void *arg, const struct json *answer, const struct error *err);

static void start_check(void *arg)
{
    struct etcd *etcd = arg;
    etcd->probe_revision = 0;
    etcd->probe_swaps = 0;
    transact(etcd, etcd->probe_key, NO_BYTES, 0, on_id_read, etcd);
}

static void on_id_created(void *etcd, const struct json *answer, const struct error *err)
{
    (void)answer;
    if (err)
        fail_check(etcd, err, CHECK_AGAIN_MS);
    else
        transact(etcd, ((struct etcd *)etcd)->probe_key, NO_BYTES, 0, on_probe, etcd);
}

/* The id is written only if it is seen to be absent, as swaps are not yet known to work. */
static void on_id_read(void *arg, const struct json *answer, const struct error *err)
{
    struct etcd *etcd = arg;
    struct buffer stored = {0};
    bool absent = !err && etcd_txn_entry(answer, &stored, true) == 0;
    buffer_free(&stored);
    if (absent) {
        char id[STORE_ID_BYTES];
        store_id_new(id);
        transact(etcd, etcd->id_key, bytes_of(id), 0, on_id_created, etcd);
    } else {
        on_probe(etcd, answer, err);
    }
}

static void finish(struct operation *operation, const struct error *err)
{
    operation->call->done(operation->call, err);
    free(operation->key);
    free(operation);
}

static bool read_store_id(struct etcd *etcd, const struct json *answer, char *id, struct error *err)
{
    struct buffer value = {0};
    int64_t revision = etcd_txn_entry(answer, &value, true);
    bool ok = revision > 0 && value.size == STORE_ID_BYTES - 1;
    if (ok)
        memcpy(id, value.data, value.size);
    else
        error_set(err, "etcd has no store id under %s; was its data wiped?", etcd->id_key);
    buffer_free(&value);
    if (revision == 0 && etcd->checked) {
        etcd->checked = false;
        fail_check(etcd, err, 0);
    }
    return ok;
}

static bool read_record(struct record_call *call, const struct json *answer, int64_t *revision,
                        struct error *err)
{
    struct buffer value = {0};
    *revision = etcd_txn_entry(answer, &value, false);
    bool ok = *revision >= 0
                  ? record_call_load(call, *revision ? buffer_bytes(&value) : NO_BYTES, err)
                  : error_set(err, "etcd's answer lacks the record that was asked for");
    buffer_free(&value);
    return ok;
}

static void on_erased(void *arg, const struct json *answer, const struct error *failure)
{
    struct operation *operation = arg;
    struct error err;
    struct buffer value = {0};
    if (!failure && etcd_txn_entry(answer, &value, false) != 0) {
        error_set(&err, "the record has just changed, so a node of the group is running");
        failure = &err;
    }
    buffer_free(&value);
    finish(operation, failure);
}

static void erase(struct operation *operation, int64_t revision)
{
    struct etcd *etcd = operation->etcd;
    struct buffer body = {0};
    etcd_put_txn(&body, (struct etcd_txn){operation->key, etcd->id_key, NO_BYTES, revision, true});
    etcd_client_post(etcd->client, ETCD_TXN_PATH, buffer_bytes(&body), true, on_erased, operation);
    buffer_free(&body);
}

/* A swap reads first, to learn the revision of etcd's that goes with the record's version. */
static void on_answer(void *arg, const struct json *answer, const struct error *failure)
{
    struct operation *operation = arg;
    struct etcd *etcd = operation->etcd;
    struct record_call *call = operation->call;
    failure = note_health(etcd, failure);
    if (operation->wrote && !failure)
        note_space(etcd, false);
    struct error err;
    int64_t revision = 0;
    if (failure) {
        finish(operation, failure);
    } else if (!read_store_id(etcd, answer, call->store_id, &err) ||
               !read_record(call, answer, &revision, &err)) {
        finish(operation, &err);
    } else if (call->erases && call->found) {
        erase(operation, revision);
    } else if (operation->wrote || !record_call_matches(call)) {
        finish(operation, NULL);
    } else {
        struct buffer encoded = {0};
        group_record_encode(call->wanted, &encoded);
        operation->wrote = true;
        transact(etcd, operation->key, buffer_bytes(&encoded), revision, on_answer, operation);
        buffer_free(&encoded);
    }
}

static void refuse_waiting(void *arg)
{
    struct etcd *etcd = arg;
    for (struct operation *operation = LIST_FIRST(&etcd->refused), *next; operation;
         operation = next) {
        next = LIST_NEXT(operation, link);
        LIST_REMOVE(operation, link);
        finish(operation, &etcd->why_unchecked);
    }
}

static void etcd_call(struct record_store *store, struct record_call *call)
{
    struct etcd *etcd = CONTAINER_OF(store, struct etcd, store);
    struct operation *operation = NEW(struct operation);
    *operation = (struct operation){
        etcd, call, text_format("%s%.*s", etcd->group_prefix, BYTES_ARG(call->group))};
    if (etcd->checked) {
        transact(etcd, operation->key, NO_BYTES, 0, on_answer, operation);
    } else {
        LIST_INSERT_HEAD(&etcd->refused, operation, link);
        loop_defer(etcd->loop, &etcd->refuse);
    }
}

/* An unreadable record is skipped here, and reported to the nodes that ask for it. */
static void tell_watcher(struct etcd *etcd, const struct json *entry)
{
    struct buffer key = {0};
    struct buffer value = {0};
    struct bytes prefix = bytes_of(etcd->group_prefix);
    struct group_record record;
    struct error err;
    if (etcd_entry_field(entry, "key", &key) && bytes_start_with(buffer_bytes(&key), prefix) &&
        etcd_entry_field(entry, "value", &value) &&
        group_record_decode(buffer_bytes(&value), &record, &err))
        etcd->watcher.seen(etcd->watcher.arg, bytes_after(buffer_bytes(&key), prefix.size),
                           &record);
    buffer_free(&key);
    buffer_free(&value);
}

static void on_list(void *arg, const struct json *answer, const struct error *err)
{
    struct etcd *etcd = arg;
    JSON_FOREACH (entry, json_field(answer, "kvs"))
        tell_watcher(etcd, entry);
    if (!err)
        etcd->watcher.seen_all(etcd->watcher.arg);
    timer_once(etcd->poll, POLL_MS);
}

/* Otherwise a full etcd would show only when a group needs it. Some releases tell only root. */
static void on_status(void *arg, const struct json *answer, const struct error *err)
{
    struct etcd *etcd = arg;
    etcd->asking_status = false;
    if (!err)
        note_space(etcd, etcd_status_is_full(answer));
}

static void start_list(void *arg)
{
    struct etcd *etcd = arg;
    if (!etcd->asking_status)
        etcd_client_post(etcd->client, ETCD_STATUS_PATH, BYTES("{}"), false, on_status, etcd);
    etcd->asking_status = true;
    struct buffer body = {0};
    etcd_put_stale_list(&body, etcd->group_prefix);
    etcd_client_post(etcd->client, ETCD_RANGE_PATH, buffer_bytes(&body), false, on_list, etcd);
    buffer_free(&body);
}

static void etcd_close(struct record_store *store)
{
    struct etcd *etcd = CONTAINER_OF(store, struct etcd, store);
    etcd->answering = false; /* The calls that fail now are no news. */
    etcd_client_free(etcd->client);
    loop_cancel(etcd->loop, &etcd->refuse);
    refuse_waiting(etcd);
    timer_free(etcd->poll);
    timer_free(etcd->check);
    free(etcd->id_key);
    free(etcd->probe_key);
    free(etcd->group_prefix);
    free(etcd);
}

struct record_store *etcd_store_open(struct loop *loop, const struct nameserver_settings *settings,
                                     struct record_watcher watcher, struct error *err)
{
    struct etcd_client *client = etcd_client_new(loop, settings->etcd_endpoints,
                                                 settings->etcd_user, settings->etcd_password, err);
    if (!client)
        return NULL;
    const char *key_prefix = settings->etcd_key_prefix;
    const char *slash = key_prefix[strlen(key_prefix) - 1] == '/' ? "" : "/";
    struct etcd *etcd = NEW(struct etcd);
    *etcd = (struct etcd){
        .store = {etcd_call, etcd_close},
        .loop = loop,
        .client = client,
        .watcher = watcher,
        .id_key = text_format("%s%sid", key_prefix, slash),
        .probe_key = text_format("%s%sprobe", key_prefix, slash),
        .group_prefix = text_format("%s%sgroups/", key_prefix, slash),
        .poll = timer_new(loop, start_list, etcd),
        .check = timer_new(loop, start_check, etcd),
        .refuse = {refuse_waiting, etcd},
        .answering = true,
    };
    error_set(&etcd->why_unchecked, "etcd has not answered yet");
    start_check(etcd);
    start_list(etcd);
    return &etcd->store;
}
