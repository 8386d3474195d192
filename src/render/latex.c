#include "render/document.h"

#include "base/text.h"

// Braces keep a bracket or star from being read as an argument of the \\ before it, and keep two
// characters from becoming one ligature.
static void add_text(GString *out, const char *text)
{
    static const char *const commands[128] = {
        ['\\'] = "textbackslash", ['~'] = "textasciitilde", ['^'] = "textasciicircum",
        ['<'] = "textless",       ['>'] = "textgreater",    ['|'] = "textbar",
        ['`'] = "textasciigrave", ['"'] = "textquotedbl"};
    g_autofree char *printable = text_printable(text, true);
    for (const char *next = printable; *next; next++) {
        if (commands[*next & 127])
            g_string_append_printf(out,
                                   *next == '"' ? "{\\fontencoding{T1}\\selectfont\\%s}" : "\\%s{}",
                                   commands[*next & 127]);
        else if (strchr("#$%&_{}", *next))
            g_string_append_printf(out, "\\%c", *next);
        else if (strchr("[]*", *next) || (strchr("-',", *next) && next[1] == *next))
            g_string_append_printf(out, "{%c}", *next);
        else if (*next == '-' && g_ascii_isdigit(next[1]) && (next == printable || next[-1] == ' '))
            g_string_append(out, "$-$");
        else
            g_string_append_c(out, *next);
    }
}

// TeX reads "^^M" as the end of a line, even within some comments.
static void add_comment(GString *out, const char *name, const char *text)
{
    g_autofree char *printable = g_strdelimit(text_printable(text, true), "^", '?');
    g_string_append_printf(out, "%% %s: %s\n", name, printable);
}

// A heading that may break stands on two lines.
static void add_headings(GString *out, const struct grid *grid)
{
    bool broken = false;
    for (unsigned i = 0; i < grid->count; i++)
        broken |= strchr(grid->columns[i].heading, '\n') != NULL;
    for (unsigned line = !broken; line < 2; line++) {
        for (unsigned i = 0; i < grid->count; i++) {
            g_auto(GStrv) parts = g_strsplit(grid->columns[i].heading, "\n", 2);
            const unsigned count = g_strv_length(parts);
            g_string_append(out, i ? " & " : "");
            if (count + line >= 2)
                add_text(out, g_strdelimit(parts[count + line - 2], "\n", ' '));
        }
        g_string_append(out, " \\\\\n");
    }
}

static void add_table(GString *out, const struct grid *grid, const char *title, const char *heading)
{
    g_assert(grid->count);
    add_text(g_string_append(out, "\\begin{table}\n\\centering\n\\small\n\\caption{"), title);
    if (heading)
        add_text(g_string_append(out, ": "), heading);
    g_string_append(out, "}\n\\begin{tabular}{@{}");
    for (unsigned i = 0; i < grid->count; i++)
        g_string_append_c(out, grid->columns[i].label ? 'l' : 'r');
    add_headings(g_string_append(out, "@{}}\n\\toprule\n"), grid);
    g_string_append(out, "\\midrule\n");
    for (guint i = 0; i < grid->cells->len; i++) {
        add_text(out, grid->cells->pdata[i]);
        g_string_append(out, (i + 1) % grid->count ? " & " : " \\\\\n");
    }
    g_string_append(out, "\\bottomrule\n\\end{tabular}\n\\end{table}\n");
}

// Only the main table is set, or in a view that has none, the tables of the sections.
static void add_document(GString *out, const struct document *document)
{
    for (guint i = 0; i < document->facts->len; i++) {
        const struct fact *fact = &g_array_index(document->facts, struct fact, i);
        add_comment(out, fact->name, fact->text);
    }
    for (guint i = 0; i < document->warnings->len; i++)
        add_comment(out, "Warning", document->warnings->pdata[i]);
    if (document->table)
        add_table(out, document->table, document->title, NULL);
    if (document->under_table)
        add_comment(out, "Note", document->under_table);
    for (guint i = 0; !document->table && i < document->sections->len; i++) {
        const struct section *section = &g_array_index(document->sections, struct section, i);
        if (section->grid)
            add_table(out, section->grid, document->title, section->heading);
    }
}

void render_latex(GString *out, const GPtrArray *documents)
{
    g_string_append(out, "% Needs \\usepackage{booktabs}.\n");
    for (guint i = 0; i < documents->len; i++)
        add_document(out, documents->pdata[i]);
}
