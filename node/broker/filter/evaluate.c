/* Evaluates a parsed SQL92 filter on a message's properties, to true, false or unknown. */
#include "node/broker/filter/term.h"
#include "store/properties.h"

static struct sql_value evaluate(const struct term *term, const struct bytes *slots);

/* Properties are texts, and no text is true by itself. */
static struct sql_value truth_of(const struct term *term, const struct bytes *slots)
{
    struct sql_value value = evaluate(term, slots);
    return value.type == VALUE_TEXT ? sql_bool(false) : value;
}

static struct sql_value negated_if(bool negated, struct sql_value truth)
{
    return truth.type == VALUE_BOOL ? sql_bool(truth.truth != negated) : truth;
}

/* One operand with the deciding truth settles it: false for AND, true for OR. */
static struct sql_value combine(const struct term *term, const struct bytes *slots, bool deciding)
{
    struct sql_value result = sql_bool(!deciding);
    for (const struct term *operand = term->operands; operand; operand = operand->next) {
        struct sql_value value = truth_of(operand, slots);
        if (value.type == VALUE_NULL)
            result = value;
        else if (value.truth == deciding)
            return value;
    }
    return result;
}

static struct sql_value compare(enum term_kind kind, struct sql_value a, struct sql_value b)
{
    a = sql_to_number(a);
    b = sql_to_number(b);
    if (a.type == VALUE_NULL || b.type == VALUE_NULL)
        return SQL_NULL;
    int order = sql_compare_numbers(a, b);
    if (order == 0)
        return sql_bool(kind != TERM_LESS && kind != TERM_GREATER);
    if (order < 0)
        return sql_bool(kind == TERM_LESS || kind == TERM_LESS_OR_EQUAL);
    return sql_bool(kind == TERM_GREATER || kind == TERM_GREATER_OR_EQUAL);
}

static bool equals_truth(struct sql_value value, bool truth)
{
    if (value.type == VALUE_TEXT)
        return bytes_equal_ignoring_case(value.text, BYTES("true")) == truth;
    return value.type == VALUE_BOOL && value.truth == truth;
}

/* As in Apache's broker, two nulls are equal and a null on the right alone is unequal, which is
 * also how IS NULL works. */
static struct sql_value equal(struct sql_value a, struct sql_value b)
{
    if (b.type == VALUE_NULL)
        return sql_bool(a.type == VALUE_NULL);
    if (a.type == VALUE_NULL)
        return SQL_NULL;
    if (a.type == VALUE_BOOL)
        return sql_bool(equals_truth(b, a.truth));
    if (b.type == VALUE_BOOL)
        return sql_bool(equals_truth(a, b.truth));
    if (a.type == VALUE_TEXT && b.type == VALUE_TEXT)
        return sql_bool(bytes_equal(a.text, b.text));
    return compare(TERM_EQUAL, a, b);
}

static struct sql_value between(struct sql_value value, struct sql_value low, struct sql_value high)
{
    struct sql_value above = compare(TERM_GREATER_OR_EQUAL, value, low);
    struct sql_value below = compare(TERM_LESS_OR_EQUAL, value, high);
    if (above.type == VALUE_NULL)
        return below.type == VALUE_BOOL && !below.truth ? below : above;
    return above.truth ? below : above;
}

/* As in Apache's broker, a missing value or an empty pattern gives false, with NOT or without. */
static struct sql_value search(const struct term *term, struct sql_value value, struct bytes wanted)
{
    if (value.type != VALUE_TEXT || wanted.size == 0)
        return sql_bool(false);
    struct bytes text = value.text;
    if (text.size < wanted.size)
        return sql_bool(term->negated);
    if (term->kind == TERM_CONTAINS)
        return sql_bool(!memmem(text.data, text.size, wanted.data, wanted.size) == term->negated);
    if (term->kind == TERM_ENDS_WITH)
        text = bytes_after(text, text.size - wanted.size);
    return sql_bool(bytes_start_with(text, wanted) != term->negated);
}

static struct sql_value negative_of(struct sql_value value)
{
    if (value.type == VALUE_INTEGER)
        value.integer = -value.integer; /* Only constants get here, and none is INT64_MIN. */
    else if (value.type == VALUE_REAL)
        value.real = -value.real;
    else
        value = SQL_NULL;
    return value;
}

static struct sql_value evaluate_pair(const struct term *term, const struct bytes *slots)
{
    const struct term *second = term->operands->next;
    struct sql_value a = evaluate(term->operands, slots), b = evaluate(second, slots);
    switch (term->kind) {
    case TERM_EQUAL:
        return negated_if(term->negated, equal(a, b));
    case TERM_BETWEEN:
        return negated_if(term->negated, between(a, b, evaluate(second->next, slots)));
    case TERM_CONTAINS:
    case TERM_STARTS_WITH:
    case TERM_ENDS_WITH:
        return search(term, a, b.text);
    default:
        return compare(term->kind, a, b);
    }
}

static struct sql_value evaluate(const struct term *term, const struct bytes *slots)
{
    struct bytes text;
    switch (term->kind) {
    case TERM_CONSTANT:
        return term->constant;
    case TERM_PROPERTY:
        text = slots[term->slot];
        return text.data ? (struct sql_value){.type = VALUE_TEXT, .text = text} : SQL_NULL;
    case TERM_NEGATE:
        return negative_of(evaluate(term->operands, slots));
    case TERM_NOT:
        return negated_if(true, truth_of(term->operands, slots));
    case TERM_AND:
    case TERM_OR:
        return combine(term, slots, term->kind == TERM_OR);
    case TERM_IN:
        text = slots[term->operands->slot];
        return text.data ? sql_bool(!table_get(&term->choices, text) == term->negated) : SQL_NULL;
    default:
        return evaluate_pair(term, slots);
    }
}

bool sql_filter_matches(const struct sql_filter *filter, struct bytes properties)
{
    struct bytes slots[SQL_MAX_NAMES], name, value;
    memset(slots, 0, filter->properties.count * sizeof *slots);
    while (properties_next(&properties, &name, &value)) {
        const struct term *property = table_get(&filter->properties, name);
        if (property)
            slots[property->slot] = value;
    }
    struct sql_value result = truth_of(filter->root, slots);
    return result.type == VALUE_BOOL && result.truth;
}
