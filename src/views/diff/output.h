// Writes the comparisons of a diff, one for each PMU.
#pragma once

#include "base/text.h"
#include "render/printout.h"
#include "views/diff/comparison.h"

void comparisons_write(struct printout *output, const GPtrArray *comparisons);

// The part of comparisons_write() that is in data.c: JSON and CSV.
void comparisons_write_data(struct printout *output, const GPtrArray *comparisons);
