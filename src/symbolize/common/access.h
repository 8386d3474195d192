// What an instruction accesses, as its code and debug information tell. docs/types.md has the
// method.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// No size or offset is larger.
#define TYPE_SIZE_MAX (UINT64_C(1) << 48)
#define BIT_FIELD_SIZE_MAX 128

// Follows the type's name in `member`, for Go's test of a pointer, which is to no member.
#define NIL_CHECK_SUFFIX " (nil check)"

// Why an access has no type.
enum untyped {
    TYPED,
    UNTYPED_NO_DEBUG_INFO,   // Its function has none, or is not x86-64 code.
    UNTYPED_NO_ACCESS,       // The file has no instruction with a memory operand at that place.
    UNTYPED_INEXACT,         // The sample does not tell which instruction it was.
    UNTYPED_STACK,           // A spill, a local variable or a return address.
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
    bool is_record;     // `type` is a struct, class, union or Rust enum, and so has a layout.
    bool reads, writes; // Both, for such as an addition to memory.
    // If `type` is a union or a Rust enum: a bit for each member of its layout that the access may
    // use. 0 if only `member` can tell.
    uint64_t alternatives;
};

enum source_language {
    LANGUAGE_OTHER, // Or not known.
    LANGUAGE_C,
    LANGUAGE_CXX,
    LANGUAGE_RUST,
    LANGUAGE_GO,
    LANGUAGE_COUNT,
};

// For archives and JSON: NULL, "c", "c++", "rust" and "go".
extern const char *const language_names[LANGUAGE_COUNT];

enum member_access {
    ACCESS_PUBLIC,
    ACCESS_PROTECTED,
    ACCESS_PRIVATE,
    ACCESS_COUNT
};

struct layout_member {
    const char *name; // NULL for a base class, and for a struct or union that has none.
    const char *type; // Such as "struct list_head", "const char *", "long[5]" or "Vec<Item>".
    // The member as source in the layout's language, without the ";" or "," that follows it:
    // "const char *name", "public Tagged", "history: [u64; 22]", "limit int64", or for a variant
    // "Move { dx: u32, dy: u32 }". NULL for a vtable pointer, for an enum's tag, in the archive
    // of an older release, and where the debug information does not allow one.
    const char *declaration;
    // In bytes. A bit-field has those of the bytes that hold its bits. A base class, or a member
    // with [[no_unique_address]], is without the tail padding that later members reuse. A variant
    // spans its own fields, from the first byte to the last.
    uint64_t offset, size;
    uint64_t data_size; // Of a variant: the sum of its fields' sizes. Otherwise 0.
    uint32_t alignment;
    uint32_t bit_offset, bit_size; // From the low bit of the byte at `offset`. 0 for no bit-field.
    enum member_access access;     // Other than ACCESS_PUBLIC only in C++.
    bool is_base;
    // It cannot move: a base class, a vtable pointer, an array of open length, or in C a struct
    // that is the first member.
    bool is_fixed;
    bool is_empty;   // Its type has no data, and it takes no room. Its size is 0.
    bool is_aligned; // The source asks for `alignment`, and `declaration` says so.
    bool is_tag;     // It tells which variant a Rust enum holds. Its name is "tag".
    bool is_niche;   // The tag is stored in unused values of a field, and so overlaps a variant.
};

// The direct members of a struct, class or union, in order of their offsets. Interned.
//
// A Rust enum has its tag first, unless it has only one variant, and then a member for each variant
// in the order of the source. These overlap, as in a union. layout_is_accessed() tells which
// members an access uses.
struct type_layout {
    const char *name;    // As in struct typed_access.
    const char *keyword; // "struct", "class", "union" or "enum".
    uint64_t size;
    uint32_t alignment;
    uint32_t asked_alignment; // What the source asks for on the struct itself, or 0.
    enum source_language language;
    bool is_typedef; // It has no name but that of a typedef: `typedef struct { ... } name`.
    uint32_t count;
    struct layout_member members[];
};

// Whether an access to the layout's type uses a member, or in a union or enum may use it. It does
// if their bytes and bits overlap. Of the members of a union or enum, only the access's
// `alternatives` count: for "Event.Tick|Dump", the variants Tick and Dump.
bool layout_is_accessed(const struct type_layout *layout, const struct layout_member *member,
                        const struct typed_access *access);
