// The types of a program, without typedefs and qualifiers. A reference is a pointer, and an enum is
// an integer, or a union if its variants have data. Members are read when they are first asked for,
// since most never are.
#pragma once

#include "symbolize/common/access.h"

#include <stddef.h>

// Damaged types may be cyclic, so every walk stops at this depth.
#define TYPE_DEPTH_MAX 32

#define WORD sizeof(uint64_t) // The size of a pointer and of a register, in x86-64 code.

enum type_kind {
    TYPE_VOID, // Or not understood.
    TYPE_INTEGER,
    TYPE_FLOAT,
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_STRUCT,
    TYPE_UNION,
    TYPE_FUNCTION,
};

struct type;

// A member or base class of a record, or a parameter of a function.
struct field {
    uint64_t offset;
    const char *name;              // Interned. NULL if it has none.
    uint32_t bit_offset, bit_size; // From the low bit of the byte at `offset`. 0 for no bit-field.
    uint32_t alignment;            // That the source asks for, or 0.
    bool is_base;
    bool is_internal;        // It is a library's own, and its name tells a user nothing.
    const struct type *type; // Use type_of_field().
};

// Fills in what is read on demand.
struct type_reader {
    void (*read_fields)(struct type_reader *reader, struct type *type);
    void (*read_field_type)(struct type_reader *reader, const struct type *type,
                            struct field *field);
};

struct type {
    enum type_kind kind;
    const char *name; // Interned, and with its namespaces. NULL if it has none.
    uint64_t size;
    const struct type *target; // What a pointer points to, an array holds or a function returns.
    uint64_t count;            // Of an array's elements. 0 if it is not known.
    uint32_t alignment;        // That the source asks for, or 0. Use type_alignment().
    enum source_language language; // Of a record, array or base type.
    bool of_library;               // It is a container or wrapper of the language's own library.
    bool is_typedef;               // It is a record whose only name is that of a typedef.
    bool is_element; // A slice or Vec points to it, so an access past its end is to the next one.
    // It is a Rust enum: a union with a struct for each variant. With `has_tag`, a struct that
    // holds only the tag comes before those.
    bool is_enum, has_tag;
    bool is_node; // It is made up, for the node of a list or map: links, then a value.
    // For the array of control bytes of Rust's hash table: the type of the elements, which lie
    // before it.
    const struct type *elements_before;

    // A declaration may gain its size, and lose `declared_only`, when the fields are read.
    bool declared_only;
    struct type_reader *reader;
    bool has_fields; // They have been read. Use type_fields().
    uint32_t field_count;
    struct field *fields; // In order of their offsets.
};

extern const struct type void_type;

static inline bool type_is_record(const struct type *type)
{
    return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

static inline bool type_is_scalar(const struct type *type)
{
    return type->kind == TYPE_INTEGER || type->kind == TYPE_FLOAT || type->kind == TYPE_POINTER;
}

static inline bool type_is_of_rust_or_go(const struct type *type)
{
    return type->language == LANGUAGE_RUST || type->language == LANGUAGE_GO;
}

// Reads them, so that `field_count` is valid.
const struct field *type_fields(const struct type *type);
const struct type *type_of_field(const struct type *type, const struct field *field);

// Each unit has its own copy of a type, so they are compared by name and size.
bool type_equal(const struct type *a, const struct type *b);

// A class with no members, which may share its address with anything.
bool type_is_empty(const struct type *type);

// For an enum that `has_tag`: whether the tag is stored in unused values of a variant's field.
bool type_has_niche(const struct type *type);

// Two pointers to its own type, as in the kernel's list_head.
bool type_is_list_links(const struct type *type);

// Whether it is, or ends with, an array of open length.
bool type_is_open(const struct type *type);

// Debug information has an alignment only where the source asks for one, so these work it out.
uint32_t type_alignment(const struct type *type);
uint32_t type_field_alignment(const struct type *type, const struct field *field);

// Whether the source asks for more alignment than the field's type has.
bool type_field_is_aligned(const struct type *type, const struct field *field);

// How many bytes a field takes. UINT64_MAX for one of open length.
uint64_t type_field_size(const struct type *type, const struct field *field);

// The index of the first field that may hold the byte at `offset` or a later one.
uint32_t type_first_field_at(const struct type *type, uint64_t offset);

// The first field that holds the byte at `offset`, or NULL.
const struct field *type_field_at(const struct type *type, uint64_t offset);

// If a stride steps through an array of `type`, reduces the offset to that within one element, and
// the stride to 0.
void type_step_through(const struct type *type, uint64_t *offset, uint64_t *stride);

// Whether `outer` has an `inner` at `offset` plus any multiple of `stride`, or is one.
bool type_holds(const struct type *outer, uint64_t offset, uint64_t stride,
                const struct type *inner);
