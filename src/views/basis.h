// What a view's figures rest on. Every header says it, so that a page makes sense by itself.
#pragma once

#include "query/column.h"
#include "render/document.h"
#include "render/json.h"
#include "views/input.h"

struct basis {
    char *filters;     // As options, or NULL for none.
    char *metric;      // The name of the column that the view ranks or draws by.
    char *releases;    // Of the kernels, each once. NULL if no recording tells.
    const char *unit;  // Of the metric. NULL for a count or a share.
    uint64_t used;     // Samples that passed the filters.
    uint64_t measured; // Those that have the metric, or the timed loads that do.
    bool of_timed_loads;
    struct clock_rate clock;
};

// Of all the runs together. A `metric` of all zeros is the cost, or where nothing has one the
// samples. So is the share, which is a share of those.
struct basis basis_of(const struct view_input *runs, size_t count, struct column metric);
void basis_clear(struct basis *basis);
typedef struct basis basis_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(basis_t, basis_clear)

// The releases alone. The caller frees them.
char *basis_releases(const struct view_input *runs, size_t count);

// `after` is NULL outside a comparison. The first adds the lines Filters, Metric and Clock. The
// second says the same in one line, with the releases, and the caller frees it.
void basis_add_facts(struct document *document, const struct basis *basis,
                     const struct basis *after);
char *basis_caption(const struct basis *basis, const struct basis *after);

json_t *json_of_basis(const struct view_input *runs, size_t count, struct column metric);
