#include "render/printout.h"

#include "memlens/error.h"

bool format_parse(const char *name, enum format *format, GError **error)
{
    static const char *const names[] = {"text", "markdown", "html", "csv", "json", "latex"};
    for (*format = 0; *format < G_N_ELEMENTS(names); ++*format) {
        if (g_str_equal(names[*format], name ?: "text"))
            return true;
    }
    return FAIL(error, ERROR_USAGE,
                "there is no format '%s'\n  choose from: text markdown html csv json latex", name);
}

const char *format_of_path(const char *path)
{
    static const char *const endings[][2] = {
        {".txt", "text"}, {".md", "markdown"}, {".html", "html"}, {".htm", "html"},
        {".csv", "csv"},  {".json", "json"},   {".tex", "latex"}};
    const char *ending = path ? strrchr(path, '.') : NULL;
    for (size_t i = 0; ending && i < G_N_ELEMENTS(endings); i++) {
        if (g_ascii_strcasecmp(ending, endings[i][0]) == 0)
            return endings[i][1];
    }
    return NULL;
}

void printout_init(struct printout *printout, enum format format, struct style style)
{
    style.width = format == FORMAT_TEXT ? style.width : ANY_WIDTH;
    *printout = (struct printout){format, style, g_string_new(NULL),
                                  g_ptr_array_new_with_free_func((GDestroyNotify)document_destroy)};
}

void printout_clear(struct printout *printout)
{
    if (printout->text)
        g_string_free(printout->text, true);
    g_clear_pointer(&printout->documents, g_ptr_array_unref);
}

const GString *printout_finish(struct printout *printout)
{
    if (printout->format == FORMAT_TEXT)
        render_text(printout->text, &printout->style, printout->documents);
    else if (printout->format == FORMAT_MARKDOWN)
        render_markdown(printout->text, printout->documents);
    else if (printout->format == FORMAT_LATEX)
        render_latex(printout->text, printout->documents);
    else if (printout->format == FORMAT_HTML)
        render_html(printout->text, printout->documents);
    return printout->text;
}
