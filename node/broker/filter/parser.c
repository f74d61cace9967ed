/* From the loosest binding to the tightest:
 *
 *   or         = and {OR and}
 *   and        = not {AND not}
 *   not        = NOT not | equality
 *   equality   = comparison {(= | <>) comparison | IS [NOT] NULL}
 *   comparison = unary {(< | <= | > | >=) unary | [NOT] BETWEEN unary AND unary
 *                       | [NOT] IN (string {, string})
 *                       | [NOT] (CONTAINS | STARTSWITH | ENDSWITH) string}
 *   unary      = (+ | - | NOT) unary | constant | name | (or)
 *
 * The first error sticks and ends the input, so each function returns a term whatever happens. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/memory.h"
#include "node/broker/filter/term.h"

#define QUOTED_MAX_BYTES 40

struct sql_parser {
    struct bytes source;
    struct token token;
    struct sql_filter *filter;
    size_t strings_size;
    int nesting;
    int operators;
    bool failed;
    struct error *err;
};

static struct term *parse_or(struct sql_parser *parser);

__attribute__((format(printf, 3, 4))) static void
fail_at(struct sql_parser *parser, struct token token, const char *format, ...)
{
    if (parser->failed)
        return;
    char text[sizeof parser->err->text];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    error_set(parser->err, "%s", text);
    token_blame(parser->source, token, parser->err);
    parser->failed = true;
    parser->token.kind = TOKEN_END;
}

static void fail_expecting(struct sql_parser *parser, const char *wanted)
{
    struct token found = parser->token;
    struct bytes shown = {found.text.data, MIN_OF(found.text.size, QUOTED_MAX_BYTES)};
    if (found.kind == TOKEN_END)
        shown = BYTES("the end");
    if (found.kind == TOKEN_STRING)
        shown = BYTES("a string");
    bool like = bytes_equal_ignoring_case(shown, BYTES("LIKE"));
    fail_at(parser, found, "expected %s, found %.*s%s", wanted, BYTES_ARG(shown),
            like ? "; write CONTAINS, STARTSWITH or ENDSWITH" : "");
}

static void advance(struct sql_parser *parser)
{
    if (!parser->failed)
        parser->failed = !token_advance(parser->source, &parser->token, parser->err);
}

static bool take(struct sql_parser *parser, const char *word)
{
    bool found = token_is(parser->token, word);
    if (found)
        advance(parser);
    return found;
}

static void expect(struct sql_parser *parser, const char *word)
{
    if (!take(parser, word))
        fail_expecting(parser, word);
}

static struct term *new_term(struct sql_parser *parser, enum term_kind kind, struct token start)
{
    struct term *term = NEW(struct term);
    *term = (struct term){.kind = kind, .start = start, .made_before = parser->filter->made_last};
    parser->filter->made_last = term;
    return term;
}

static void check_depth(struct sql_parser *parser, int depth)
{
    if (depth > SQL_MAX_DEPTH)
        fail_at(parser, parser->token, "the filter nests deeper than %d levels", SQL_MAX_DEPTH);
}

static void count_operator(struct sql_parser *parser)
{
    if (++parser->operators > SQL_MAX_OPERATORS)
        fail_at(parser, parser->token, "the filter has more than %d operators; IN counts as one",
                SQL_MAX_OPERATORS);
}

static void add_operand(struct sql_parser *parser, struct term *term, struct term *operand)
{
    struct term **end = &term->operands;
    while (*end)
        end = &(*end)->next;
    *end = operand;
    term->depth = MAX_OF(term->depth, operand->depth + 1);
    check_depth(parser, term->depth);
}

static struct term *apply(struct sql_parser *parser, enum term_kind kind, struct term *first)
{
    struct term *term = new_term(parser, kind, first->start);
    count_operator(parser);
    add_operand(parser, term, first);
    return term;
}

static bool is_constant(const struct term *term, enum value_type type)
{
    return term->kind == TERM_CONSTANT && term->constant.type == type;
}

static bool gives_truth(const struct term *term)
{
    return term->kind >= TERM_NOT || is_constant(term, VALUE_BOOL) || is_constant(term, VALUE_NULL);
}

static struct term *need_truth(struct sql_parser *parser, struct term *term)
{
    if (!gives_truth(term) && term->kind != TERM_PROPERTY)
        fail_at(parser, term->start, "expected a condition, found a value");
    return term;
}

static struct term *need_number(struct sql_parser *parser, struct term *term)
{
    if (gives_truth(term) || is_constant(term, VALUE_TEXT))
        fail_at(parser, term->start, "only numbers and properties can be compared by size");
    return term;
}

static struct bytes parse_string(struct sql_parser *parser)
{
    if (parser->token.kind != TOKEN_STRING) {
        fail_expecting(parser, "a string in single quotes");
        return BYTES("");
    }
    struct bytes quoted = parser->token.text;
    uint8_t *text = parser->filter->strings + parser->strings_size;
    size_t size = 0;
    for (size_t i = 1; i + 1 < quoted.size; i += quoted.data[i] == '\'' ? 2 : 1)
        text[size++] = quoted.data[i];
    parser->strings_size += size;
    advance(parser);
    return (struct bytes){text, size};
}

static struct term *parse_text(struct sql_parser *parser)
{
    struct term *term = new_term(parser, TERM_CONSTANT, parser->token);
    term->constant = (struct sql_value){.type = VALUE_TEXT, .text = parse_string(parser)};
    return term;
}

static struct term *parse_number(struct sql_parser *parser)
{
    struct term *term = new_term(parser, TERM_CONSTANT, parser->token);
    struct bytes text = parser->token.text;
    text.size = number_size(text);
    struct sql_value number = sql_to_number((struct sql_value){.type = VALUE_TEXT, .text = text});
    bool whole = true;
    for (size_t i = 0; i < text.size; i++)
        whole &= text.data[i] >= '0' && text.data[i] <= '9';
    if (whole ? number.type != VALUE_INTEGER : number.type != VALUE_REAL || isinf(number.real))
        fail_at(parser, parser->token, "this number is too large");
    term->constant = number;
    advance(parser);
    return term;
}

static struct term *parse_property(struct sql_parser *parser)
{
    struct table *properties = &parser->filter->properties;
    struct term *term = new_term(parser, TERM_PROPERTY, parser->token);
    const struct term *earlier = table_get(properties, parser->token.text);
    term->slot = earlier ? earlier->slot : properties->count;
    if (!earlier)
        table_put(properties, parser->token.text, term);
    if (properties->count > SQL_MAX_NAMES)
        fail_at(parser, parser->token, "the filter names more than %d properties", SQL_MAX_NAMES);
    advance(parser);
    return term;
}

static struct term *parse_leaf(struct sql_parser *parser)
{
    if (parser->token.kind == TOKEN_NAME)
        return parse_property(parser);
    if (parser->token.kind == TOKEN_NUMBER)
        return parse_number(parser);
    if (parser->token.kind == TOKEN_STRING)
        return parse_text(parser);
    struct term *term = new_term(parser, TERM_CONSTANT, parser->token);
    if (take(parser, "TRUE"))
        term->constant = sql_bool(true);
    else if (take(parser, "FALSE"))
        term->constant = sql_bool(false);
    else if (!take(parser, "NULL"))
        fail_expecting(parser, "a property or a value");
    return term;
}

/* Every recursion passes through here. */
static struct term *descend(struct sql_parser *parser,
                            struct term *(*parse)(struct sql_parser *parser))
{
    check_depth(parser, ++parser->nesting);
    struct term *term = parse(parser);
    parser->nesting--;
    return term;
}

static struct term *parse_unary(struct sql_parser *parser)
{
    if (take(parser, "+"))
        return descend(parser, parse_unary);
    if (take(parser, "-"))
        return apply(parser, TERM_NEGATE, descend(parser, parse_unary));
    if (take(parser, "NOT"))
        return apply(parser, TERM_NOT, need_truth(parser, descend(parser, parse_unary)));
    if (!take(parser, "("))
        return parse_leaf(parser);
    struct term *term = descend(parser, parse_or);
    expect(parser, ")");
    return term;
}

static void parse_bounds(struct sql_parser *parser, struct term *term)
{
    need_number(parser, term->operands);
    struct term *low = need_number(parser, parse_unary(parser));
    expect(parser, "AND");
    struct term *high = need_number(parser, parse_unary(parser));
    if (!term->negated && sql_is_number(low->constant) && sql_is_number(high->constant) &&
        sql_compare_numbers(low->constant, high->constant) > 0)
        fail_at(parser, low->start, "BETWEEN takes its lower bound first");
    add_operand(parser, term, low);
    add_operand(parser, term, high);
}

static void parse_choices(struct sql_parser *parser, struct term *term)
{
    if (term->operands->kind != TERM_PROPERTY)
        fail_at(parser, term->start, "IN takes a property on its left");
    expect(parser, "(");
    do
        table_put(&term->choices, parse_string(parser), term);
    while (take(parser, ","));
    expect(parser, ")");
}

static void parse_pattern(struct sql_parser *parser, struct term *term)
{
    add_operand(parser, term, parse_text(parser));
}

static void parse_limit(struct sql_parser *parser, struct term *term)
{
    need_number(parser, term->operands);
    add_operand(parser, term, need_number(parser, parse_unary(parser)));
}

static const struct sql_comparison {
    const char *word;
    enum term_kind kind;
    bool takes_not;
    void (*parse_rest)(struct sql_parser *parser, struct term *term);
} comparisons[] = {
    {"<", TERM_LESS, false, parse_limit},
    {"<=", TERM_LESS_OR_EQUAL, false, parse_limit},
    {">", TERM_GREATER, false, parse_limit},
    {">=", TERM_GREATER_OR_EQUAL, false, parse_limit},
    {"BETWEEN", TERM_BETWEEN, true, parse_bounds},
    {"IN", TERM_IN, true, parse_choices},
    {"CONTAINS", TERM_CONTAINS, true, parse_pattern},
    {"STARTSWITH", TERM_STARTS_WITH, true, parse_pattern},
    {"ENDSWITH", TERM_ENDS_WITH, true, parse_pattern},
};

static const struct sql_comparison *take_comparison(struct sql_parser *parser, bool negated)
{
    for (size_t i = 0; i < COUNT_OF(comparisons); i++)
        if ((comparisons[i].takes_not || !negated) && take(parser, comparisons[i].word))
            return &comparisons[i];
    if (negated)
        fail_expecting(parser, "BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH");
    return NULL;
}

static struct term *parse_comparison(struct sql_parser *parser)
{
    struct term *term = parse_unary(parser);
    for (;;) {
        bool negated = take(parser, "NOT");
        const struct sql_comparison *comparison = take_comparison(parser, negated);
        if (!comparison)
            return term;
        term = apply(parser, comparison->kind, term);
        term->negated = negated;
        comparison->parse_rest(parser, term);
    }
}

static struct term *parse_equal_to(struct sql_parser *parser, struct term *left)
{
    struct term *right = parse_comparison(parser);
    if (is_constant(left, VALUE_NULL) || is_constant(right, VALUE_NULL))
        fail_at(parser, left->start, "nothing equals NULL; write IS NULL or IS NOT NULL");
    if (is_constant(left, VALUE_BOOL) && right->kind == TERM_CONSTANT && !gives_truth(right))
        fail_at(parser, right->start, "a truth cannot be compared with this value");
    return right;
}

static struct term *parse_equality(struct sql_parser *parser)
{
    struct term *term = parse_comparison(parser);
    for (;;) {
        struct term *right;
        bool negated = take(parser, "<>");
        if (negated || take(parser, "=")) {
            right = parse_equal_to(parser, term);
        } else if (take(parser, "IS")) {
            negated = take(parser, "NOT");
            right = new_term(parser, TERM_CONSTANT, parser->token);
            expect(parser, "NULL");
        } else {
            return term;
        }
        term = apply(parser, TERM_EQUAL, term);
        term->negated = negated;
        add_operand(parser, term, right);
    }
}

static struct term *parse_not(struct sql_parser *parser)
{
    if (!take(parser, "NOT"))
        return parse_equality(parser);
    return apply(parser, TERM_NOT, need_truth(parser, descend(parser, parse_not)));
}

static struct term *parse_chain(struct sql_parser *parser, const char *word, enum term_kind kind,
                                struct term *(*parse_operand)(struct sql_parser *parser))
{
    struct term *first = parse_operand(parser);
    if (!token_is(parser->token, word))
        return first;
    struct term *term = new_term(parser, kind, first->start);
    add_operand(parser, term, need_truth(parser, first));
    while (take(parser, word)) {
        count_operator(parser);
        add_operand(parser, term, need_truth(parser, parse_operand(parser)));
    }
    return term;
}

static struct term *parse_and(struct sql_parser *parser)
{
    return parse_chain(parser, "AND", TERM_AND, parse_not);
}

static struct term *parse_or(struct sql_parser *parser)
{
    return parse_chain(parser, "OR", TERM_OR, parse_and);
}

struct sql_filter *sql_filter_compile(struct bytes text, struct error *err)
{
    if (text.size == 0 || text.size > SQL_MAX_BYTES) {
        error_set(err, "a filter takes 1 to %d bytes, not %zu", SQL_MAX_BYTES, text.size);
        return NULL;
    }
    struct sql_filter *filter = NEW(struct sql_filter);
    filter->strings = allocate(text.size);
    struct sql_parser parser = {text, {TOKEN_END, {text.data, 0}}, filter, .err = err};
    advance(&parser);
    filter->root = parse_or(&parser);
    if (parser.token.kind != TOKEN_END)
        fail_expecting(&parser, "an operator or the end");
    need_truth(&parser, filter->root);
    if (!parser.failed)
        return filter;
    sql_filter_free(filter);
    return NULL;
}

void sql_filter_free(struct sql_filter *filter)
{
    if (!filter)
        return;
    for (struct term *term = filter->made_last, *earlier; term; term = earlier) {
        earlier = term->made_before;
        table_clear(&term->choices, NULL);
        free(term);
    }
    table_clear(&filter->properties, NULL);
    free(filter->strings);
    free(filter);
}
