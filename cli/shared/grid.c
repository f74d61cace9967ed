#include "cli/shared/grid.h"

#include <stdarg.h>
#include <stdlib.h>

#include "cli/shared/text.h"
#include "common/unicode.h"

#define GAP 2

__attribute__((format(printf, 2, 0))) static void add_printable(struct grid *grid,
                                                                const char *format, va_list values)
{
    char *text;
    if (vasprintf(&text, format, values) < 0)
        abort();
    for (struct bytes rest = bytes_of(text); rest.size;) {
        uint32_t code_point;
        bool safe = utf8_next(&rest, &code_point) && is_safe_to_show(code_point);
        utf8_add(&grid->text, safe || code_point == '\t' ? code_point : '?');
    }
    free(text);
}

void grid_add(struct grid *grid, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    add_printable(grid, format, values);
    va_end(values);
}

void grid_add_cell(struct grid *grid, struct bytes text, size_t max_characters)
{
    buffer_add_byte(&grid->text, '\t');
    add_escaped(&grid->text, text.size ? text : BYTES("-"), max_characters);
}

void grid_end_row(struct grid *grid)
{
    buffer_add_byte(&grid->text, '\n');
}

void grid_row(struct grid *grid, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    add_printable(grid, format, values);
    va_end(values);
    grid_end_row(grid);
}

/* A row's last cell needs no padding, so it does not widen its column. */
static void measure(struct bytes rows, int widths[GRID_MAX_COLUMNS])
{
    struct bytes row, cell;
    while (bytes_split(&rows, '\n', &row))
        for (int i = 0; i < GRID_MAX_COLUMNS && bytes_split(&row, '\t', &cell) && row.size; i++)
            widths[i] = MAX_OF(widths[i], display_width(cell));
}

void grid_print(struct grid *grid, FILE *out)
{
    int widths[GRID_MAX_COLUMNS] = {0};
    struct bytes rows = buffer_bytes(&grid->text), row, cell;
    measure(rows, widths);
    while (bytes_split(&rows, '\n', &row)) {
        for (int i = 0; bytes_split(&row, '\t', &cell); i++) {
            int padding = i < GRID_MAX_COLUMNS ? widths[i] - display_width(cell) : 0;
            fprintf(out, "%.*s%*s", BYTES_ARG(cell), row.size ? padding + GAP : 0, "");
        }
        fputc('\n', out);
    }
    buffer_free(&grid->text);
    *grid = (struct grid){0};
}

void print_problem(const char *format, ...)
{
    struct grid line = {0};
    va_list values;
    va_start(values, format);
    add_printable(&line, format, values);
    va_end(values);
    grid_print(&line, stderr);
}
