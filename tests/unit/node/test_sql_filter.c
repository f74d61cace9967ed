#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/buffer.h"
#include "common/memory.h"
#include "node/broker/filter/sql.h"

static const char message[] = "n\0015\002m\00110\002real\0012.5\002big\0019007199254740993\002"
                              "low\001-3\002s\001hello\002quote\001it's\002city\001北京\002"
                              "yes\001TRUE\002no\001off\002$_1\001x";

static bool matches(const char *text)
{
    struct error err;
    struct sql_filter *filter = sql_filter_compile(bytes_of(text), &err);
    if (!filter)
        fail_msg("%s: %s", text, err.text);
    bool result = sql_filter_matches(filter, bytes_of(message));
    sql_filter_free(filter);
    return result;
}

/* 'T', 'F', or '?' for unknown, which matches neither as it is nor negated. */
static void expect_truth(char wanted, const char *const *texts)
{
    for (; *texts; texts++) {
        char *negated = text_format("NOT (%s\n)", *texts);
        if (matches(*texts) != (wanted == 'T') || matches(negated) != (wanted == 'F'))
            fail_msg("%s is not %c", *texts, wanted);
        free(negated);
    }
}
#define EXPECT(truth, ...) expect_truth(truth, (const char *const[]){__VA_ARGS__, NULL})

static void expect_refusal(const char *text, const char *words)
{
    struct error err;
    if (sql_filter_compile(bytes_of(text), &err))
        fail_msg("accepted: %.60s", text);
    if (!strstr(err.text, words))
        fail_msg("%.60s: %s", text, err.text);
}

static void numbers_compare_by_value(void **state)
{
    (void)state;
    EXPECT('T', "n = 5", "5 = n", "n = 5.0", "n = 5L", "n >= 5", "n <= .5e1", "n < m", "n <> 6",
           "real > 2", "real = 25E-1", "low = -3", "low < 0.0", "n = - -5", "n = +5", "big > 5",
           "big > 9007199254740992", "n BETWEEN 5 AND 5", "low BETWEEN -4 AND n",
           "n NOT BETWEEN 6 AND 9", "n NOT BETWEEN 9 AND 1");
    EXPECT('F', "n > 5", "n < 5", "m <= n", "real = 2", "big = 9007199254740992", "n = '05'",
           "n BETWEEN 1 AND 4.9", "n BETWEEN missing AND 4", "n = TRUE", "1 = TRUE");
    EXPECT('?', "s > 1", "s = 1", "s < n", "-n = -5", "n BETWEEN missing AND 6");
}

static void texts_compare_exactly(void **state)
{
    (void)state;
    EXPECT('T', "s = 'hello'", "s <> 'Hello'", "quote = 'it''s'", "city IN ('上海', '北京')",
           "s NOT IN ('hell', '')", "s CONTAINS 'ell'", "s STARTSWITH 'hello'", "s ENDSWITH 'lo'",
           "s NOT CONTAINS 'hello!'", "s NOT STARTSWITH 'e'", "s NOT ENDSWITH 'l'", "$_1 = 'x'",
           "yes = TRUE", "TRUE = yes", "no = FALSE");
    EXPECT('F', "s = ''", "s IN ('a')", "s NOT IN ('hello')", "s CONTAINS 'L'", "s CONTAINS ''",
           "s NOT CONTAINS ''", "s NOT CONTAINS 'e'", "s ENDSWITH 'ohello'", "5 CONTAINS '5'",
           "yes");
}

static void missing_properties_follow_apaches_null_logic(void **state)
{
    (void)state;
    EXPECT('T', "x IS NULL", "S IS NULL", "n IS NOT NULL", "x = y", "1 <> x", "x = 1 OR TRUE",
           "s > 1 OR n = 5", "(x > 1) IS NULL");
    EXPECT('F', "n IS NULL", "x IS NOT NULL", "1 = x", "x = 1 AND FALSE", "x CONTAINS 'a'",
           "x NOT CONTAINS 'a'", "x NOT STARTSWITH 'a'");
    EXPECT('?', "x", "NULL", "x = 1", "x <> 'a'", "x > 1", "1 > x", "x IN ('a')", "x NOT IN ('a')",
           "x NOT BETWEEN 1 AND 2", "x = 1 AND TRUE", "FALSE OR x = 1");
}

static void operators_bind_as_in_sql(void **state)
{
    (void)state;
    EXPECT('T', "TRUE OR TRUE AND FALSE", "NOT n = 6", "NOT n IS NULL", "NOT FALSE AND TRUE",
           "n between 1 and 9 And m = 10", "n > 1 = TRUE", "TRUE = NOT FALSE",
           "/* n = 6 */ n /**/=\t5 -- or\r\nAND TRUE -- end", "n=5AND(m=10)");
    EXPECT('F', "(TRUE OR TRUE) AND FALSE", "NOT TRUE AND FALSE", "NOT x IS NULL");
}

static void a_refusal_names_its_place(void **state)
{
    (void)state;
    expect_refusal("", "1 to 32768 bytes");
    expect_refusal(" ", "column 2: expected a property or a value, found the end");
    expect_refusal("a = 1 b = 2", "line 1, column 7: expected an operator or the end, found b");
    expect_refusal("a = '北京' AND\n  b = '上海' ?", "line 2, column 12: unexpected '?'");
    expect_refusal("a = 'it''s", "column 5: this string has no closing quote");
    expect_refusal("a /*/", "column 3: this comment has no end");
    expect_refusal("(a = 1", "column 7: expected ), found the end");
    expect_refusal("a != 1", "write <>");
    expect_refusal("a = \"b\"", "single quotes");
    expect_refusal("a LIKE 'b%'", "write CONTAINS");
    expect_refusal("a = NULL", "write IS NULL");
    expect_refusal("a IS 1", "expected NULL");
    expect_refusal("a > 'b'", "column 5: only numbers");
    expect_refusal("1 < a < 3", "only numbers");
    expect_refusal("a BETWEEN 2 AND 1", "column 11: BETWEEN takes its lower bound first");
    expect_refusal("a IN (1)", "column 7: expected a string");
    expect_refusal("'a' IN ('a')", "IN takes a property");
    expect_refusal("a NOT > 1", "expected BETWEEN");
    expect_refusal("a = 1 AND 2", "column 11: expected a condition");
    expect_refusal("TRUE = 1", "cannot be compared");
    expect_refusal("a = 9223372036854775808", "too large");
    expect_refusal("a = 1e999", "too large");
}

/* before and after are repeated round the middle. A '#' in them becomes the round's number. */
static char *repeat(const char *before, const char *middle, const char *after, int count)
{
    struct buffer text = {0};
    for (int i = 0; i <= 2 * count; i++) {
        const char *part = i == count ? middle : i < count ? before : after;
        for (; *part; part++)
            if (*part == '#')
                buffer_add_decimal(&text, i);
            else
                buffer_add_byte(&text, (uint8_t)*part);
    }
    buffer_add_byte(&text, 0);
    return (char *)text.data;
}

static void expect_limit(const char *before, const char *middle, const char *after, int most,
                         const char *words)
{
    char *at_limit = repeat(before, middle, after, most);
    char *past_limit = repeat(before, middle, after, most + 1);
    assert_true(matches(at_limit));
    expect_refusal(past_limit, words);
    free(at_limit);
    free(past_limit);
}

static void limits_hold_exactly(void **state)
{
    (void)state;
    expect_limit("(", "n = 5", ")", SQL_MAX_DEPTH, "deeper than 64");
    expect_limit("NOT ", "TRUE", "", SQL_MAX_DEPTH, "deeper than 64");
    expect_limit("+", "n = 5", "", SQL_MAX_DEPTH, "deeper than 64");
    expect_limit("", "TRUE", " = TRUE", SQL_MAX_DEPTH, "deeper than 64");
    expect_limit("FALSE OR ", "TRUE", "", SQL_MAX_OPERATORS, "more than 512 operators");
    expect_limit("p# OR ", "n = 5", "", SQL_MAX_NAMES - 1, "more than 128 properties");
    expect_limit(" ", "TRUE", "", SQL_MAX_BYTES - 4, "32768 bytes");

    char *flood = repeat("(", "", "", SQL_MAX_BYTES);
    expect_refusal(flood, "deeper than 64");
    free(flood);
}

static void any_run_of_words_is_refused_with_a_place_or_obeys_de_morgan(void **state)
{
    (void)state;
    static const char *const words[] = {
        "n",        "x",  "s", "5",   "2.5", "'a'", "TRUE", "NULL", "(",       ")",
        "=",        "<>", "<", "AND", "OR",  "NOT", "IS",   "-",    "BETWEEN", "IN",
        "CONTAINS", ",",  "'", "/*",  "n=5", "x>1", "m<5",  "\xFF", "('a')"};
    unsigned seed = 1;
    int accepted = 0;
    for (int round = 0; round < 100000; round++) {
        struct buffer text = {0};
        for (int count = 1 + rand_r(&seed) % 7; count > 0; count--)
            buffer_printf(&text, "%s ", words[(size_t)rand_r(&seed) % COUNT_OF(words)]);
        struct error err;
        struct sql_filter *filter = sql_filter_compile(buffer_bytes(&text), &err);
        if (filter) {
            char *twin = text_format("NOT (NOT (%.*s) OR FALSE)", BYTES_ARG(buffer_bytes(&text)));
            assert_int_equal(sql_filter_matches(filter, bytes_of(message)), matches(twin));
            free(twin);
            accepted++;
        } else {
            assert_non_null(strstr(err.text, "line 1, column "));
        }
        sql_filter_free(filter);
        buffer_free(&text);
    }
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_compare_by_value),
        cmocka_unit_test(texts_compare_exactly),
        cmocka_unit_test(missing_properties_follow_apaches_null_logic),
        cmocka_unit_test(operators_bind_as_in_sql),
        cmocka_unit_test(a_refusal_names_its_place),
        cmocka_unit_test(limits_hold_exactly),
        cmocka_unit_test(any_run_of_words_is_refused_with_a_place_or_obeys_de_morgan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
