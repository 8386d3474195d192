#include "render/document.h"

#include "base/text.h"
#include "render/histogram.h"

#include <inttypes.h>

#define PLOT_INDENT "       "
#define REMEDY_INDENT "   "
#define PAIRED_PLOT_ROWS 6 // For each of two histograms that are compared.

// How much of a document is drawn.
struct extent {
    unsigned table_rows, remedies, plot_rows;
    bool is_tight; // The histograms have no empty lines between them, and one line of caption.
};

// The first is the whole. A document with a limit takes the first that fits, or else the last.
static const struct extent extents[] = {
    {G_MAXUINT, G_MAXUINT, 10},
    {20, 5, 6},
    {15, 5, 5, true},
    {12, 4, 4, true},
    {10, 4, 3, true},
    {10, 3, 3, true},
    {8, 3, 3, true},
    {6, 3, 3, true},
    {5, 3, 2, true},
    {5, 2, 2, true},
    {3, 2, 2, true},
    {3, 1, 2, true},
    {1, 1, 2, true},
};

static void draw_figure(GString *out, const struct style *style, const struct figure *figure,
                        struct extent extent)
{
    double peak = 0;
    bool outliers = false;
    for (unsigned i = 0; i < figure->count; i++) {
        peak = MAX(peak, histogram_peak(&figure->series[i].bins));
        outliers |= figure->series[i].bins.beyond > 0;
    }
    g_autofree char *absent = g_strconcat(figure->title, ": no sample has one.", NULL);
    if (peak == 0)
        style_paragraph(out, style, INK_PLAIN, "", absent);
    for (unsigned i = 0; peak > 0 && i < figure->count; i++) {
        const struct series *series = &figure->series[i];
        const struct bins *bins = &series->bins;
        g_autofree char *title = g_strconcat(figure->count == 1 ? ""
                                             : i                ? "After: "
                                                                : "Before: ",
                                             figure->title, NULL);
        const struct histogram_axes axes = {title, figure->axis, peak, outliers,
                                            figure->count > 1 ? PAIRED_PLOT_ROWS
                                                              : extent.plot_rows};
        histogram_draw(out, style, bins, &axes);
        g_autofree char *with_outliers =
            g_strdup_printf("%s; %.*f at %" PRIu64 " or more", series->coverage,
                            bins->beyond < 1 ? 2 : 0, bins->beyond, bins->count * bins->width);
        const char *coverage = bins->beyond > 0 ? with_outliers : series->coverage;
        g_autofree char *both = g_strconcat(series->percentiles, "; ", series->coverage, NULL);
        style_paragraph(out, style, INK_BOLD, PLOT_INDENT,
                        extent.is_tight ? both : series->percentiles);
        if (!extent.is_tight)
            style_paragraph(out, style, INK_PLAIN, PLOT_INDENT, coverage);
    }
}

static void draw_sections(GString *out, const struct style *style, const struct document *document,
                          guint first, guint end)
{
    for (guint i = first; i < end; i++) {
        const struct section *section = &g_array_index(document->sections, struct section, i);
        g_string_append_c(out, '\n');
        style_paragraph(out, style, INK_BOLD, "", section->heading);
        if (section->grid)
            grid_draw(section->grid, out);
        if (section->code) {
            g_autofree char *code = style_code(section->code, style->ascii);
            g_string_append(out, code);
        }
        for (guint k = 0; k < section->sentences->len; k++)
            style_paragraph(out, style, INK_PLAIN, section->grid || section->code ? "" : "- ",
                            section->sentences->pdata[k]);
    }
}

// A line that ends in a backslash goes on in the next. That holds within quotes too, since a shell
// runs what they enclose.
static void draw_command(GString *out, const struct style *style, const char *command)
{
    g_autofree char *printable = text_printable(command, style->ascii);
    g_auto(GStrv) words = g_strsplit(printable, " ", 0);
    g_autoptr(GString) line = g_string_new(REMEDY_INDENT);
    for (char **word = words; *word; word++) {
        if (word > words &&
            line->len + strlen(*word) + 1 + (word[1] ? 2 : 0) > style_page_width(style)) {
            g_string_append_printf(out, "%s \\\n", line->str);
            g_string_assign(line, REMEDY_INDENT);
        }
        g_string_append_printf(line, " %s", *word);
    }
    g_string_append_printf(out, "%s\n", line->str);
}

static void draw_answer(GString *out, const struct style *style, const struct document *document,
                        struct extent extent)
{
    g_string_append(out, document->answer->len && document->facts->len ? "\n" : "");
    for (guint i = 0; i < document->answer->len; i++)
        style_paragraph(out, style, i ? INK_PLAIN : INK_BOLD, "", document->answer->pdata[i]);
    const guint count = MIN(document->remedies->len, extent.remedies);
    g_string_append(out, count ? "\n" : "");
    for (guint i = 0; i < count; i++) {
        const struct remedy *remedy = &g_array_index(document->remedies, struct remedy, i);
        g_autofree char *number = g_strdup_printf("%u. ", i + 1);
        style_paragraph(out, style, INK_BOLD, number, remedy->headline);
        style_paragraph(out, style, INK_PLAIN, REMEDY_INDENT, remedy->text);
        if (remedy->command)
            draw_command(out, style, remedy->command);
    }
    if (count < document->remedies->len)
        style_paragraph(out, style, INK_DIM, "", "(more findings: --explain shows them)");
}

static void draw_document(GString *out, const struct style *style, const struct document *document,
                          struct extent extent)
{
    style_title(out, style, document->title);
    for (guint i = 0; i < document->facts->len; i++) {
        const struct fact *fact = &g_array_index(document->facts, struct fact, i);
        g_autofree char *lead = g_strdup_printf("%-11s", fact->name);
        style_paragraph(out, style, INK_PLAIN, lead, fact->text);
    }
    draw_answer(out, style, document, extent);
    const char *under_table = document->under_table;
    g_string_append(out, document->table || under_table ? "\n" : "");
    if (document->table) {
        grid_draw_first(document->table, extent.table_rows, out);
        under_table =
            grid_count_rows(document->table) > extent.table_rows ? MORE_ROWS : under_table;
    }
    if (under_table)
        style_paragraph(out, style, document->table ? INK_DIM : INK_ALERT, "", under_table);
    draw_sections(out, style, document, 0, document->sections_before_figures);
    for (guint i = 0; i < document->figures->len; i++) {
        g_string_append(out, i && extent.is_tight ? "" : "\n");
        draw_figure(out, style, &g_array_index(document->figures, struct figure, i), extent);
    }
    draw_sections(out, style, document, document->sections_before_figures, document->sections->len);
}

static unsigned count_lines(const GString *text)
{
    unsigned lines = 0;
    for (size_t i = 0; i < text->len; i++)
        lines += text->str[i] == '\n';
    return lines;
}

static struct extent extent_of(const struct style *style, const struct document *document)
{
    const struct extent *extent = extents;
    for (; document->lines_max && extent < extents + G_N_ELEMENTS(extents) - 1; extent++) {
        struct extent trial = *extent;
        trial.table_rows = MIN(trial.table_rows, document->lines_max);
        g_autoptr(GString) text = g_string_new(NULL);
        draw_document(text, style, document, trial);
        if (count_lines(text) <= document->lines_max)
            break;
    }
    struct extent chosen = *extent;
    chosen.table_rows = document->keeps_rows ? G_MAXUINT : chosen.table_rows;
    return chosen;
}

void render_text(GString *out, const struct style *style, const GPtrArray *documents)
{
    for (guint i = 0; i < documents->len; i++) {
        g_string_append(out, i ? "\n\n" : "");
        draw_document(out, style, documents->pdata[i], extent_of(style, documents->pdata[i]));
    }
}
