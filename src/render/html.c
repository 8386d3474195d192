#include "base/names.h"
#include "base/text.h"
#include "render/document.h"
#include "render/embed.h"
#include "render/json.h"

#include <math.h>

EMBED(page_style, "src/render/page/page.css");
EMBED(page_script, "src/render/page/page.js");

static void add_element(GString *out, const char *tag, const char *text)
{
    g_autofree char *escaped = text_markup(text);
    g_string_append_printf(out, "<%s>%s</%.*s>", tag, escaped, (int)strcspn(tag, " "), tag);
}

static void add_cell(GString *out, const struct grid *grid, guint index)
{
    const double value = g_array_index(grid->values, double, index);
    g_autofree char *tag =
        isfinite(value) ? g_strdup_printf("td data-value=\"%.15g\"", value) : NULL;
    if (tag || !grid->columns[index % grid->count].label) {
        add_element(out, tag ?: "td", grid->cells->pdata[index]);
        return;
    }
    // A table squeezes a cell as far as it can, but not an element in it that has a width.
    add_element(g_string_append(out, "<td class=\"label\">"), "div", grid->cells->pdata[index]);
    g_string_append(out, "</td>");
}

static void add_row(GString *out, const struct grid *grid, unsigned index)
{
    static const char *const tags[] = {
        [ROW_PLAIN] = "<tr>",
        [ROW_HOT] = "<tr class=\"hot\">",
        [ROW_GAP] = "<tr class=\"gap\">",
        [ROW_BOUNDARY] = "<tr class=\"boundary\">",
        [ROW_WORSE] = "<tr class=\"worse\">",
        [ROW_BETTER] = "<tr class=\"better\">",
    };
    const struct grid_row row = grid_row_at(grid, index);
    const guint first = index * grid->count;
    g_string_append(out, tags[row.kind]);
    if (row.is_remark) {
        g_autofree char *tag = g_strdup_printf("td class=\"remark\" colspan=\"%u\"", grid->count);
        add_element(out, tag, grid->cells->pdata[first]);
    }
    for (unsigned i = 0; !row.is_remark && i < grid->count; i++)
        add_cell(out, grid, first + i);
    g_string_append(out, "</tr>\n");
}

// page.js adds a button that copies it.
static void add_code(GString *out, const struct section *section)
{
    g_autofree char *code = style_code(section->code, false);
    g_autofree char *escaped = g_markup_escape_text(code, -1);
    g_string_append_printf(out, "<pre class=\"code\"><code class=\"language-%s\">%s</code></pre>\n",
                           section->language, escaped);
}

static void add_grid(GString *out, const struct grid *grid, const char *class)
{
    g_assert(grid->count);
    g_string_append_printf(out, "<div class=\"%s\"><table><thead><tr>", class);
    for (unsigned i = 0; i < grid->count; i++) {
        const struct grid_column *column = &grid->columns[i];
        g_autofree char *heading = grid_heading(grid, i);
        add_element(out,
                    column->label    ? "th class=\"label\""
                    : column->sorted ? "th aria-sort=\"descending\""
                                     : "th",
                    heading);
    }
    g_string_append(out, "</tr></thead><tbody>\n");
    for (unsigned i = 0; i < grid_count_rows(grid); i++)
        add_row(out, grid, i);
    g_string_append(out, "</tbody></table></div>\n");
}

// Most counts are whole, and are shorter as integers.
static json_t *json_of_bar(double count)
{
    return count == round(count) ? json_integer(llround(count)) : json_real(count);
}

static json_t *json_of_series(const struct series *series, const char *name)
{
    json_t *values = json_array();
    for (unsigned i = 0; i < series->bins.count; i++)
        json_array_append_new(values, json_of_bar(series->bins.values[i]));
    return json_pack("{so so so}", "values", values, "beyond", json_of_bar(series->bins.beyond),
                     "caption",
                     json_sprintf("%s%s; %s", name, series->percentiles, series->coverage));
}

static json_t *json_of_figures(const GArray *figures)
{
    static const char *const names[] = {"Before (filled): ", "After (dashed): "};
    json_t *array = json_array();
    for (guint i = 0; i < figures->len; i++) {
        const struct figure *figure = &g_array_index(figures, struct figure, i);
        if (figure->empty)
            continue;
        json_t *series = json_array();
        for (unsigned k = 0; k < figure->count; k++)
            json_array_append_new(
                series, json_of_series(&figure->series[k], figure->count > 1 ? names[k > 0] : ""));
        json_array_append_new(
            array, json_pack("{ss ss sI so}", "title", figure->title, "axis", figure->axis, "width",
                             (json_int_t)figure->series[0].bins.width, "series", series));
    }
    return array;
}

static json_t *json_of_excerpts(const GArray *excerpts)
{
    json_t *array = json_array();
    for (guint i = 0; i < excerpts->len; i++) {
        const struct excerpt *excerpt = &g_array_index(excerpts, struct excerpt, i);
        json_t *lines = json_array();
        for (guint k = 0; k < excerpt->lines->len; k++) {
            g_autofree char *line = style_code(excerpt->lines->pdata[k], false);
            json_array_append_new(lines, json_string(g_strchomp(line)));
        }
        g_autofree char *folded = name_fold(excerpt->title);
        json_array_append_new(
            array, json_pack("{so so sI sI so so}", "place", json_printable(folded), "whole",
                             json_printable(excerpt->title), "first", (json_int_t)excerpt->first,
                             "line", (json_int_t)excerpt->line, "lines", lines, "warning",
                             json_printable(excerpt->warning)));
    }
    return array;
}

// What page.js reads, escaped for an attribute.
static char *data_of(const struct document *document)
{
    json_t *rows = json_array();
    for (guint i = 0; i < document->details->len; i++) {
        const struct detail *detail = &g_array_index(document->details, struct detail, i);
        json_array_append_new(rows,
                              json_pack("{so so so so}", "title", json_printable(detail->title),
                                        "text", json_printable(detail->text), "figures",
                                        json_of_figures(detail->figures), "frames",
                                        json_of_excerpts(detail->excerpts)));
    }
    return json_take_attribute(
        json_pack("{so so}", "figures", json_of_figures(document->figures), "rows", rows), 6);
}

static void add_list(GString *out, const char *class, const GPtrArray *sentences)
{
    g_string_append_printf(out, "<ul class=\"%s\">", class);
    for (guint i = 0; i < sentences->len; i++)
        add_element(out, "li", sentences->pdata[i]);
    g_string_append(out, "</ul>\n");
}

// page.js makes each link open its row.
static void add_answer(GString *out, const struct document *document)
{
    for (guint i = 0; i < document->answer->len; i++)
        add_element(out, i ? "p" : "p class=\"answer\"", document->answer->pdata[i]);
    g_string_append(out, "<ol class=\"findings\">");
    for (guint i = 0; i < document->remedies->len; i++) {
        const struct remedy *remedy = &g_array_index(document->remedies, struct remedy, i);
        g_autofree char *link = g_strdup_printf("a href=\"#\" data-row=\"%d\"", remedy->row);
        add_element(g_string_append(out, "<li>"), remedy->row < 0 ? "b" : link, remedy->headline);
        add_element(out, "div", remedy->text);
        if (remedy->command)
            add_element(out, "code", remedy->command);
        g_string_append(out, "</li>");
    }
    g_string_append(out, "</ol>\n");
}

static void add_facts(GString *out, const struct document *document)
{
    g_string_append(out, "\n<dl>");
    for (guint i = 0; i < document->facts->len; i++) {
        add_element(out, "dt", g_array_index(document->facts, struct fact, i).name);
        add_element(out, "dd", g_array_index(document->facts, struct fact, i).text);
    }
    g_string_append(out, "</dl>\n");
}

// A page with an answer opens with that, and has its facts at the end.
static void add_document(GString *out, const struct document *document)
{
    g_autofree char *data = data_of(document);
    g_string_append_printf(out, "<section data-page=\"%s\">\n", data);
    add_element(out, "h1", document->title);
    if (document->answer->len)
        add_answer(out, document);
    else
        add_facts(out, document);
    add_list(out, "warnings", document->warnings);
    if (document->table)
        g_string_append(out, "<p class=\"search\"><input type=\"search\" placeholder=\"Search the "
                             "rows\" aria-label=\"Search the rows\"> <output></output> ");
    if (document->under_table) // Beside the search, which cannot find the rows that it speaks of.
        add_element(out, document->table ? "span" : "p", document->under_table);
    if (document->table)
        add_grid(g_string_append(out, "</p>\n"), document->table, "rows");
    g_string_append(out, "<div class=\"whole\"></div>\n");
    if (document->flame) {
        g_string_append(out, "<h2>Call Paths</h2>\n<div class=\"wide\">");
        flame_draw(out, document->flame, "Each frame stands on its caller.");
        g_string_append(out, "</div>\n");
    }
    for (guint i = 0; i < document->sections->len; i++) {
        const struct section *section = &g_array_index(document->sections, struct section, i);
        add_element(out, "h2", section->heading);
        if (section->grid)
            add_grid(out, section->grid, "wide");
        if (section->code)
            add_code(out, section);
        add_list(out, "notes", section->sentences);
    }
    if (document->answer->len) {
        add_element(out, "h2", "The Recording");
        add_facts(out, document);
    }
    g_string_append(out, "</section>\n");
}

void render_html(GString *out, const GPtrArray *documents)
{
    g_string_append(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                         "<meta name=\"viewport\" content=\"width=device-width\">\n"
                         "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src "
                         "'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n");
    add_element(out, "title", ((const struct document *)documents->pdata[0])->title);
    g_string_append_printf(out, "\n<style>\n%s</style></head><body>\n", page_style);
    for (guint i = 0; i < documents->len; i++)
        add_document(out, documents->pdata[i]);
    g_string_append_printf(out, "<script>\n%s</script></body></html>\n", page_script);
}
