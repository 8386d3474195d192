// Compares the runs of two builds.
#pragma once

#include "views/diff/results.h"

#define DEFAULT_LEAST_EFFECT 0.05

// One comparison for each PMU. `sessions` lists the runs before first, and must outlive the result.
GPtrArray *comparisons_create(const GPtrArray *sessions, const struct comparison_request *request,
                              GError **error);

// The column that is compared.
static inline struct column comparison_column(const struct comparison *comparison)
{
    return comparison->request.quantity.measure
               ? comparison->request.quantity
               : column_named(comparison->of_cpu_time ? "cpu_time" : "cost");
}
