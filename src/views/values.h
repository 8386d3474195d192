// Writes a row's fields and figures as JSON and CSV, in the same way for all views.
#pragma once

#include "query/column.h"
#include "query/fields.h"
#include "render/csv.h"
#include "render/json.h"
#include "session/session.h"

json_t *json_figure(double value, enum figure_kind kind);
json_t *json_of_metrics(const struct tally *tally, const struct profile *profile, bool buckets);
// How many loads were timed, and the threshold of a miss. NULL if none were to be.
json_t *json_of_timed_loads(const struct profile *profile);

// These two add members to `object`, and return it. `fields` may be NULL.
json_t *json_with_fields(json_t *object, const GArray *fields);
json_t *json_with_figures(json_t *object, const struct profile *profile, const struct tally *tally);

// Appends the document, with the members that `sharing`, `annotate` and the like all have.
void json_take_view(GString *out, json_t *document, const struct session *session,
                    const GPtrArray *warnings);
// Appends the first of an array of documents, with the rest as its "other_pmus", and frees them.
void json_take_pmus(GString *out, json_t *documents);

void csv_add_field(GString *out, const struct style *style, const struct field *field);
void csv_add_figure(GString *out, double value, enum figure_kind kind);

// The columns that say how loads were timed. They add nothing if none were to be. `traits` are
// those of profile_of_metrics().
void csv_add_timing_names(GString *out, const struct profile *profile);
void csv_add_timing(GString *out, const struct traits *traits);

// The very last ones, which only --unit ns adds.
void csv_add_unit_names(GString *out, const struct traits *traits);
void csv_add_unit(GString *out, struct clock_rate rate);
