/* Finding messages and offsets: by id, by key, by time, and a queue's bounds. */
#include "common/memory.h"
#include "node/broker/consume/fetch.h"
#include "node/broker/state/record_lookup.h"
#include "node/remoting/admin/admin.h"

/* Searches that go on past deleted messages, which may hide older ones of another queue. */
#define KEY_SEARCHES_MAX 64

static struct store *store_of(void *module)
{
    return ((const struct admin *)module)->journal->store;
}

/* *queue is NULL for one that is empty. False after it has answered. */
static bool need_queue(struct store *store, struct request *request, struct field_reader *reader,
                       struct queue **queue)
{
    struct bytes topic = need_text(reader, "topic");
    int64_t queue_id = need_int(reader, "queueId", INT32_MIN, INT32_MAX);
    if (reply_if_bad_fields(request, reader))
        return false;
    *queue = store_find_queue(store, topic, (int32_t)queue_id);
    return true;
}

static void tell_offset(struct request *request, uint64_t offset)
{
    const struct admin *admin = request->module;
    struct caller caller = caller_of(admin->remoting, request);
    struct topic_queue queue = {frame_field(&request->frame, "topic"),
                                (int32_t)frame_int(&request->frame, "queueId", 0)};
    rewinds_note_answer(progress_rewinds(admin->progress), &caller, queue, offset, false);
    reply_number(request, "offset", (int64_t)offset);
}

static void handle_bound(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct field_reader reader = {&request->frame};
    struct topic_queue queue = {need_text(&reader, "topic")};
    queue.queue_id = (int32_t)need_int(&reader, "queueId", INT32_MIN, INT32_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct caller caller = caller_of(admin->remoting, request);
    bool start = request->type->code == REQ_GET_MIN_OFFSET;
    reply_number(request, "offset",
                 (int64_t)broker_queue_bound(admin->remoting->broker, &caller, queue, start));
}

static void find_earliest_time(void *arg)
{
    struct request *request = arg;
    struct store *store = store_of(request->module);
    struct field_reader reader = {&request->frame};
    struct queue *queue = NULL;
    if (!need_queue(store, request, &reader, &queue))
        return;
    int64_t store_ms = -1;
    struct read_miss miss;
    if (store_time_at(store, queue, queue_min_offset(queue), &store_ms, &miss) == READ_COLD)
        store_load(store, &miss, find_earliest_time, request_keep(request));
    else
        reply_number(request, "timestamp", store_ms);
}

static void handle_earliest_time(void *module, struct request *request)
{
    (void)module;
    find_earliest_time(request);
}

static void answer_offset(void *arg, uint64_t queue_offset, const struct error *err)
{
    if (err)
        reply_error(arg, RES_SYSTEM_ERROR, "%s", err->text);
    else
        tell_offset(arg, queue_offset);
}

static void handle_search_time(void *module, struct request *request)
{
    struct store *store = store_of(module);
    struct field_reader reader = {&request->frame};
    int64_t time_ms = need_int(&reader, "timestamp", INT64_MIN, INT64_MAX);
    bool upper =
        bytes_equal_ignoring_case(frame_field(&request->frame, "boundaryType"), BYTES("upper"));
    struct queue *queue = NULL;
    if (!need_queue(store, request, &reader, &queue))
        return;
    if (queue)
        store_find_time(store, queue, time_ms, upper, answer_offset, request_keep(request));
    else
        reply_number(request, "offset", 0);
}

static void answer_no_message(struct request *request, const struct refusal *refusal)
{
    struct field mark = {BYTES(NO_MESSAGE_FIELD), BYTES("true")};
    struct frame response = {.code = RES_SYSTEM_ERROR,
                             .remark = bytes_of(refusal->why.text),
                             .fields = &mark,
                             .field_count = 1};
    reply_frame(request_defer(request), &response, NULL, 0);
}

static void answer_view(void *arg, const struct record *record, struct slice *slice,
                        const struct refusal *refusal)
{
    struct request *request = arg;
    const struct admin *admin = request->module;
    struct caller caller = caller_of(admin->remoting, request);
    struct refusal denial;
    if (!refusal && !caller_is_admin(admin->access, &caller) &&
        !authorize_topic(admin->access, &caller, record->topic, RIGHT_SUB | RIGHT_GET, &denial)) {
        slice_release(slice);
        refusal = &denial;
    }
    if (refusal && refusal->reason == REASON_NO_SUCH_RECORD)
        answer_no_message(request, refusal);
    else if (refusal)
        reply_refusal(request, refusal);
    else
        reply_frame(request_defer(request), &(struct frame){.code = RES_SUCCESS}, slice, 1);
}

bool need_fresh_node(const struct admin *admin, struct request *request)
{
    struct refusal refusal;
    bool ok = journal_admits_reads(admin->journal, &refusal);
    if (!ok)
        reply_refusal(request, &refusal);
    return ok;
}

static void handle_view(void *module, struct request *request)
{
    struct field_reader reader = {&request->frame};
    int64_t offset = need_int(&reader, "offset", 0, INT64_MAX);
    if (!reply_if_bad_fields(request, &reader) && need_fresh_node(module, request))
        message_look_up(store_of(module), ((const struct admin *)module)->metadata,
                        (uint64_t)offset, answer_view, request_keep(request));
}

static void answer_matches(void *arg, struct key_matches *matches, const struct error *err)
{
    if (err) {
        reply_error(arg, RES_SYSTEM_ERROR, "%s", err->text);
        return;
    }
    struct fields fields = {0};
    fields_add_int(&fields, "indexLastUpdateTimestamp", matches->indexed_ms);
    fields_add_int(&fields, "indexLastUpdatePhyoffset", (int64_t)matches->indexed_offset);
    /* This field and beforeOffset are ours, for reading on past the limit of one answer. */
    if (matches->may_have_older)
        fields_add(&fields, "mayHaveOlder", BYTES("true"));
    struct frame response = {.fields = fields.items, .field_count = fields.count};
    if (matches->count == 0) {
        response.code = RES_QUERY_NOT_FOUND;
        response.remark = BYTES("no message has this key in this range of time");
    }
    reply_frame(request_defer(arg), &response, matches->records, matches->count);
}

struct key_question {
    struct request *request;
    struct key_query query;
    int searches;
};

static void leave_out_deleted(struct key_question *question, struct key_matches *matches)
{
    const struct admin *admin = question->request->module;
    size_t kept = 0;
    for (size_t i = 0; i < matches->count; i++) {
        struct record record;
        struct error err;
        INVARIANT(record_decode(matches->records[i].bytes, &record, &err));
        if (i == 0)
            question->query.before_offset = record.offset;
        if (message_is_deleted(admin->journal->store, admin->metadata, &record))
            slice_release(&matches->records[i]);
        else
            matches->records[kept++] = matches->records[i];
    }
    matches->count = kept;
}

static void matches_found(void *arg, struct key_matches *matches, const struct error *err)
{
    struct key_question *question = arg;
    bool has_found = !err && matches->count > 0;
    if (has_found)
        leave_out_deleted(question, matches);
    if (has_found && matches->count == 0 && matches->may_have_older &&
        question->query.before_offset > 0 && ++question->searches < KEY_SEARCHES_MAX) {
        store_find_key(store_of(question->request->module), &question->query, matches_found,
                       question);
        return;
    }
    answer_matches(question->request, matches, err);
    free(question);
}

static void find_key(struct request *request, struct key_query query)
{
    struct key_question *question = NEW(struct key_question);
    *question = (struct key_question){request_keep(request), query};
    question->query.topic = frame_field(&question->request->frame, "topic");
    question->query.key = frame_field(&question->request->frame, "key");
    store_find_key(store_of(question->request->module), &question->query, matches_found, question);
}

static void handle_query(void *module, struct request *request)
{
    struct field_reader reader = {&request->frame};
    struct key_query query = {.max_bytes = FETCH_MAX_BYTES};
    query.topic = need_text(&reader, "topic");
    query.key = need_text(&reader, "key");
    query.begin_ms = optional_int(&reader, "beginTimestamp", INT64_MIN, INT64_MAX, 0);
    query.end_ms = optional_int(&reader, "endTimestamp", INT64_MIN, INT64_MAX, INT64_MAX);
    query.before_offset = (uint64_t)optional_int(&reader, "beforeOffset", 0, INT64_MAX, 0);
    int64_t wanted = optional_int(&reader, "maxNum", 0, INT32_MAX, 32);
    if (frame_bool(&request->frame, "_UNIQUE_KEY_QUERY", false))
        wanted = 32;
    query.max_records = (size_t)MIN_OF(wanted, FETCH_MAX_MESSAGES);
    if (reply_if_bad_fields(request, &reader) || !need_fresh_node(module, request))
        return;
    const struct admin *admin = module;
    struct caller caller = caller_of(admin->remoting, request);
    struct refusal refusal;
    if (authorize_topic(admin->access, &caller, query.topic, RIGHT_SUB | RIGHT_GET, &refusal))
        find_key(request, query);
    else
        reply_refusal(request, &refusal);
}

const struct request_type message_requests[] = {
    {REQ_GET_MAX_OFFSET, "max offset", NEEDS_ACCOUNT, REQUEST_MASTER_FIRST, handle_bound},
    {REQ_GET_MIN_OFFSET, "min offset", NEEDS_ACCOUNT, 0, handle_bound},
    {REQ_GET_EARLIEST_MSG_STORETIME, "earliest time", NEEDS_ACCOUNT, 0, handle_earliest_time},
    {REQ_SEARCH_OFFSET_BY_TIMESTAMP, "search time", NEEDS_ACCOUNT, 0, handle_search_time},
    {REQ_VIEW_MESSAGE_BY_ID, "view message", NEEDS_ADMIN_READ, 0, handle_view},
    {REQ_QUERY_MESSAGE, "query key", NEEDS_SUB, 0, handle_query},
    {0},
};
