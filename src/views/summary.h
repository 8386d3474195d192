// The title and header of a document, and the text of its figures.
#pragma once

#include "query/column.h"
#include "render/printout.h"
#include "views/input.h"

// Adds a document with only a title to the output, which frees it.
struct document *summary_add_document(struct printout *output, const char *name,
                                      const struct view_input *runs, size_t count,
                                      const GPtrArray *warnings);

// The same, with a header that names the machine, the command, the events and the samples.
// `metric` is what the view ranks by, as basis_of() takes it.
struct document *summary_of_profile(struct printout *output, const char *name,
                                    const struct view_input *input, struct column metric,
                                    const GPtrArray *warnings);

// Adds the header lines that only a report has.
void summary_add_report(struct document *document, const struct profile *profile,
                        const uint64_t outcomes[OUTCOME_COUNT],
                        const double averages[AVERAGE_COUNT]);

// A figure as a table shows it. The caller frees it.
char *summary_figure(double value, enum figure_kind kind, const struct traits *traits);

GString *summary_machine(const struct machine *machine);
GString *summary_threshold(const struct profile *profile);

// Adds a column of figures under its usual headings.
void summary_add_column(struct grid *grid, struct column column, const struct profile *profile,
                        bool sorted);

// Adds a row's figure in a column that summary_add_column() added. A miss rate that has an interval
// is followed by it, as in "25.0% (21-29)".
void summary_add_figure(struct grid *grid, struct column column, const struct profile *profile,
                        const struct tally *row);

// That interval alone, for the caller to free. NULL if the row's miss rate has no interval.
char *summary_interval(const struct profile *profile, const struct tally *row);
