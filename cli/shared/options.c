#include "cli/shared/options.h"

#include <getopt.h>
#include <inttypes.h>

#include "cli/shared/text_table.h"

#define MAX_ROWS 40
/* getopt's value for a row is its letter, or else this plus its index. */
#define FIRST_LONG_VALUE 256

struct getopt_tables {
    struct option longs[MAX_ROWS + 2];
    char shorts[2 * MAX_ROWS + 3];
};

static void fill_tables(const struct option_row *rows, struct getopt_tables *tables)
{
    char *shorts = stpcpy(tables->shorts, ":h");
    int count = 0;
    for (const struct option_row *row = rows; row && row->name; row++, count++) {
        INVARIANT(count < MAX_ROWS);
        bool takes_value = row->type != OPTION_FLAG;
        tables->longs[count] = (struct option){
            .name = row->name,
            .has_arg = takes_value ? required_argument : no_argument,
            .val = row->letter ? row->letter : FIRST_LONG_VALUE + count,
        };
        if (row->letter)
            *shorts++ = row->letter;
        if (row->letter && takes_value)
            *shorts++ = ':';
    }
    tables->longs[count] = (struct option){.name = "help", .val = 'h'};
}

static const struct option_row *row_for(const struct option_row *rows, int value)
{
    if (value >= FIRST_LONG_VALUE)
        return &rows[value - FIRST_LONG_VALUE];
    for (; value && rows && rows->name; rows++)
        if (rows->letter == value)
            return rows;
    return NULL;
}

static bool set_value(const struct option_row *row, void *values, const char *text,
                      struct error *err)
{
    void *member = (char *)values + row->offset;
    struct option_list *list = member;
    int64_t number;
    switch (row->type) {
    case OPTION_FLAG:
        *(bool *)member = true;
        break;
    case OPTION_TEXT:
        *(const char **)member = text;
        break;
    case OPTION_LIST:
        if (list->count == OPTION_LIST_MAX)
            return error_set(err, "--%s can be given %d times at most", row->name, OPTION_LIST_MAX);
        list->items[list->count++] = text;
        break;
    case OPTION_INT:
        if (!bytes_to_int(bytes_of(text), &number) || number < row->min || number > row->max)
            return error_set(err, "--%s takes a number from %" PRId64 " to %" PRId64 ", not '%s'",
                             row->name, row->min, row->max, text);
        *(int64_t *)member = number;
        break;
    }
    return true;
}

static void explain_refusal(const struct option_row *rows, const char *word, struct error *err)
{
    const struct option_row *row = row_for(rows, optopt);
    if (row)
        error_set(err, "--%s %s", row->name,
                  row->type == OPTION_FLAG ? "takes no value" : "needs a value");
    else if (optopt)
        error_set(err, "unknown option '-%c'", optopt);
    else
        error_set(err, "unknown option '%.*s'", (int)strcspn(word, "="), word);
}

enum parse_result options_parse(const struct option_row *rows, void *values, int argc, char **argv,
                                struct arguments *arguments, struct error *err)
{
    for (const struct option_row *row = rows; row && row->name; row++)
        if (row->fallback && !set_value(row, values, row->fallback, err))
            return PARSE_FAILED;

    struct getopt_tables tables = {0};
    fill_tables(rows, &tables);
    const char *given[MAX_ROWS] = {0};
    optind = 0; /* Makes getopt start afresh. */
    for (int value; (value = getopt_long(argc, argv, tables.shorts, tables.longs, NULL)) != -1;) {
        if (value == 'h')
            return PARSE_HELP;
        if (value == '?' || value == ':') {
            explain_refusal(rows, argv[optind - 1], err);
            return PARSE_FAILED;
        }
        const struct option_row *row = row_for(rows, value);
        const char *earlier = given[row - rows];
        if (row->type == OPTION_TEXT && earlier && strcmp(earlier, optarg) != 0) {
            error_set(err, "--%s is given twice, and takes one value", row->name);
            return PARSE_FAILED;
        }
        given[row - rows] = optarg;
        if (!set_value(row, values, optarg, err))
            return PARSE_FAILED;
    }
    *arguments = (struct arguments){argv + optind, (size_t)(argc - optind)};
    return PARSE_OK;
}

void options_print(const struct option_row *rows, FILE *out)
{
    struct text_table table = {0};
    for (const struct option_row *row = rows; row && row->name; row++) {
        char letter[] = {'-', row->letter, ',', 0};
        text_table_add(&table, "\t%s --%s %s\t%s", row->letter ? letter : "   ", row->name,
                       row->value_name ? row->value_name : "", row->help);
        if (row->fallback)
            text_table_add(&table, " (default: %s)", row->fallback);
        text_table_end_row(&table);
    }
    text_table_row(&table, "\t-h, --help\tShow this text");
    text_table_print(&table, out);
}

bool arguments_are_settings(struct arguments arguments, struct error *err)
{
    for (size_t i = 0; i < arguments.count; i++) {
        const char *word = arguments.items[i], *equals = strchr(word, '=');
        if (!equals || equals == word)
            return error_set(err, "expected a setting as KEY=VALUE, not '%s'", word);
    }
    return true;
}
