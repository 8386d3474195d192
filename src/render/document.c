#include "render/document.h"

static void fact_clear(void *fact)
{
    g_free(((struct fact *)fact)->text);
}

static void remedy_clear(void *pointer)
{
    struct remedy *remedy = pointer;
    g_free(remedy->headline);
    g_free(remedy->text);
    g_free(remedy->command);
}

static void figure_clear(void *pointer)
{
    struct figure *figure = pointer;
    g_free(figure->title);
    for (unsigned i = 0; i < figure->count; i++) {
        g_free(figure->series[i].percentiles);
        g_free(figure->series[i].coverage);
    }
}

static void excerpt_clear(void *excerpt)
{
    g_free(((struct excerpt *)excerpt)->title);
    g_free(((struct excerpt *)excerpt)->warning);
    g_ptr_array_unref(((struct excerpt *)excerpt)->lines);
}

static void detail_clear(void *pointer)
{
    struct detail *detail = pointer;
    g_free(detail->title);
    g_free(detail->text);
    g_array_unref(detail->figures);
    g_array_unref(detail->excerpts);
}

static void section_clear(void *pointer)
{
    struct section *section = pointer;
    g_clear_pointer(&section->grid, grid_destroy);
    g_ptr_array_unref(section->sentences);
    g_free(section->heading);
    g_free(section->code);
}

static GArray *array_of(size_t size, GDestroyNotify clear)
{
    GArray *array = g_array_new(false, false, (guint)size);
    g_array_set_clear_func(array, clear);
    return array;
}

struct document *document_create(char *title, const GPtrArray *warnings)
{
    struct document *document = g_new(struct document, 1);
    *document = (struct document){
        .facts = array_of(sizeof(struct fact), fact_clear),
        .answer = g_ptr_array_new_with_free_func(g_free),
        .remedies = array_of(sizeof(struct remedy), remedy_clear),
        .details = array_of(sizeof(struct detail), detail_clear),
        .figures = array_of(sizeof(struct figure), figure_clear),
        .sections = array_of(sizeof(struct section), section_clear),
        .warnings = warnings,
    };
    document->title = title;
    return document;
}

void document_destroy(struct document *document)
{
    g_free(document->title);
    g_array_unref(document->facts);
    g_ptr_array_unref(document->answer);
    g_array_unref(document->remedies);
    g_clear_pointer(&document->table, grid_destroy);
    g_free(document->under_table);
    g_array_unref(document->details);
    g_array_unref(document->figures);
    g_clear_pointer(&document->flame, flame_destroy);
    g_array_unref(document->sections);
    g_free(document);
}

static void add_fact(struct document *document, const char *name, GString *text, bool is_routine)
{
    const struct fact fact = {name, text->str, is_routine};
    if (text->len)
        g_array_append_val(document->facts, fact);
    g_string_free(text, !text->len);
}

void document_add_fact(struct document *document, const char *name, GString *text)
{
    add_fact(document, name, text, false);
}

void document_add_routine_fact(struct document *document, const char *name, GString *text)
{
    add_fact(document, name, text, true);
}

void document_drop_routine_facts(struct document *document)
{
    for (guint i = document->facts->len; i-- > 0;) {
        if (g_array_index(document->facts, struct fact, i).is_routine)
            g_array_remove_index(document->facts, i);
    }
}

void document_add_detail(struct document *document, char *title, char *text)
{
    struct detail detail = {.figures = array_of(sizeof(struct figure), figure_clear),
                            .excerpts = array_of(sizeof(struct excerpt), excerpt_clear)};
    detail.title = title;
    detail.text = text;
    g_array_append_val(document->details, detail);
}

GPtrArray *document_add_section(struct document *document, const char *heading, struct grid *grid)
{
    const struct section section = {g_strdup(heading), grid,
                                    g_ptr_array_new_with_free_func(g_free)};
    g_array_append_val(document->sections, section);
    return section.sentences;
}

GPtrArray *document_add_code(struct document *document, const char *heading, const char *language,
                             char *code)
{
    GPtrArray *sentences = document_add_section(document, heading, NULL);
    struct section *section =
        &g_array_index(document->sections, struct section, document->sections->len - 1);
    section->language = language;
    section->code = code;
    return sentences;
}
