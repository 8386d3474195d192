// Compares the runs of two builds.
#pragma once

#include "views/diff/results.h"

// One comparison for each PMU. `sessions` lists the runs before first, and must outlive the result.
GPtrArray *comparisons_create(const GPtrArray *sessions, const struct comparison_request *request,
                              GError **error);
