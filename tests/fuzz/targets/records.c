/* Commitlog records, as read from a disk or another node, and filters over their properties. */
#include "admin/client/message.h"
#include "common/json.h"
#include "common/memory.h"
#include "common/unicode.h"
#include "node/broker/filter/sql.h"
#include "store/log/scan.h"
#include "store/properties.h"
#include "tests/fuzz/fuzz.h"

static void check_shows_as_json(const struct record *record)
{
    struct buffer out = {0};
    struct error err;
    message_put_json(&out, "broker", record, 256);
    const struct json *root = json_parse(buffer_bytes(&out), &err);
    INVARIANT(root && utf8_is_valid(buffer_bytes(&out)));
    json_free(root);
    buffer_free(&out);
}

void fuzz_record(struct bytes input)
{
    struct record record;
    struct error err;
    size_t size;
    uint64_t offset = input.size >= RECORD_MIN_BYTES
                          ? load_be64(input.data + RECORD_OFFSET_AT) % (1ULL << 62)
                          : 0;
    if (unit_check(input, offset, 8192, &size, &err) == UNIT_WHOLE)
        INVARIANT(size > 0 && size <= input.size);
    if (!record_decode(input, &record, &err))
        return;
    INVARIANT(record.size <= input.size);
    check_shows_as_json(&record);
    (void)java_hash(properties_get(record.properties, BYTES("TAGS")));
    (void)record_verify(input, offset, &record, &err);
}

/* The input is the filter, a NUL, and the properties. */
void fuzz_sql(struct bytes input)
{
    struct bytes text = take_part(&input);
    uint8_t *copy = exact_copy(text);
    struct error err;
    struct sql_filter *filter = sql_filter_compile((struct bytes){copy, text.size}, &err);
    free(copy);
    if (filter)
        (void)sql_filter_matches(filter, input);
    sql_filter_free(filter);
}
