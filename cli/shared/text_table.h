/* cli/shared/text_table.h: text for the terminal. Control characters in it are shown as '?', so a
 * name from the network cannot move the cursor. */
#pragma once

#include <stdio.h>

#include "common/buffer.h"

#define TEXT_TABLE_MAX_COLUMNS 16

/* Rows in aligned columns. A zeroed table is empty and ready. */
struct text_table {
    struct buffer text;
};

/* Adds a whole row. Tabs separate its cells. */
void text_table_row(struct text_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* For a row made in parts. */
void text_table_add(struct text_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* One more cell, with any bytes, as add_escaped shows them. "-" stands for none. */
void text_table_add_cell(struct text_table *table, struct bytes text, size_t max_characters);
void text_table_end_row(struct text_table *table);
/* Leaves the table empty. */
void text_table_print(struct text_table *table, FILE *out);

/* One line on stderr. */
void print_problem(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
