// Follows an access from a type down to the member that it touches, and puts that path into words.
// All text is interned.
#pragma once

#include "symbolize/types/type.h"

#include <glib.h>

struct access_shape {
    uint64_t width;
    uint64_t bits; // The only bits that it uses, or 0 for all.
    bool is_float;
};

struct path_step {
    const struct type *type;
    const struct field *field; // That led here. NULL for the root, and for an array's element.
    uint64_t offset;           // Of the access, in `type`.
};

enum path_end {
    END_MISFIT,
    END_DECLARED,
    END_WHOLE,   // At a scalar, or at something that cannot be taken apart.
    END_PADDING, // Between the members of the last step.
    END_SPAN,    // It covers all the chosen fields of the last step.
    END_ONE_OF,  // It uses one of them: they are bit-fields, or members of a union.
};

#define CHOSEN_MAX 64

struct member_path {
    enum path_end end;
    bool exact;                 // It ends at a scalar of the access's width and register class.
    const struct type *pointee; // Of the pointer there, or NULL. Void if a union has several.
    uint32_t first;             // The chosen fields are those from this index on...
    uint64_t chosen;            // ...that have a bit here.
    uint64_t width;             // Of the access.
    unsigned depth;             // At least 1.
    struct path_step steps[TYPE_DEPTH_MAX];
};

// The access is at `offset` plus any multiple of `stride`. The offset may be negative.
void member_path_find(const struct type *root, uint64_t offset, uint64_t stride,
                      const struct access_shape *shape, struct member_path *path);

static inline bool member_path_fits(const struct member_path *path)
{
    return path->end >= END_WHOLE;
}

// What the word at an offset of a type points to. NULL if it is no pointer.
const struct type *member_pointee(const struct type *type, uint64_t offset);

// Whether the name of a type says more of an access to it than the name of what points to it.
static inline bool member_type_names_access(const struct type *type)
{
    return type_is_record(type) && type->name && !(type->of_library && type_is_of_rust_or_go(type));
}

// The step whose type names the access: the first, unless that is an array or a library's
// container.
const struct path_step *member_name_root(const struct member_path *path);

// As in struct typed_access, or NULL. `object` names the path's first step, as "table" or
// "symbol.name[]", and may be NULL. It is used unless member_type_names_access().
const char *member_name(const struct member_path *path, const char *object);

// Such as "order", "char *" or "(anonymous struct)".
const char *member_type_name(const struct type *type);

// Appends such as ".queue[3].head" to `text`, for an offset in a variable. Of the members of a
// union, and of bit-fields that share a byte, the first is named.
void member_name_in_variable(const struct type *type, uint64_t offset, GString *text);
