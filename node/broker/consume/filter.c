#include "node/broker/consume/filter.h"

#include "common/memory.h"
#include "node/broker/filter/sql.h"
#include "store/properties.h"

/* A generous guess: a term for every few bytes of text. */
#define SQL_COMPILED_BYTES_A_BYTE 24

struct tag {
    struct bytes text;
    int32_t code;
};

struct filter {
    struct sql_filter *sql; /* Or else the tags decide. */
    char *expression;
    struct tag *tags;
    size_t tag_count;
    size_t bytes;
};

bool filter_type_is_tags(struct bytes type)
{
    return type.size == 0 || bytes_equal(type, BYTES("TAG"));
}

/* Tags are separated by "||"; a single "|" is part of a tag. */
static struct filter *parse_tags(struct bytes expression)
{
    struct filter *filter = NEW(struct filter);
    filter->expression = bytes_duplicate(expression);
    filter->tags = allocate_zeroed(expression.size / 3 + 1, sizeof *filter->tags);
    filter->bytes = expression.size + (expression.size / 3 + 1) * sizeof *filter->tags;
    struct bytes rest = {(uint8_t *)filter->expression, expression.size};
    while (rest.size) {
        const uint8_t *bars = memmem(rest.data, rest.size, "||", 2);
        size_t size = bars ? (size_t)(bars - rest.data) : rest.size;
        struct bytes text = bytes_trim((struct bytes){rest.data, size});
        if (text.size)
            filter->tags[filter->tag_count++] = (struct tag){text, java_hash(text)};
        rest = bytes_after(rest, bars ? size + 2 : size);
    }
    return filter;
}

static bool parse_sql(const struct node_settings *settings, struct bytes expression,
                      struct filter **filter, struct refusal *refusal)
{
    if (!settings->sql_filters)
        return refuse(refusal, REASON_TURNED_OFF,
                      "SQL92 filters are off on this node; set enablePropertyFilter=true");
    struct error err;
    struct sql_filter *sql = sql_filter_compile(expression, &err);
    if (!sql)
        return refuse(refusal, REASON_BAD_FILTER, "bad SQL92 filter: %s", err.text);
    *filter = NEW(struct filter);
    (*filter)->sql = sql;
    (*filter)->bytes = expression.size * SQL_COMPILED_BYTES_A_BYTE;
    return true;
}

bool filter_parse(const struct node_settings *settings, struct bytes type, struct bytes expression,
                  struct filter **filter, struct refusal *refusal)
{
    *filter = NULL;
    if (bytes_equal(type, BYTES("SQL92")))
        return parse_sql(settings, expression, filter, refusal);
    if (expression.size > FILTER_MAX_BYTES)
        return refuse(refusal, REASON_BAD_FILTER,
                      "the subscription has %zu bytes, over the limit of %d", expression.size,
                      FILTER_MAX_BYTES);
    if (!filter_type_is_tags(type))
        return refuse(refusal, REASON_BAD_FILTER, "subscriptions of type %.*s are not supported",
                      BYTES_ARG(type));
    expression = bytes_trim(expression);
    if (expression.size && !bytes_equal(expression, BYTES("*")))
        *filter = parse_tags(expression);
    return true;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    sql_filter_free(filter->sql);
    free(filter->expression);
    free(filter->tags);
    free(filter);
}

size_t filter_memory(const struct filter *filter)
{
    return filter ? sizeof *filter + filter->bytes : 0;
}

bool filter_may_match(const struct filter *filter, int64_t tags_code)
{
    /* Apache's extended queues keep an address here in place of the hash. */
    if (!filter || filter->sql || tags_code != (int32_t)tags_code)
        return true;
    for (size_t i = 0; i < filter->tag_count; i++)
        if (filter->tags[i].code == tags_code)
            return true;
    return false;
}

bool filter_matches(const struct filter *filter, const struct record *record)
{
    if (!filter)
        return true;
    if (filter->sql)
        return sql_filter_matches(filter->sql, record->properties);
    struct bytes tag = properties_get(record->properties, BYTES("TAGS"));
    for (size_t i = 0; i < filter->tag_count; i++)
        if (bytes_equal(filter->tags[i].text, tag))
            return true;
    return false;
}
