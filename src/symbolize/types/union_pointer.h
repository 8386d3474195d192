// The type of a pointer that was loaded from a union whose members point to different types. The
// load cannot tell which member is meant, but an access through the pointer often fits only one.
#pragma once

#include "symbolize/types/member_path.h"
#include "symbolize/types/value.h"

// Both take a value that has an `origin`.

// For an access at that address: a pointer to the only type that it can be to, or else the address.
struct value union_pointer_resolve(const struct value *address, const struct access_shape *shape);

// Whether one of the union's members would make it the same as `typed`.
bool union_pointer_may_be(const struct value *pointer, const struct value *typed);
