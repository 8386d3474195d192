// Lists the members of a record as its source declares them.
#pragma once

#include "symbolize/common/access.h"
#include "symbolize/dwarf/type_table.h"

// The caller frees it. Its text is interned.
struct type_layout *type_layout_create(const struct entries *entries, const struct type *record);
