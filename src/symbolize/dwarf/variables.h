// Reads a function's entry for its analysis: where its variables are, and what it calls.
#pragma once

#include "base/intern_table.h"
#include "symbolize/dwarf/locations.h"
#include "symbolize/dwarf/type_table.h"

// Appends to `seeds`, which are struct seed. `callees` gets a struct entry_ref by the address after
// each call, and by the complement of the address of each tail call that has none after it.
void variables_read(const struct entries *entries, struct type_table *types,
                    struct entry_ref function, uint64_t unit_base, GArray *seeds,
                    struct intern_table *callees);
