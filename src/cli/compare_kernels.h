// `memlens compare --kernels`: one run of a benchmark in each boot, until two kernels are compared.
#pragma once

#include "cli/compare_options.h"

// Adds this boot's run to the folder, and prints the result so far. `status` is that of the gate,
// or says which kernel to boot next.
bool compare_kernels(struct compare_options *options, char **benchmark, int *status,
                     GError **error);
