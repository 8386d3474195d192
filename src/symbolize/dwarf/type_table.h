// Reads types from their entries, each once.
#pragma once

#include "symbolize/dwarf/definitions.h"
#include "symbolize/dwarf/type_names.h"
#include "symbolize/types/type.h"

struct type_table;

// Gives the type that a field of a library's record really has. `field->type` is the declared one.
typedef const struct type *field_type_corrector(struct type_table *table, const struct type *record,
                                                const struct field *field);

// The arguments outlive it.
struct type_table *type_table_create(const struct entries *entries, struct definitions *definitions,
                                     field_type_corrector *correct);
void type_table_destroy(struct type_table *table);

const struct entries *type_table_entries(const struct type_table *table);
struct type_names *type_table_names(const struct type_table *table);

// Roughly the bytes that it holds.
size_t type_table_size(const struct type_table *table);

// Never NULL. The entry may also be a function's, for its signature.
const struct type *type_table_read(struct type_table *table, struct entry_ref ref);

// Adds a type that has no entry. Each field has its `type`.
const struct type *type_table_make(struct type_table *table, struct type type,
                                   const struct field *fields, uint32_t count);

// A copy of a record of this table with `is_element`. Any other type is returned as it is.
const struct type *type_table_element(struct type_table *table, const struct type *type);

// The entry of a record of this table, and that of one of its fields.
struct entry_ref type_table_entry(const struct type *type);
struct entry_ref type_table_field_entry(const struct type *type, const struct field *field);
