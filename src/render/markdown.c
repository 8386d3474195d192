#include "render/document.h"

#include "base/text.h"

// Escapes with entities, which work in every dialect of Markdown. An invisible word joiner stops
// sites such as GitHub from turning "@name" into a mention, or a URL into a link.
static void add_text(GString *out, const char *text)
{
    g_autofree char *printable = text_printable(text, false);
    for (const char *next = printable; *next; next++) {
        const bool in_word =
            next > printable && g_ascii_isalnum(next[-1]) && g_ascii_isalnum(next[1]);
        if (strchr("\\`*[]<>|&~#$!", *next) || (*next == '_' && !in_word))
            g_string_append_printf(out, "&#%d;", *next);
        else
            g_string_append_c(out, *next);
        if (*next == '@' || (*next == ':' && next[1] == '/'))
            g_string_append(out, "&#8288;");
    }
}

static void add_line(GString *out, const char *lead, const char *text)
{
    g_string_append(out, lead);
    add_text(out, text);
    g_string_append_c(out, '\n');
}

static void add_grid(GString *out, const struct grid *grid)
{
    g_string_append_c(out, '\n');
    for (unsigned i = 0; i < grid->count; i++) {
        g_autofree char *heading = grid_heading(grid, i);
        add_text(g_string_append(out, i ? " | " : "| "), heading);
    }
    g_string_append(out, " |\n|");
    for (unsigned i = 0; i < grid->count; i++)
        g_string_append(out, grid->columns[i].label ? "---|" : "---:|");
    for (guint i = 0; i < grid->cells->len; i++) {
        add_text(g_string_append(out, i % grid->count ? " " : "\n| "), grid->cells->pdata[i]);
        g_string_append(out, " |");
    }
    g_string_append_c(out, '\n');
}

// Only a run of backticks as long as the fence can end it, so the fence is longer than any within.
static void add_code(GString *out, const struct section *section)
{
    g_autofree char *code = style_code(section->code, false);
    g_autoptr(GString) fence = g_string_new("```");
    while (strstr(code, fence->str))
        g_string_append_c(fence, '`');
    g_string_append_printf(out, "\n%s%s\n%s%s\n", fence->str, section->language, code, fence->str);
}

static void add_document(GString *out, const struct document *document)
{
    add_line(out, "## ", document->title);
    g_string_append_c(out, '\n');
    for (guint i = 0; i < document->facts->len; i++) {
        const struct fact *fact = &g_array_index(document->facts, struct fact, i);
        g_autofree char *lead = g_strconcat("- **", fact->name, ":** ", NULL);
        add_line(out, lead, fact->text);
    }
    for (guint i = 0; i < document->warnings->len; i++)
        add_line(out, "- **Warning:** ", document->warnings->pdata[i]);
    for (guint i = 0; i < document->answer->len; i++)
        add_line(out, i ? "" : "\n", document->answer->pdata[i]);
    for (guint i = 0; i < document->remedies->len; i++) {
        const struct remedy *remedy = &g_array_index(document->remedies, struct remedy, i);
        g_string_append_printf(out, "%s%u. **", i ? "" : "\n", i + 1);
        add_text(out, remedy->headline);
        add_line(out, "** ", remedy->text);
        if (remedy->command)
            add_line(out, "   ", remedy->command);
    }
    if (document->table)
        add_grid(out, document->table);
    if (document->under_table)
        add_line(out, "\n", document->under_table);
    for (guint i = 0; i < document->sections->len; i++) {
        const struct section *section = &g_array_index(document->sections, struct section, i);
        add_line(out, "\n### ", section->heading);
        if (section->grid)
            add_grid(out, section->grid);
        if (section->code)
            add_code(out, section);
        for (guint k = 0; k < section->sentences->len; k++)
            add_line(out, k ? "- " : "\n- ", section->sentences->pdata[k]);
    }
}

void render_markdown(GString *out, const GPtrArray *documents)
{
    for (guint i = 0; i < documents->len; i++)
        add_document(g_string_append(out, i ? "\n" : ""), documents->pdata[i]);
}
