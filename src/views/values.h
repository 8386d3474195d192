// The figures and other fields that the tables of all views share. See render/table.h.
#pragma once

#include "query/column.h"
#include "render/table.h"
#include "views/input.h"

json_t *json_figure(double value, enum figure_kind kind);
json_t *json_of_metrics(const struct tally *tally, const struct profile *profile, bool buckets);
// How many loads were timed, and the threshold of a miss. NULL if none were to be.
json_t *json_of_timed_loads(const struct profile *profile);

// Adds a row's figure in every column to `object`, and returns that.
json_t *json_with_figures(json_t *object, const struct profile *profile, const struct tally *tally);

// Appends the document, with the members that `sharing`, `annotate` and the like all have.
void json_take_view(GString *out, json_t *document, const struct view_input *input,
                    const GPtrArray *warnings);
// Appends the document of the first result, with those of the rest as its "other_pmus".
void json_take_pmus(GString *out, const GPtrArray *results, json_t *(*json_of)(const void *result));

// The digits that CSV gives a figure that is not whole.
const char *csv_format(enum figure_kind kind);

// Such as "3.2" or "2.4 to 3.7", in GHz. The caller frees it.
char *csv_clock(struct clock_rate rate);

// What JSON says once and CSV repeats in each row: `pmu`, `backend`, `origin`, and the fields that
// the next two name. The timing is that of `model`.
json_t *csv_shared_fields(const struct view_input *runs, size_t count, const struct profile *model);

// The columns that say how loads were timed, and the very last ones, which only --unit ns adds.
// Each list is empty for a recording without them.
const char *csv_timing_names(const struct profile *profile);
const char *csv_unit_names(const struct traits *traits);
