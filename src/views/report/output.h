// Writes the reports of a session, one for each PMU.
#pragma once

#include "base/text.h"
#include "render/printout.h"
#include "views/report/report.h"

void reports_write(struct printout *output, const GPtrArray *reports);

// The table of a ranking. Unless `document` is NULL, it gets a detail for each row.
struct grid *grid_of_ranking(const struct style *style, const struct ranking *ranking,
                             const struct column *columns, unsigned count,
                             struct document *document);

// The part of reports_write() that is in data.c: JSON and CSV.
void reports_write_data(struct printout *output, const GPtrArray *reports);
