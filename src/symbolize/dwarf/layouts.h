// The layout of a record: where its members lie, and how the source declares them.
#pragma once

#include "symbolize/dwarf/type_table.h"

// The caller frees it. Its text is interned. `language` is for a record whose own unit has none, as
// after dwz.
struct type_layout *layouts_create(struct type_table *table, const struct type *record,
                                   enum source_language language);
