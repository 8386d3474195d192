// The options of a view that prints a table, and the printing.
#pragma once

#include "cli/view.h"
#include "render/printout.h"

struct table_options {
    struct view view;
    enum format format;
    struct printout output;
    unsigned top;
    bool fixed_key, no_top, no_csv; // The view has no --by, no --top, no CSV.
    bool has_columns;               // The view has one main table, and so --columns.
    char **columns; // Their names, or NULL. A view that chooses them itself takes these.
    char *columns_text;
    char **by, *format_name, *top_text; // Unparsed option values.
};

void table_options_clear(struct table_options *options);
typedef struct table_options table_options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(table_options_t, table_options_clear)

// Set the flags first. `recording` omits options that clash with those of `memlens record`.
void table_options_add(struct table_options *options, GOptionContext *context, bool recording);
bool table_options_finish(struct table_options *options, const char *default_key, GError **error);

// Reads the recording, and appends its warnings.
struct session *table_options_session(struct table_options *options, const char *const *paths,
                                      GPtrArray *warnings, GError **error);

// Returns the output for a view to write to. Call it once, and then table_options_print().
struct printout *table_options_output(struct table_options *options);
bool table_options_print(struct table_options *options, const GPtrArray *warnings, GError **error);
