// Computes a document's histograms and, for HTML, the details of its rows.
#pragma once

#include "render/printout.h"
#include "views/input.h"

// The samples behind one row of the main table, or behind the total.
struct row_samples {
    const struct tally *tallies[2]; // Before and after. The second is NULL outside a comparison.
    const struct view_input *input;
    const struct cell *cell; // Its costliest in that input, whose source lines are shown.
    // Of a comparison's total: the work in all runs of each side, where one run after does 1.
    double work[2];
};

// `rows` has one entry for each of the document's details.
void figures_add(struct document *document, const struct printout *output,
                 const struct profile *profile, bool synthetic, struct row_samples total,
                 const struct row_samples *rows);
