#include "render/formats.h"

#include "memlens/error.h"
#include "render/document.h"

static const struct format formats[] = {
    {"text", 20, render_text},
    {"markdown", 20, render_markdown},
    {"html", 200, render_html},
    {"csv", 20, NULL, render_reports_csv, render_comparisons_csv},
    {"json", 20, NULL, render_reports_json, render_comparisons_json},
};

const struct format *format_named(const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_str_equal(formats[i].name, name ?: "text"))
            return &formats[i];
    }
    g_set_error(error, MEMLENS_ERROR, ERROR_USAGE,
                "there is no format '%s'\n  choose from: text markdown html csv json", name);
    return NULL;
}

void format_take_document(const struct format *format, GString *out, const struct style *style,
                          struct document *document)
{
    g_autoptr(GPtrArray) documents =
        g_ptr_array_new_with_free_func((GDestroyNotify)document_destroy);
    g_ptr_array_add(documents, document);
    format->documents(out, style, documents);
}

void format_reports(const struct format *format, GString *out, const struct style *style,
                    const GPtrArray *reports)
{
    g_autoptr(GPtrArray) documents =
        g_ptr_array_new_with_free_func((GDestroyNotify)document_destroy);
    for (guint i = 0; format->documents && i < reports->len; i++)
        g_ptr_array_add(documents, document_of_report(reports->pdata[i], style));
    (format->documents ?: format->reports)(out, style, format->documents ? documents : reports);
}

void format_comparisons(const struct format *format, GString *out, const struct style *style,
                        const GPtrArray *comparisons)
{
    g_autoptr(GPtrArray) documents =
        g_ptr_array_new_with_free_func((GDestroyNotify)document_destroy);
    for (guint i = 0; format->documents && i < comparisons->len; i++)
        g_ptr_array_add(documents, document_of_comparison(comparisons->pdata[i], style));
    (format->documents ?: format->comparisons)(out, style,
                                               format->documents ? documents : comparisons);
}
