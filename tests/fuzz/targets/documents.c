/* JSON, and what etcd answers in it. */
#include "admin/client/listing.h"
#include "ha/decide/group_record.h"
#include "nameserver/records/etcd_json.h"
#include "tests/fuzz/fuzz.h"

static bool rewrite(struct bytes text, struct buffer *out)
{
    struct error err;
    const struct json *root = json_parse(text, &err);
    if (!root)
        return false;
    json_put_value(out, root);
    struct group_list list = group_list_of_route(root);
    group_list_free(&list);
    list = group_list_of_returned(root);
    group_list_free(&list);
    list = group_list_of_cluster(root);
    group_list_free(&list);
    json_free(root);
    return true;
}

void fuzz_json(struct bytes input)
{
    struct buffer once = {0};
    struct buffer twice = {0};
    if (rewrite(input, &once))
        INVARIANT(rewrite(buffer_bytes(&once), &twice) &&
                  bytes_equal(buffer_bytes(&once), buffer_bytes(&twice)));
    buffer_free(&once);
    buffer_free(&twice);
}

static void read_record(struct buffer *value)
{
    struct group_record record;
    struct error err;
    (void)group_record_decode(buffer_bytes(value), &record, &err);
    buffer_free(value);
}

void fuzz_etcd(struct bytes input)
{
    struct error err;
    const struct json *answer = json_parse(input, &err);
    if (!answer)
        return;
    struct buffer value = {0};
    (void)etcd_txn_won(answer);
    for (int other_key = 0; other_key < 2; other_key++) {
        (void)etcd_txn_entry(answer, &value, other_key);
        read_record(&value);
    }
    JSON_FOREACH (entry, json_field(answer, "kvs")) {
        (void)etcd_entry_field(entry, "value", &value);
        read_record(&value);
    }
    json_free(answer);
}
