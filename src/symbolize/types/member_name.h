// Puts the path to a member into words. All text is interned.
#pragma once

#include "symbolize/types/member_path.h"

#include <glib.h>

// The step whose type names the access: the first, unless that is an array or a library's
// container.
const struct path_step *member_name_root(const struct member_path *path);

// As in struct typed_access, or NULL. `object` names the path's first step, as "table" or
// "symbol.name[]", and may be NULL. It is used where the type has no name, or no members.
const char *member_name(const struct member_path *path, const char *object);

// Such as "order", "char *" or "(anonymous struct)".
const char *member_type_name(const struct type *type);

// Appends such as ".queue[3].head" to `text`, for an offset in a variable. Of the members of a
// union, and of bit-fields that share a byte, the first is named.
void member_name_in_variable(const struct type *type, uint64_t offset, GString *text);
