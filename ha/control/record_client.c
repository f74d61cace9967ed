#include "ha/control/record_client.h"

#include <errno.h>
#include <stdio.h>

#include "common/memory.h"
#include "common/pack.h"
#include "common/remoting/client.h"
#include "common/remoting/codes.h"
#include "ha/nameserver_requests.h"

/* Short, so that a silent nameserver costs an election little, and growing, so that a slow store
 * gets its turn. */
#define MIN_TIMEOUT_MS 400
#define MAX_TIMEOUT_MS 3200

struct pending_record_call {
    int code;
    struct buffer body;
    uint64_t base_version;
    struct applicant caller;
    size_t tries;
    void (*done)(void *arg, const struct ha_event *event); /* NULL between calls. */
    void *arg;
};

struct record_client {
    struct loop *loop;
    const struct identity *identity;
    char *listed; /* The list that nameservers was made from. */
    struct state_file *state_file;
    struct client **nameservers;
    size_t count;
    size_t current;
    int64_t timeout_ms;
    char store_id[STORE_ID_BYTES]; /* Of the last answer that was believed. */
    struct pending_record_call call;
    struct buffer testimony; /* The last that was sent. */
};

struct answer {
    struct ha_event event;
    struct group_record record;
    struct witness witness;
    struct applicant applicants[MAX_APPLICANTS];
};

static bool read_answer(const msgpack_object *map, struct answer *answer, struct error *err)
{
    struct bytes record = packed_bytes_field(map, KEY_RECORD);
    if (record.data) {
        answer->event.record = &answer->record;
        return group_record_decode(record, &answer->record, err);
    }
    const msgpack_object *list = packed_field(map, KEY_APPLICANTS);
    if (!list)
        return error_set(err, "its answer has neither a record nor applicants");
    answer->event.applicants = answer->applicants;
    answer->event.applicant_count = MIN_OF(packed_count(list), MAX_APPLICANTS);
    for (size_t i = 0; i < answer->event.applicant_count; i++)
        if (!applicant_decode(packed_bytes(packed_item(list, i)), &answer->applicants[i], err))
            return false;
    return true;
}

/* Only `gantry recover` moves a group to another store. The nodes that it fenced look for the
 * record anywhere, and those that missed it know it by its lossy epoch. */
static bool may_change_store(const struct applicant *caller, const struct group_record *record)
{
    bool fenced = caller->promised.term > 0 && caller->promised.id == 0;
    return fenced || (record && record->group_id == caller->group_id &&
                      record->lossy_epoch > caller->promised.term);
}

static bool check_store(struct record_client *client, struct bytes store_id,
                        const struct group_record *record, struct error *err)
{
    const char *pinned = state_file_record_store(client->state_file);
    if (store_id.size == 0 || store_id.size >= STORE_ID_BYTES)
        return error_set(err, "its answer names no store");
    if (*pinned && !bytes_equal(store_id, bytes_of(pinned)) &&
        !may_change_store(&client->call.caller, record))
        return error_set(err,
                         "it has the store %.*s, but this group's record is in %s; bring that "
                         "store back, or run gantry recover",
                         BYTES_ARG(store_id), pinned);
    snprintf(client->store_id, STORE_ID_BYTES, "%.*s", BYTES_ARG(store_id));
    if (record)
        state_file_pin_record_store(client->state_file, store_id);
    return true;
}

static bool take_response(struct record_client *client, const struct frame *response,
                          struct answer *answer, struct error *err)
{
    if (response->code == RES_REQUEST_CODE_NOT_SUPPORTED)
        return error_set(err, "it is not a GantryMQ nameserver, which controller mode needs");
    if (response->code != RES_SUCCESS)
        return error_set(err, "%.*s", BYTES_ARG(response->remark));
    msgpack_unpacked map;
    if (!unpack(response->body, &map, err))
        return false;
    answer->event = (struct ha_event){
        .kind = EV_RECORD_SEEN, .master_heard = frame_bool(response, FIELD_MASTER_HEARD, false)};
    if (witness_decode(frame_field(response, FIELD_WITNESS), &answer->witness))
        answer->event.witness = &answer->witness;
    bool ok = read_answer(&map.data, answer, err);
    msgpack_unpacked_destroy(&map);
    return ok &&
           check_store(client, frame_field(response, FIELD_STORE_ID), answer->event.record, err);
}

static void finish(struct record_client *client, const struct ha_event *event)
{
    struct pending_record_call call = client->call;
    client->call = (struct pending_record_call){0};
    buffer_free(&call.body);
    call.done(call.arg, event);
}

static void send_call(struct record_client *client);

/* Sending the same swap twice is safe: at most one wins. */
static void try_next(struct record_client *client, const struct error *why)
{
    client->current = (client->current + 1) % client->count;
    if (++client->call.tries < client->count) {
        send_call(client);
        return;
    }
    if (why->system_code == ETIMEDOUT)
        client->timeout_ms = MIN_OF(2 * client->timeout_ms, MAX_TIMEOUT_MS);
    finish(client, &(struct ha_event){.kind = EV_NO_ANSWER, .text = why->text});
}

static void on_response(void *arg, const struct frame *response, const struct error *err)
{
    struct record_client *client = arg;
    struct answer answer = {0};
    struct error why;
    if (!client->call.done)
        return;
    if (err) {
        try_next(client, err);
    } else if (!take_response(client, response, &answer, &why)) {
        error_context(&why, "%s", client_address(client->nameservers[client->current]));
        try_next(client, &why);
    } else {
        client->timeout_ms = MAX_OF(client->timeout_ms * 7 / 8, MIN_TIMEOUT_MS);
        /* Nodes that would found a group meet only at the same nameserver. */
        if (!answer.event.record)
            client->current = 0;
        finish(client, &answer.event);
    }
}

static void send_call(struct record_client *client)
{
    struct pending_record_call *call = &client->call;
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(client->identity->broker_name));
    if (call->code == REQ_SWAP_GROUP_RECORD) {
        fields_add(&fields, FIELD_STORE_ID, bytes_of(client->store_id));
        fields_add_int(&fields, FIELD_BASE_VERSION, (int64_t)call->base_version);
    }
    client_call(client->nameservers[client->current], call->code, &fields,
                buffer_bytes(&call->body), client->timeout_ms, on_response, client);
}

static void drop_nameservers(struct record_client *client)
{
    for (size_t i = 0; i < client->count; i++)
        client_free(client->nameservers[i]);
    client->count = client->current = 0;
    free(client->listed);
}

/* The list changes with DNS. Call it only between calls. */
static void follow_nameservers(struct record_client *client)
{
    struct bytes rest = bytes_of(client->identity->nameservers);
    if (bytes_equal(rest, bytes_of(client->listed)))
        return;
    drop_nameservers(client);
    client->listed = bytes_duplicate(rest);
    for (struct bytes address; bytes_split(&rest, ';', &address);) {
        char *text = bytes_duplicate(bytes_trim(address));
        if (*text) {
            client->nameservers =
                reallocate(client->nameservers, client->count + 1, sizeof(struct client *));
            client->nameservers[client->count++] = client_new(client->loop, text);
        }
        free(text);
    }
}

void record_client_testify(struct record_client *client, const struct witness *testimony)
{
    struct buffer text = {0};
    witness_encode(testimony, &text);
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(client->identity->broker_name));
    fields_add(&fields, "brokerAddr", bytes_of(client->identity->address));
    fields_add(&fields, FIELD_WITNESS, buffer_bytes(&text));
    bool is_new = !bytes_equal(buffer_bytes(&text), buffer_bytes(&client->testimony));
    for (size_t i = 0; is_new && i < client->count; i++)
        client_call(client->nameservers[i], REQ_TESTIFY, &fields, NO_BYTES, MAX_TIMEOUT_MS,
                    ignore_answer, NULL);
    buffer_free(&client->testimony);
    client->testimony = text;
}

void record_client_call(struct record_client *client, const struct ha_effect *effect,
                        void (*done)(void *arg, const struct ha_event *event), void *arg)
{
    struct pending_record_call *call = &client->call;
    INVARIANT(!call->done);
    follow_nameservers(client);
    *call = (struct pending_record_call){.caller = *effect->applicant, .done = done, .arg = arg};
    if (effect->kind == DO_SWAP_RECORD) {
        call->code = REQ_SWAP_GROUP_RECORD;
        call->base_version = effect->base_version;
        group_record_encode(effect->record, &call->body);
    } else {
        call->code = REQ_READ_GROUP_RECORD;
        applicant_encode(effect->applicant, &call->body);
    }
    send_call(client);
}

struct record_client *record_client_new(struct loop *loop, const struct identity *identity,
                                        struct state_file *state_file, struct error *err)
{
    struct record_client *client = NEW(struct record_client);
    client->loop = loop;
    client->identity = identity;
    client->state_file = state_file;
    client->timeout_ms = MIN_TIMEOUT_MS;
    if (state_file_saved(state_file)->group_id == 0)
        state_file_pin_record_store(state_file, NO_BYTES);
    follow_nameservers(client);
    if (client->count > 0)
        return client;
    record_client_free(client);
    error_set(err, "enableControllerMode=true needs namesrvAddr: the nameservers keep the record "
                   "of who is master");
    return NULL;
}

void record_client_free(struct record_client *client)
{
    client->call.done = NULL;
    drop_nameservers(client);
    buffer_free(&client->call.body);
    buffer_free(&client->testimony);
    free(client->nameservers);
    free(client);
}
