#include "render/grid.h"

#include "base/names.h"
#include "base/text.h"
#include "memlens/error.h"

#include <math.h>
#include <string.h>

#define LABEL_WIDTH_MIN 8
// A longer label does not push all other rows aside. On a terminal it gets a line of its own. In a
// pipe each row stays one line, so there it is out of line, and the limit is generous.
#define PADDED_LABEL_MAX 64
#define PIPED_LABEL_MAX 256

// From the roomiest to the tightest.
static const struct spacing {
    bool two_lines, brief, ruled;
    unsigned gap;
} spacings[] = {
    {false, false, true, 3}, {true, false, true, 3}, {true, false, false, 2},
    {true, true, false, 2},  {true, true, false, 1},
};

struct layout {
    struct spacing spacing;
    unsigned widths[COLUMNS_MAX];
    unsigned total;
};

struct grid *grid_create(const struct style *style)
{
    struct grid *grid = g_new0(struct grid, 1);
    grid->style = style;
    grid->values = g_array_new(false, false, sizeof(double));
    grid->rows = g_array_new(false, true, sizeof(struct grid_row));
    grid->cells = g_ptr_array_new_with_free_func(g_free);
    return grid;
}

void grid_destroy(struct grid *grid)
{
    for (unsigned i = 0; i < grid->count; i++) {
        g_free(grid->columns[i].heading);
        g_free(grid->columns[i].brief);
    }
    g_ptr_array_unref(grid->cells);
    g_array_unref(grid->values);
    g_array_unref(grid->rows);
    g_free(grid);
}

void grid_add_figures(struct grid *grid, const char *heading, const char *brief, bool sorted)
{
    g_assert(grid->count + 1 < COLUMNS_MAX);
    grid->columns[grid->count++] =
        (struct grid_column){g_strdup(heading), g_strdup(brief), .sorted = sorted};
}

void grid_add_labels(struct grid *grid, const char *heading)
{
    grid_add_columns(grid, &heading, 1, 1);
}

void grid_add_columns(struct grid *grid, const char *const *headings, size_t labels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        grid_add_figures(grid, headings[i], headings[i], false);
        grid->columns[grid->count - 1].label = i < labels;
    }
}

void grid_take_cell(struct grid *grid, char *text)
{
    grid_take_figure(grid, text, NAN);
}

void grid_take_figure(struct grid *grid, char *text, double value)
{
    g_array_append_val(grid->values, value);
    struct grid_column *column = &grid->columns[grid->cells->len % grid->count];
    char *printable = text_printable(text, grid->style->ascii);
    g_free(text);
    column->width = MAX(column->width, style_width(printable));
    g_ptr_array_add(grid->cells, printable);
}

void grid_end_row(struct grid *grid)
{
    while (grid->cells->len % grid->count)
        grid_take_cell(grid, g_strdup(""));
}

static struct grid_row *current_row(struct grid *grid)
{
    const unsigned index = grid_count_rows(grid);
    return &g_array_index(g_array_set_size(grid->rows, index + 1), struct grid_row, index);
}

void grid_mark_row(struct grid *grid, enum row_kind kind)
{
    current_row(grid)->kind = kind;
}

struct grid_row grid_row_at(const struct grid *grid, unsigned index)
{
    return index < grid->rows->len ? g_array_index(grid->rows, struct grid_row, index)
                                   : (struct grid_row){0};
}

void grid_take_remark(struct grid *grid, char *text)
{
    current_row(grid)->is_remark = true;
    grid_take_cell(grid, text);
    grid_end_row(grid);
}

static bool find_column(const struct grid *grid, const char *name, unsigned *index, GError **error)
{
    g_autofree char *wanted = text_words(name, '_');
    g_autoptr(GString) known = g_string_new(NULL);
    *index = grid->count;
    for (unsigned i = 0; i < grid->count; i++) {
        g_autofree char *words = text_words(grid->columns[i].heading, '_');
        if (grid->columns[i].label)
            continue;
        if (g_str_equal(words, wanted) || (*index == grid->count && strstr(words, wanted)))
            *index = i;
        g_string_append_printf(known, " %.*s", (int)strlen(words) - 2, words + 1);
    }
    return *index < grid->count ||
           FAIL(error, ERROR_USAGE, "there is no column '%s'\n  choose from:%s", name, known->str);
}

static void keep_columns(struct grid *grid, const unsigned *chosen, unsigned count)
{
    g_autoptr(grid_t) whole = grid_create(grid->style);
    const struct grid empty = *whole;
    *whole = *grid;
    *grid = empty;
    grid->clips = whole->clips;
    g_array_append_vals(grid->rows, whole->rows->data, whole->rows->len);
    for (unsigned i = 0; i < count; i++) {
        const struct grid_column *column = &whole->columns[chosen[i]];
        grid_add_figures(grid, column->heading, column->brief, column->sorted);
        grid->columns[i].label = column->label;
    }
    for (guint first = 0; first < whole->cells->len; first += whole->count) {
        for (unsigned i = 0; i < count; i++)
            grid_take_figure(grid, g_strdup(whole->cells->pdata[first + chosen[i]]),
                             g_array_index(whole->values, double, first + chosen[i]));
    }
}

bool grid_choose_columns(struct grid *grid, char *const *names, GError **error)
{
    unsigned chosen[COLUMNS_MAX], count = 0;
    for (; count < grid->count && grid->columns[count].label; count++)
        chosen[count] = count;
    for (; *names; names++) {
        if (count + 1 == COLUMNS_MAX)
            return FAIL(error, ERROR_USAGE, "there are too many columns");
        if (!find_column(grid, *names, &chosen[count++], error))
            return false;
    }
    keep_columns(grid, chosen, count);
    return true;
}

void grid_remove_column(struct grid *grid, unsigned index)
{
    unsigned chosen[COLUMNS_MAX] = {0};
    for (unsigned i = 0; i + 1 < grid->count; i++)
        chosen[i] = i + (i >= index);
    keep_columns(grid, chosen, grid->count - 1);
}

void grid_fold_names(struct grid *grid)
{
    char **cells = (char **)grid->cells->pdata;
    for (unsigned i = 0; grid->cells->len && i < grid->count && grid->columns[i].label; i++) {
        names_fold(cells + i, grid->cells->len / grid->count, grid->count);
        grid->columns[i].width = 0;
        for (guint k = i; k < grid->cells->len; k += grid->count) {
            g_autofree char *folded = cells[k];
            cells[k] = text_printable(folded, grid->style->ascii);
            grid->columns[i].width = MAX(grid->columns[i].width, style_width(cells[k]));
        }
    }
}

char *grid_heading(const struct grid *grid, unsigned index)
{
    return g_strdelimit(g_strdup(grid->columns[index].heading), "\n", ' ');
}

// Line 1 is the lower one, and the only one of a heading that is not broken.
static char *heading_line(const struct grid *grid, unsigned index, struct spacing spacing,
                          unsigned line)
{
    const struct grid_column *column = &grid->columns[index];
    const char *mark = !column->sorted ? "" : grid->style->ascii ? " v" : " ▼";
    const char *heading = spacing.brief ? column->brief : column->heading;
    const char *end = spacing.two_lines ? strchr(heading, '\n') : NULL;
    if (line == 0)
        return g_strndup(heading, end ? (size_t)(end - heading) : 0);
    return g_strdelimit(g_strconcat(end ? end + 1 : heading, mark, NULL), "\n", ' ');
}

static struct layout measure(const struct grid *grid, struct spacing spacing)
{
    struct layout layout = {spacing, .total = spacing.gap * (grid->count - 1)};
    const unsigned most = grid->style->width == ANY_WIDTH ? PIPED_LABEL_MAX : PADDED_LABEL_MAX;
    for (unsigned i = 0; i < grid->count; i++) {
        g_autofree char *upper = heading_line(grid, i, spacing, 0);
        g_autofree char *lower = heading_line(grid, i, spacing, 1);
        const unsigned cells = MIN(grid->columns[i].width, most);
        layout.widths[i] = MAX(cells, MAX(style_width(upper), style_width(lower)));
        layout.total += layout.widths[i];
    }
    return layout;
}

static struct layout lay_out(const struct grid *grid)
{
    const unsigned room = grid->style->width == ANY_WIDTH ? G_MAXUINT : grid->style->width;
    struct layout layout = measure(grid, spacings[0]);
    for (size_t i = 1; i < G_N_ELEMENTS(spacings) && layout.total > room; i++)
        layout = measure(grid, spacings[i]);
    for (; layout.total > room; layout.total--) {
        unsigned widest = 0;
        for (unsigned i = 0; i < grid->count && grid->columns[i].label; i++)
            widest = layout.widths[i] > layout.widths[widest] ? i : widest;
        if (layout.widths[widest] <= LABEL_WIDTH_MIN)
            break;
        layout.widths[widest]--;
    }
    return layout;
}

bool grid_fits(const struct grid *grid, unsigned label_width)
{
    const struct layout layout = measure(grid, spacings[G_N_ELEMENTS(spacings) - 1]);
    unsigned total = layout.total;
    for (unsigned i = 0; i < grid->count && grid->columns[i].label; i++)
        total -= layout.widths[i] - MIN(layout.widths[i], MAX(label_width, LABEL_WIDTH_MIN));
    return grid->style->width == ANY_WIDTH || total <= grid->style->width;
}

static void draw_gap(const struct grid *grid, const struct layout *layout, GString *out)
{
    if (layout->spacing.ruled)
        style_put(out, grid->style, INK_DIM, grid->style->ascii ? " | " : " │ ");
    else
        style_repeat(out, " ", layout->spacing.gap);
}

// On a terminal, the last label goes on a line of its own when it is too long, as in df.
static void draw_row(const struct grid *grid, const struct layout *layout, char *const *cells,
                     enum ink ink, GString *out)
{
    const unsigned room = grid->style->width;
    unsigned used = 0;
    for (unsigned i = 0; i < grid->count; used += layout->widths[i++] + layout->spacing.gap) {
        const bool label = grid->columns[i].label;
        const bool last_label = label && !grid->columns[i + 1].label && !grid->clips;
        const unsigned width = layout->widths[i];
        const unsigned most = room == ANY_WIDTH                   ? G_MAXUINT
                              : last_label && room > used + width ? room - used
                                                                  : width;
        g_autofree char *text = style_shorten(grid->style, cells[i], most);
        const unsigned taken = style_width(text), padding = width > taken ? width - taken : 0;
        if (i)
            draw_gap(grid, layout, out);
        style_repeat(out, " ", label ? 0 : padding);
        style_put(out, grid->style, ink, text);
        style_repeat(out, " ", label ? padding : 0);
        if (taken > width && room != ANY_WIDTH) {
            g_string_append_c(out, '\n');
            style_repeat(out, " ", used + width);
        }
    }
    while (out->len && out->str[out->len - 1] == ' ')
        g_string_truncate(out, out->len - 1);
    g_string_append_c(out, '\n');
}

static void draw_headings(const struct grid *grid, const struct layout *layout, GString *out)
{
    for (unsigned line = 0; line < 2; line++) {
        g_auto(GStrv) cells = g_new0(char *, grid->count + 1);
        bool any = false;
        for (unsigned i = 0; i < grid->count; i++) {
            cells[i] = heading_line(grid, i, layout->spacing, line);
            any |= *cells[i] != '\0';
        }
        if (any)
            draw_row(grid, layout, cells, INK_BOLD, out);
    }
    const bool ascii = grid->style->ascii;
    g_autoptr(GString) rule = g_string_new(NULL);
    for (unsigned i = 0; i < grid->count; i++) {
        if (i && layout->spacing.ruled)
            g_string_append(rule, ascii ? "-+-" : "─┼─");
        else if (i)
            style_repeat(rule, " ", layout->spacing.gap);
        style_repeat(rule, ascii ? "-" : "─", layout->widths[i]);
    }
    style_put(out, grid->style, INK_DIM, rule->str);
    g_string_append_c(out, '\n');
}

void grid_draw_first(const struct grid *grid, unsigned rows, GString *out)
{
    const struct layout layout = lay_out(grid);
    draw_headings(grid, &layout, out);
    for (size_t row = 0; row < MIN(rows, grid_count_rows(grid)); row++)
        draw_row(grid, &layout, (char *const *)grid->cells->pdata + row * grid->count, INK_PLAIN,
                 out);
}
