/* Listing the transactions that have no outcome, and having one checked at once. */
#include "node/broker/transaction/transactions.h"
#include "node/broker/modules.h"
#include "node/remoting/admin/admin.h"

#define LISTED_MAX 1024

static struct transactions *transactions_of(const struct admin *admin)
{
    return admin->remoting->broker->transactions;
}

static void put_offset(void *body, uint64_t offset)
{
    json_put_int(body, (int64_t)offset);
}

static void handle_list(void *module, struct request *request)
{
    struct field_reader reader = {&request->frame};
    int64_t from = optional_int(&reader, "from", 0, INT64_MAX, 0);
    int64_t count = optional_int(&reader, "count", 0, INT64_MAX, 0);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct transaction_counts counts = transactions_count(transactions_of(module));
    struct buffer body = {0};
    json_open_object(&body);
    json_put_int_field(&body, "undecided", (int64_t)counts.undecided);
    json_put_int_field(&body, "givenUp", (int64_t)counts.given_up);
    json_open_array_field(&body, "halves");
    const struct half *half = transactions_first_from(transactions_of(module), (uint64_t)from);
    for (count = MIN_OF(count, LISTED_MAX); half && count--; half = TAILQ_NEXT(half, link)) {
        json_open_object(&body);
        json_put_int_field(&body, "queueOffset", (int64_t)half->queue_offset);
        json_put_int_field(&body, "offset", (int64_t)half->offset);
        json_put_int_field(&body, "checks", half->checks);
        json_close_object(&body);
    }
    json_close_array(&body);
    json_open_array_field(&body, "resumed");
    transactions_each_closed(transactions_of(module), put_offset, &body);
    json_close_array(&body);
    json_close_object(&body);
    reply_document(request, &body);
}

static void handle_check(void *module, struct request *request)
{
    struct field_reader reader = {&request->frame};
    struct half_id half = {(uint64_t)need_int(&reader, "tranStateTableOffset", 0, INT64_MAX)};
    half.offset = (uint64_t)need_int(&reader, "commitLogOffset", 0, INT64_MAX);
    if (reply_if_bad_fields(request, &reader))
        return;
    struct refusal refusal;
    if (transactions_check_soon(transactions_of(module), half, &refusal))
        reply_ok(request);
    else
        reply_refusal(request, &refusal);
}

const struct request_type transaction_requests[] = {
    {REQ_LIST_TRANSACTIONS, "list transactions", NEEDS_ADMIN_READ, 0, handle_list},
    {REQ_CHECK_TRANSACTION_NOW, "check transaction now", NEEDS_ADMIN, REQUEST_MASTER_ONLY,
     handle_check},
    {0},
};
