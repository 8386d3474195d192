// Writes a proposed struct as source in its own language. Static assertions after it stop the build
// if a later change moves a hot member to another cache line.
#pragma once

#include "views/layout/proposal.h"

// NULL if the members do not explain the struct's layout. The caller frees it.
char *source_of_proposal(const struct proposal *proposal);

// A member's declaration. Where the debug information gave none, it is made from the type and the
// name. The caller frees it.
char *source_declaration(const struct layout_member *member);

// As Markdown names it: "c", "cpp", "rust" or "go".
const char *source_language(const struct type_layout *layout);
