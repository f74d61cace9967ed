#include "cli/shared/grid.h"

#include <stdarg.h>
#include <stdlib.h>

#define GAP 2

__attribute__((format(printf, 2, 0))) static void add_printable(struct grid *grid,
                                                                const char *format, va_list values)
{
    char *text;
    if (vasprintf(&text, format, values) < 0)
        abort();
    for (const char *at = text; *at; at++) {
        uint8_t byte = (uint8_t)*at;
        bool control = (byte < ' ' && byte != '\t') || byte == 0x7F;
        buffer_add_byte(&grid->text, control ? '?' : byte);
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

static int characters_in(struct bytes utf8)
{
    int count = 0;
    for (size_t i = 0; i < utf8.size; i++)
        count += (utf8.data[i] & 0xC0) != 0x80;
    return count;
}

/* A row's last cell needs no padding, so it does not widen its column. */
static void measure(struct bytes rows, int widths[GRID_MAX_COLUMNS])
{
    struct bytes row, cell;
    while (bytes_split(&rows, '\n', &row))
        for (int i = 0; i < GRID_MAX_COLUMNS && bytes_split(&row, '\t', &cell) && row.size; i++)
            widths[i] = MAX_OF(widths[i], characters_in(cell));
}

void grid_print(struct grid *grid, FILE *out)
{
    int widths[GRID_MAX_COLUMNS] = {0};
    struct bytes rows = buffer_bytes(&grid->text), row, cell;
    measure(rows, widths);
    while (bytes_split(&rows, '\n', &row)) {
        for (int i = 0; bytes_split(&row, '\t', &cell); i++) {
            int padding = i < GRID_MAX_COLUMNS ? widths[i] - characters_in(cell) : 0;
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
