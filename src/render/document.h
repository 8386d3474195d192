// The content of a page of text, Markdown or HTML. A view fills it in, with every number computed
// and every name looked up, and a renderer only draws it.
#pragma once

#include "base/bins.h"
#include "render/flame.h"
#include "render/grid.h"

#define MORE_ROWS "(more rows: --top 0 shows them all)"

// A line of the header, such as "Duration  1.2 s".
struct fact {
    const char *name;
    char *text;      // Not escaped yet.
    bool is_routine; // It says little about this recording.
};

// A finding of a report.
struct remedy {
    char *headline, *text;
    char *command; // For a shell, or NULL. It may be broken at any space.
    int row;       // For HTML: the index of the row of the main table that it is about, or -1.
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
    char *code; // Lines of source, in place of a grid, or NULL. Not escaped yet.
    const char *language;
};

struct document {
    char *title;
    GArray *facts;
    GPtrArray *answer; // Sentences that come before all else. The first is the headline.
    GArray *remedies;
    struct grid *table; // NULL if there are no rows.
    char *under_table;  // A sentence, or NULL.
    GArray *details;    // One for each row. Only HTML reads them.
    GArray *figures;
    struct flame *flame; // Or NULL.
    GArray *sections;
    unsigned sections_before_figures;
    const GPtrArray *warnings; // Borrowed.

    // These are for text.
    unsigned lines_max; // It leaves out rows and remedies, and draws lower, to fit. 0 for no limit.
    bool keeps_rows;    // It has all rows of the main table, even past that limit.
};

// The document frees all strings and grids that it is given, except a section's heading, which it
// copies.
struct document *document_create(char *title, const GPtrArray *warnings);
void document_destroy(struct document *document);
void document_add_fact(struct document *document, const char *name, GString *text); // Unless empty.
void document_add_routine_fact(struct document *document, const char *name, GString *text);
void document_drop_routine_facts(struct document *document);
void document_add_detail(struct document *document, char *title, char *text);
// Returns the section's list of sentences.
GPtrArray *document_add_section(struct document *document, const char *heading, struct grid *grid);
// Likewise, for a section with source code to copy. `language` is a constant such as "c" or "cpp".
GPtrArray *document_add_code(struct document *document, const char *heading, const char *language,
                             char *code);

// Each takes an array of documents.
void render_text(GString *out, const struct style *style, const GPtrArray *documents);
void render_markdown(GString *out, const GPtrArray *documents);
void render_latex(GString *out, const GPtrArray *documents);
void render_html(GString *out, const GPtrArray *documents);
