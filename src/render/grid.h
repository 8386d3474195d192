// A table of text that lays itself out to fit a terminal.
#pragma once

#include "memlens/cleanup.h"
#include "render/style.h"

#define COLUMNS_MAX 32

struct grid_column {
    char *heading, *brief;
    bool label, sorted;
    unsigned width; // Of its widest cell.
};

// HTML draws each kind in its own way. Other formats show only the cells, so these must say it too.
enum row_kind {
    ROW_PLAIN,
    ROW_HOT,
    ROW_GAP,      // A hole or padding.
    ROW_BOUNDARY, // Between two cache lines.
    ROW_WORSE,    // In a comparison.
    ROW_BETTER,
};

struct grid_row {
    enum row_kind kind;
    bool is_remark; // Only its first cell has text.
};

struct grid {
    const struct style *style;
    bool clips; // Shorten long labels instead of wrapping the row.
    unsigned count;
    struct grid_column columns[COLUMNS_MAX];
    GPtrArray *cells; // Printable.
    GArray *values;   // Of double: for each cell what to sort it by, or NAN.
    GArray *rows;     // Of struct grid_row, up to the last that is marked. See grid_row_at().
};

struct grid *grid_create(const struct style *style);
void grid_destroy(struct grid *grid);
DEFINE_CLEANUP(grid)

// Labels come before figures. A newline in a heading marks where it may break, and `brief` takes
// its place when room is short.
void grid_add_labels(struct grid *grid, const char *heading);
void grid_add_figures(struct grid *grid, const char *heading, const char *brief, bool sorted);
// Adds the first `labels` headings as columns of labels, and the rest as columns of figures.
void grid_add_columns(struct grid *grid, const char *const *headings, size_t labels, size_t count);

// Cells fill the rows from left to right. The grid escapes the text, and frees it.
void grid_take_cell(struct grid *grid, char *text);
void grid_take_figure(struct grid *grid, char *text, double value);
void grid_end_row(struct grid *grid);                 // Leaves its other cells empty.
void grid_take_remark(struct grid *grid, char *text); // A row with nothing else.
// Marks the row that the next cell goes into, so call it before the row's last cell or its remark.
void grid_mark_row(struct grid *grid, enum row_kind kind);
struct grid_row grid_row_at(const struct grid *grid, unsigned index);

// Keeps only the columns of figures that `names` has, in that order. A name is a heading or a word
// of one, with _ for a space.
bool grid_choose_columns(struct grid *grid, char *const *names, GError **error);

// Whether it fits its style's width, if each column of labels may be cut to `label_width`.
bool grid_fits(const struct grid *grid, unsigned label_width);

char *grid_heading(const struct grid *grid, unsigned index); // On one line. The caller frees it.

void grid_remove_column(struct grid *grid, unsigned index);

// For a full grid whose labels are names of functions or types. See names_fold().
void grid_fold_names(struct grid *grid);

// Draws at most so many rows.
void grid_draw_first(const struct grid *grid, unsigned rows, GString *out);

static inline void grid_draw(const struct grid *grid, GString *out)
{
    grid_draw_first(grid, G_MAXUINT, out);
}

static inline unsigned grid_count_rows(const struct grid *grid)
{
    return grid->cells->len / grid->count;
}
