// A table of text that lays itself out to fit a terminal.
#pragma once

#include "memlens/cleanup.h"
#include "render/style.h"

struct grid;

struct grid *grid_create(const struct style *style);
void grid_destroy(struct grid *grid);
DEFINE_CLEANUP(grid)

// Labels come before figures. A newline in a heading marks where it may break, and `brief` takes
// its place when room is short.
void grid_add_labels(struct grid *grid, const char *heading);
void grid_add_figures(struct grid *grid, const char *heading, const char *brief, bool sorted);

// Cells fill the rows from left to right. The text may be unsafe, and the grid frees it.
void grid_take_cell(struct grid *grid, char *text);

void grid_draw(const struct grid *grid, GString *out);
