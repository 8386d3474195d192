// Writes the comparisons of a diff, one for each PMU.
#pragma once

#include "base/text.h"
#include "render/printout.h"
#include "views/diff/comparison.h"

void comparisons_write(struct printout *output, const GPtrArray *comparisons);

// The parts of comparisons_write() that are in data.c.
json_t *json_of_comparison(const struct comparison *comparison);
void comparisons_write_csv(GString *out, const struct style *style, const GPtrArray *comparisons);
