// The type and member that samples accessed, as their instruction tells. docs/types.md has the
// method.
#pragma once

#include "aggregate/profile.h"

// Whether a site of this precision is the very instruction that made the access.
static inline bool precision_has_access(enum precision precision)
{
    return precision == PRECISION_INSTRUCTION || precision == PRECISION_LIKELY;
}

// Never NULL. It is UNTYPED_INEXACT unless the cell's site is one instruction. Only the site and
// the precision of the cell are read.
const struct typed_access *cell_access(struct resolver *resolver, const struct cell *cell);

// Each says that cell_access() will be called: for one cell, or for all of a profile that are not
// hidden. Many at once are found faster than one by one.
void cell_expect_access(struct resolver *resolver, const struct cell *cell);
void cells_expect_accesses(struct resolver *resolver, const struct profile *profile);

// Its type, or else what stands in its place, such as "[spill]" or "[no type: untyped pointer]".
const char *access_type_label(const struct typed_access *access);

// Its member, or else its type, or else a label such as "[spill]". NULL if nothing is known.
const char *access_label(const struct typed_access *access);

// The member, for a sample that also has an object. A global's own name, such as "queues[1].tail",
// says more than its type's. NULL if there is neither.
const char *access_member(const struct typed_access *access, const struct object *object);

// Why it has no type, as a word for programs. NULL if it has one.
const char *access_untyped_word(const struct typed_access *access);
