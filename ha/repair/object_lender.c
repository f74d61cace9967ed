/* Gives other replicas the bytes of this node's archive objects. */
#include "ha/repair/archive_copy.h"

#include "common/memory.h"
#include "common/net/workers.h"
#include "common/remoting/server.h"
#include "store/archive/archive.h"

#define LOANS_MAX 8

struct object_lender {
    struct loop *loop;
    struct store *store; /* NULL once stopped. */
    const char *broker_name;
    struct workers *reader; /* Started by the first loan. */
    size_t loans;
};

struct object_loan {
    struct object_lender *lender;
    struct request *request;
    struct archive_backend *folder;
    char name[OBJECT_NAME_BYTES];
    uint64_t offset;
    struct buffer bytes;
    bool ok;
    struct error err;
};

static void read_chunk(void *arg)
{
    struct object_loan *loan = arg;
    loan->ok = loan->folder->calls->get(loan->folder, loan->name, loan->offset, OBJECT_CHUNK_BYTES,
                                        &loan->bytes, &loan->err);
}

static void answer(void *arg)
{
    struct object_loan *loan = arg;
    if (loan->ok)
        reply(loan->request, RES_SUCCESS, NULL, buffer_bytes(&loan->bytes));
    else
        reply_error(loan->request, RES_QUERY_NOT_FOUND, "%s", loan->err.text);
    loan->lender->loans--;
    buffer_free(&loan->bytes);
    free(loan);
}

static void lend(struct object_lender *lender, struct request *request, const struct object_id *id,
                 uint64_t offset)
{
    struct object_loan *loan = NEW(struct object_loan);
    *loan = (struct object_loan){lender, request_keep(request),
                                 archive_backend_of(lender->store, false), .offset = offset};
    object_name(id, loan->name);
    if (!lender->reader)
        lender->reader = workers_new(lender->loop, "archive-lend", 1);
    lender->loans++;
    workers_run(lender->reader, read_chunk, answer, loan);
}

static void handle_object(void *module, struct request *request)
{
    struct object_lender *lender = module;
    struct field_reader reader = {.frame = &request->frame};
    struct bytes broker_name = need_text(&reader, "brokerName");
    struct bytes given = need_text(&reader, "name");
    int64_t offset = need_int(&reader, "offset", 0, INT64_MAX - OBJECT_CHUNK_BYTES);
    if (reply_if_bad_fields(request, &reader))
        return;
    char *name = bytes_duplicate(given);
    struct object_id id;
    struct archive_entry entry;
    if (!object_name_parse(name, &id))
        reply_error(request, RES_INVALID_PARAMETER, "no object has such a name");
    else if (!lender->store)
        reply_error(request, RES_SERVICE_NOT_AVAILABLE, "the node is stopping");
    else if (!bytes_equal(broker_name, bytes_of(lender->broker_name)))
        reply_error(request, RES_QUERY_NOT_FOUND, "it belongs to %s", lender->broker_name);
    else if (archive_find(lender->store, &id, &entry) && entry.is_unreadable)
        reply_error(request, RES_QUERY_NOT_FOUND, "it has no good copy either");
    else if (lender->loans == LOANS_MAX)
        reply_error(request, RES_SYSTEM_BUSY, "it is busy with other replicas");
    else
        lend(lender, request, &id, (uint64_t)offset);
    free(name);
}

static const struct request_type requests[] = {
    {REQ_REPLICA_OBJECT, "replica_object", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_object},
    {0},
};

struct object_lender *object_lender_new(struct loop *loop, struct server *server,
                                        struct store *store, const char *broker_name)
{
    struct object_lender *lender = NEW(struct object_lender);
    *lender = (struct object_lender){loop, store, broker_name};
    server_add_handlers(server, requests, lender);
    return lender;
}

void object_lender_stop(struct object_lender *lender)
{
    lender->store = NULL;
    workers_free(lender->reader);
    lender->reader = NULL;
}

void object_lender_free(struct object_lender *lender)
{
    object_lender_stop(lender);
    free(lender);
}
