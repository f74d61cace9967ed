#include "cli/shared/text_table.h"

#include <stdarg.h>
#include <stdlib.h>

#include "cli/shared/text.h"
#include "common/unicode.h"

#define GAP 2

__attribute__((format(printf, 2, 0))) static void add_printable(struct text_table *table,
                                                                const char *format, va_list values)
{
    char *text;
    if (vasprintf(&text, format, values) < 0)
        abort();
    for (struct bytes rest = bytes_of(text); rest.size;) {
        uint32_t code_point;
        bool safe = utf8_next(&rest, &code_point) && is_safe_to_show(code_point);
        utf8_add(&table->text, safe || code_point == '\t' ? code_point : '?');
    }
    free(text);
}

void text_table_add(struct text_table *table, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    add_printable(table, format, values);
    va_end(values);
}

void text_table_add_cell(struct text_table *table, struct bytes text, size_t max_characters)
{
    buffer_add_byte(&table->text, '\t');
    add_escaped(&table->text, text.size ? text : BYTES("-"), max_characters);
}

void text_table_end_row(struct text_table *table)
{
    buffer_add_byte(&table->text, '\n');
}

void text_table_row(struct text_table *table, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    add_printable(table, format, values);
    va_end(values);
    text_table_end_row(table);
}

/* A row's last cell needs no padding, so it does not widen its column. */
static void measure(struct bytes rows, int widths[TEXT_TABLE_MAX_COLUMNS])
{
    struct bytes row, cell;
    while (bytes_split(&rows, '\n', &row))
        for (int i = 0; i < TEXT_TABLE_MAX_COLUMNS && bytes_split(&row, '\t', &cell) && row.size;
             i++)
            widths[i] = MAX_OF(widths[i], display_width(cell));
}

void text_table_print(struct text_table *table, FILE *out)
{
    int widths[TEXT_TABLE_MAX_COLUMNS] = {0};
    struct bytes rows = buffer_bytes(&table->text), row, cell;
    measure(rows, widths);
    while (bytes_split(&rows, '\n', &row)) {
        for (int i = 0; bytes_split(&row, '\t', &cell); i++) {
            int padding = i < TEXT_TABLE_MAX_COLUMNS ? widths[i] - display_width(cell) : 0;
            fprintf(out, "%.*s%*s", BYTES_ARG(cell), row.size ? padding + GAP : 0, "");
        }
        fputc('\n', out);
    }
    buffer_free(&table->text);
    *table = (struct text_table){0};
}

void print_problem(const char *format, ...)
{
    struct text_table line = {0};
    va_list values;
    va_start(values, format);
    add_printable(&line, format, values);
    va_end(values);
    text_table_print(&line, stderr);
}
