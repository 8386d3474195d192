// The content of a page of text, Markdown or HTML. A view fills it in, with every number computed
// and every name looked up, and a renderer only draws it.
#pragma once

#include "base/bins.h"
#include "render/flame.h"
#include "render/grid.h"

// A line of the header, such as "Duration  1.2 s".
struct fact {
    const char *name;
    char *text; // Not escaped yet.
};

// The histograms of one metric, on common axes.
struct figure {
    char *title;
    const char *axis;
    bool empty;     // No sample has the metric.
    unsigned count; // Of series: one, or two for before and after.
    struct series {
        struct bins bins;
        char *percentiles, *coverage; // Its captions.
    } series[2];
};

// The source lines around one frame of an inline chain.
struct excerpt {
    char *title;
    uint32_t first, line; // The number of its first line, and of the line to highlight.
    GPtrArray *lines;
    char *warning; // That the file is not the one that was compiled, or NULL.
};

// What HTML shows when a row of the main table is clicked.
struct detail {
    char *title;
    char *text; // A sentence, or NULL.
    GArray *figures, *excerpts;
};

struct section {
    char *heading;
    struct grid *grid; // Or NULL.
    GPtrArray *sentences;
};

struct document {
    char *title;
    GArray *facts;
    struct grid *table; // NULL if there are no rows.
    char *under_table;  // A sentence, or NULL.
    GArray *details;    // One for each row. Only HTML reads them.
    GArray *figures;
    struct flame *flame; // Or NULL.
    GArray *sections;
    unsigned sections_before_figures;
    const GPtrArray *warnings; // Borrowed.
};

// The document frees all strings and grids that it is given, except a section's heading, which it
// copies.
struct document *document_create(char *title, const GPtrArray *warnings);
void document_destroy(struct document *document);
void document_add_fact(struct document *document, const char *name, GString *text); // Unless empty.
void document_add_detail(struct document *document, char *title, char *text);
// Returns the section's list of sentences.
GPtrArray *document_add_section(struct document *document, const char *heading, struct grid *grid);

// Each takes an array of documents.
void render_text(GString *out, const struct style *style, const GPtrArray *documents);
void render_markdown(GString *out, const GPtrArray *documents);
void render_latex(GString *out, const GPtrArray *documents);
void render_html(GString *out, const GPtrArray *documents);
