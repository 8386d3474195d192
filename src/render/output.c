#include "render/output.h"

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

void output_init(struct output *output, enum format format, struct style style)
{
    style.width = format == FORMAT_TEXT ? style.width : ANY_WIDTH;
    *output = (struct output){format, style, g_string_new(NULL),
                              g_ptr_array_new_with_free_func((GDestroyNotify)document_destroy)};
}

void output_clear(struct output *output)
{
    if (output->text)
        g_string_free(output->text, true);
    g_clear_pointer(&output->documents, g_ptr_array_unref);
}

const GString *output_finish(struct output *output)
{
    if (output->format == FORMAT_TEXT)
        render_text(output->text, &output->style, output->documents);
    else if (output->format == FORMAT_MARKDOWN)
        render_markdown(output->text, output->documents);
    else if (output->format == FORMAT_LATEX)
        render_latex(output->text, output->documents);
    else if (output->format == FORMAT_HTML)
        render_html(output->text, output->documents);
    return output->text;
}
