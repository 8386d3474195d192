// Writes members and their types as source code, in the language of their record. All text is
// interned.
#pragma once

#include "symbolize/dwarf/type_table.h"

// As `type` and `declaration` of struct layout_member. The second lacks [[no_unique_address]],
// which debug information does not tell.
const char *declarations_type(struct type_table *table, enum source_language language,
                              const struct type *record, const struct field *field);
const char *declarations_member(struct type_table *table, enum source_language language,
                                const struct type *record, const struct field *field);

enum member_access declarations_access(const struct type_table *table, const struct type *record,
                                       const struct field *field);
