/* cli/shared/grid.h: text for the terminal. Control characters in it are shown as '?', so a name
 * from the network cannot move the cursor. */
#pragma once

#include <stdio.h>

#include "common/buffer.h"

#define GRID_MAX_COLUMNS 16

/* Rows in aligned columns. A zeroed grid is empty and ready. */
struct grid {
    struct buffer text;
};

/* Adds a whole row. Tabs separate its cells. */
void grid_row(struct grid *grid, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For a row made in parts. */
void grid_add(struct grid *grid, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* One more cell, with any bytes, as add_escaped shows them. "-" stands for none. */
void grid_add_cell(struct grid *grid, struct bytes text, size_t max_characters);
void grid_end_row(struct grid *grid);
/* Leaves the grid empty. */
void grid_print(struct grid *grid, FILE *out);

/* One line on stderr. */
void print_problem(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
