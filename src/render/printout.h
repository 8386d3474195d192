// Collects what a command prints, in the format that the user chose.
#pragma once

#include "render/document.h"

enum format {
    FORMAT_TEXT,
    FORMAT_MARKDOWN,
    FORMAT_HTML,
    FORMAT_CSV,
    FORMAT_JSON,
    FORMAT_LATEX,
};

struct printout {
    enum format format;
    struct style style;
    GString *text;        // A view appends CSV or JSON here.
    GPtrArray *documents; // For the other formats, it adds documents here.
};

// NULL means text.
bool format_parse(const char *name, enum format *format, GError **error);

// The format that a file name's ending stands for, as format_parse() takes it, or NULL.
const char *format_of_path(const char *path);

void printout_init(struct printout *printout, enum format format, struct style style);
void printout_clear(struct printout *printout); // It may be all zeros.

// Renders the documents, if there are any, and returns all of the text. Call it once.
const GString *printout_finish(struct printout *printout);
