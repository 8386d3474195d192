// What an instruction accesses, as its code and debug information tell. docs/types.md has the
// method.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// No size or offset is larger.
#define TYPE_SIZE_MAX (UINT64_C(1) << 48)
#define BIT_FIELD_SIZE_MAX 128

// Why an access has no type.
enum untyped {
    TYPED,
    UNTYPED_NO_DEBUG_INFO,   // Its function has none, or is not x86-64 code.
    UNTYPED_NO_ACCESS,       // The file has no instruction with a memory operand at that place.
    UNTYPED_INEXACT,         // The sample does not tell which instruction it was.
    UNTYPED_STACK,           // A spill, a saved register or a return address.
    UNTYPED_CANARY,          // The value that guards the stack.
    UNTYPED_COMPILER_DATA,   // A jump table, a constant or a slot of the global offset table.
    UNTYPED_POINTER,         // No variable, member or result gives the pointer a type.
    UNTYPED_CONTRADICTION,   // Two variables give it types that do not agree.
    UNTYPED_MISFIT,          // The access lies outside the type, or steps through it like no array.
    UNTYPED_DECLARED,        // The type is declared, and its members are not described.
    UNTYPED_UNRESOLVED_JUMP, // The function has a jump whose targets are not known.
    UNTYPED_TOO_LARGE,       // The function is past a limit.
    UNTYPED_COUNT,
};

// For each: a word for JSON and archives, and a phrase for people.
extern const struct untyped_name {
    const char *word, *phrase;
} untyped_names[UNTYPED_COUNT];

// Interned, like its strings: equal ones are the same pointer, in all images of a resolver.
struct typed_access {
    enum untyped untyped; // The rest is 0 unless this is TYPED.
    const char *type;     // Such as "order", "std::vector<Item>" or "char".
    // Such as "order.price", "shape.box.high.y", "bucket.counts[]", "flags.low|wanted" (one of
    // these), "point.x..y" (all of these) or "symbol.name[]" (what that pointer points to). An
    // inherited member begins with the class that declares it. NULL if only the type is known.
    const char *member;
    uint64_t type_size;
    // The bytes of `type` that it touches. In an array, they are those of the first element that it
    // may touch. The width is 0 if it is not known.
    uint64_t offset;
    uint32_t width;
    uint64_t bits;      // For bit-fields: which bits of those bytes it uses. Otherwise 0.
    bool is_record;     // `type` is a struct, class or union, and so has a layout.
    bool reads, writes; // Both, for such as an addition to memory.
};

struct layout_member {
    const char *name;      // NULL for a base class, and for a struct or union that has none.
    const char *type;      // As in a declaration: "u64", "struct list_head", "char *" or "long[5]".
    uint64_t offset, size; // In bytes. A bit-field has those of the bytes that hold its bits.
    uint32_t alignment;
    uint32_t bit_offset, bit_size; // From the low bit of the byte at `offset`. 0 for no bit-field.
    bool is_base;
    bool is_fixed; // It cannot move: a base class, a vtable pointer, or an array of open length.
};

// The direct members of a struct, class or union, in order of their offsets. Interned.
struct type_layout {
    const char *name;    // As in struct typed_access.
    const char *keyword; // "struct", "class" or "union".
    uint64_t size;
    uint32_t alignment;
    uint32_t count;
    struct layout_member members[];
};
