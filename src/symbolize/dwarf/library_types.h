// What is known of the containers and wrappers of each language's own library: which they are, and
// what their untyped pointers point to.
#pragma once

#include "symbolize/dwarf/type_table.h"

// Whether the record of this name is one of them. The name may be NULL.
bool library_has(enum source_language language, const char *name);

// Whether a field of this name is internal to the library. The name may be NULL.
bool library_hides(const struct type *record, const char *name);

// Whether it is a buffer of bytes that holds one value of its template argument.
bool library_is_buffer(const char *name);

// The type that a field of such a record really has. `field->type` is the declared one.
const struct type *library_field_type(struct type_table *table, const struct type *record,
                                      const struct field *field);
