#include "nameserver/records/records.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"
#include "nameserver/records/presence.h"
#include "nameserver/records/record_store.h"
#include "nameserver/routes/witnesses.h"

#define MAX_CALLS_UNDER_WAY 256
/* Our nodes register again within moments of a nameserver's return. */
#define AWAIT_REGISTRATIONS_MS 10000

struct records {
    struct registry *registry;
    struct record_store *store; /* NULL if none is set. */
    bool is_closing;
    struct presence presence;
    size_t calls_under_way;
    struct error trouble; /* Of the last call to the store. */
};

struct pending {
    struct record_call call;
    struct records *records;
    struct request *request;
    struct group_record wanted;
};

/* A registration counts only as master: a restarted node at that address leads nothing. */
static bool hears_master(const struct records *records, const struct record_call *call)
{
    const struct member *master = group_record_member(&call->record, call->record.master_id);
    if (!master)
        return false;
    int64_t now_ms = steady_ms();
    const struct registered_broker *broker =
        group_broker(registry_group(records->registry, call->group), bytes_of(master->address));
    return (broker && broker->id == MASTER_ID && now_ms - broker->heard_ms <= MASTER_HEARD_MS) ||
           presence_hears(&records->presence, call->group, master, now_ms);
}

static void reply_with_record(const struct records *records, struct request *request,
                              const struct record_call *call)
{
    struct buffer body = {0};
    pack_map(&body, 1);
    if (call->found) {
        struct buffer encoded = {0};
        group_record_encode(&call->record, &encoded);
        pack_binary_field(&body, KEY_RECORD, buffer_bytes(&encoded));
        buffer_free(&encoded);
    } else {
        pack_text(&body, BYTES(KEY_APPLICANTS));
        presence_pack(&records->presence, call->group, steady_ms(), &body);
    }
    struct fields fields = {0};
    fields_add(&fields, FIELD_STORE_ID, bytes_of(call->store_id));
    bool heard = call->found && hears_master(records, call);
    fields_add(&fields, FIELD_MASTER_HEARD, bytes_of(heard ? "true" : "false"));
    fields_add(&fields, FIELD_WITNESS, witnesses_text(records->registry, call->group));
    if (records->store->write_trouble)
        fields_add(&fields, FIELD_STORE_TROUBLE, bytes_of(records->store->write_trouble));
    reply(request, RES_SUCCESS, &fields, buffer_bytes(&body));
    buffer_free(&body);
}

static void on_done(struct record_call *call, const struct error *err)
{
    struct pending *pending = CONTAINER_OF(call, struct pending, call);
    struct records *records = pending->records;
    records->calls_under_way--;
    records->trouble = err ? *err : (struct error){0};
    if (err) {
        reply_error(pending->request, RES_SYSTEM_ERROR, "%s", err->text);
    } else if (!record_call_is_for(call, call->store_id)) {
        reply_error(pending->request, RES_NO_PERMISSION,
                    "the group's record is in store %.*s, and this nameserver has store %s",
                    BYTES_ARG(call->pinned_id), call->store_id);
    } else {
        registry_note_record(records->registry, call->group, call->found ? &call->record : NULL,
                             steady_ms());
        reply_with_record(records, pending->request, call);
    }
    free(pending);
}

static bool read_swap(struct pending *pending, struct error *err)
{
    const struct frame *frame = &pending->request->frame;
    if (!group_record_decode(frame->body, &pending->wanted, err))
        return false;
    int64_t base = frame_int(frame, FIELD_BASE_VERSION, -1);
    if (base < 0 || pending->wanted.version != (uint64_t)base + 1)
        return error_set(err, "the record's version must be " FIELD_BASE_VERSION " + 1");
    const struct member *master = group_record_member(&pending->wanted, pending->wanted.master_id);
    if (base == 0 && master &&
        witnesses_disown_record(pending->records->registry, pending->call.group, master))
        return error_set(
            err,
            "a group on fixed roles has this brokerName, and %s is not among its replicas; correct "
            "brokerName or namesrvAddr, or if that group is gone, run gantry broker forget",
            master->address);
    pending->call.wanted = &pending->wanted;
    return true;
}

static bool read_applicant(const struct pending *pending, struct error *err)
{
    const struct request *request = pending->request;
    struct applicant applicant;
    if (request->frame.body.size == 0)
        return true;
    if (!applicant_decode(request->frame.body, &applicant, err))
        return false;
    struct bytes name =
        registry_other_name(pending->records->registry, pending->call.group, applicant.group_id);
    if (name.size)
        return error_set(err, "this node's store belongs to the group %.*s; correct brokerName",
                         BYTES_ARG(name));
    presence_note(&pending->records->presence, pending->call.group, &applicant, request->to.peer,
                  steady_ms());
    return true;
}

static void handle_record(void *module, struct request *request)
{
    struct records *records = module;
    if (!records->store) {
        reply_error(request, RES_NO_PERMISSION, RECORDS_NOT_KEPT);
        return;
    }
    if (records->calls_under_way == MAX_CALLS_UNDER_WAY) {
        reply_error(request, RES_SYSTEM_BUSY, "%d calls already wait for the record store",
                    MAX_CALLS_UNDER_WAY);
        return;
    }
    struct pending *pending = NEW(struct pending);
    pending->records = records;
    pending->request = request_keep(request);
    const struct frame *frame = &pending->request->frame;
    pending->call.group = frame_field(frame, "brokerName");
    pending->call.pinned_id = frame_field(frame, FIELD_STORE_ID);
    pending->call.done = on_done;

    struct error err;
    bool swaps = frame->code == REQ_SWAP_GROUP_RECORD;
    if (route_text_check("brokerName", pending->call.group, &err) &&
        (swaps ? read_swap(pending, &err) : read_applicant(pending, &err))) {
        records->calls_under_way++;
        records->store->call(records->store, &pending->call);
    } else {
        reply_error(pending->request, RES_INVALID_PARAMETER, "%s", err.text);
        free(pending);
    }
}

static const struct request_type record_requests[] = {
    {REQ_READ_GROUP_RECORD, "read_group_record", NEEDS_MEMBER, 0, handle_record},
    {REQ_SWAP_GROUP_RECORD, "swap_group_record", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_record},
    {0},
};

struct erasure {
    struct record_call call;
    struct records *records;
    void (*done)(void *arg, bool found, const struct error *err);
    void *arg;
};

static void on_erased(struct record_call *call, const struct error *err)
{
    struct erasure *erasure = CONTAINER_OF(call, struct erasure, call);
    erasure->records->calls_under_way--;
    if (!err && call->erases)
        registry_note_record(erasure->records->registry, call->group, NULL, steady_ms());
    erasure->done(erasure->arg, call->found, err);
    free(erasure);
}

void records_erase(struct records *records, struct bytes group, bool dry_run,
                   void (*done)(void *arg, bool found, const struct error *err), void *arg)
{
    if (!records->store) {
        done(arg, false, NULL);
        return;
    }
    if (records->calls_under_way == MAX_CALLS_UNDER_WAY) {
        done(arg, false, &(struct error){.text = "too many calls already wait for the store"});
        return;
    }
    struct erasure *erasure = NEW(struct erasure);
    *erasure = (struct erasure){
        {.group = group, .erases = !dry_run, .done = on_erased}, records, done, arg};
    records->calls_under_way++;
    records->store->call(records->store, &erasure->call);
}

struct record_read {
    struct record_call call;
    struct records *records;
    record_callback done;
    void *arg;
};

static void on_read(struct record_call *call, const struct error *err)
{
    struct record_read *reading = CONTAINER_OF(call, struct record_read, call);
    reading->records->calls_under_way--;
    reading->done(reading->arg, !err && call->found ? &call->record : NULL, err);
    free(reading);
}

void records_read(struct records *records, struct bytes group, record_callback done, void *arg)
{
    if (!records->store) {
        done(arg, NULL, &(struct error){.text = RECORDS_NOT_KEPT});
        return;
    }
    /* Half of the calls stay free for elections. */
    if (records->is_closing || records->calls_under_way >= MAX_CALLS_UNDER_WAY / 2) {
        done(arg, NULL, &(struct error){.text = "the record store is busy or closing"});
        return;
    }
    struct record_read *reading = NEW(struct record_read);
    *reading = (struct record_read){{.group = group, .done = on_read}, records, done, arg};
    records->calls_under_way++;
    records->store->call(records->store, &reading->call);
}

bool records_have_store(const struct records *records)
{
    return records->store != NULL;
}

static void on_record_seen(void *registry, struct bytes group, const struct group_record *record)
{
    registry_note_record(registry, group, record, steady_ms());
}

static void on_all_records_seen(void *registry)
{
    ((struct registry *)registry)->records_loaded = true;
}

static void on_close(void *presence, struct peer *peer)
{
    presence_forget(presence, peer, steady_ms());
}

static struct record_store *open_store(struct loop *loop, struct registry *registry,
                                       const struct nameserver_settings *settings,
                                       struct error *err)
{
    struct record_watcher watcher = {on_record_seen, on_all_records_seen, registry};
    registry->patient_until_ms = steady_ms() + AWAIT_REGISTRATIONS_MS;
    if (*settings->etcd_endpoints) {
        if (settings->embedded_store)
            log_warn("enableControllerInNamesrv is ignored, since etcdEndpoints is set");
        return etcd_store_open(loop, settings, watcher, err);
    }
    char *folder = nameserver_path(settings->embedded_store_path, "controller");
    struct record_store *store = embedded_store_open(loop, folder, watcher, err);
    free(folder);
    return store;
}

struct records *records_open(struct loop *loop, struct server *server, struct registry *registry,
                             const struct nameserver_settings *settings, struct error *err)
{
    struct record_store *store = NULL;
    if (settings->embedded_store || *settings->etcd_endpoints) {
        store = open_store(loop, registry, settings, err);
        if (!store)
            return NULL;
    }
    struct records *records = NEW(struct records);
    *records = (struct records){registry, store};
    server_add_handlers(server, record_requests, records);
    server_watch_closes(server, on_close, &records->presence);
    return records;
}

const char *records_trouble(const struct records *records)
{
    if (records->trouble.text[0])
        return records->trouble.text;
    return records->store ? records->store->write_trouble : NULL;
}

void records_close(struct records *records)
{
    if (!records)
        return;
    records->is_closing = true;
    if (records->store)
        records->store->close(records->store);
    presence_free(&records->presence);
    free(records);
}
