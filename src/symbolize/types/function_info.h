// What the debug information says of one function: the input of its analysis.
#pragma once

#include "symbolize/types/image_facts.h"
#include "symbolize/types/type.h"

#define BASE_CALL_FRAME PLACE_OTHER // The stack pointer before the call of the function.

// One location of a variable, over a range of code. The analysis starts from these, hence the name.
struct seed {
    uint64_t low, high; // An empty range holds at its address.
    enum {
        SEED_REGISTER, // `base` points `offset` bytes into a `type`.
        SEED_WORD,     // The word at `base` plus `at` does.
        SEED_OBJECT,   // A `type` lies at `base` plus `at`.
    } kind;
    enum place base;
    bool in_body; // `base` is the stack pointer as it is after the prologue.
    // A live reference points to this SEED_OBJECT. A variable that Rust has moved stays in scope,
    // although its place may hold something else.
    bool is_referenced;
    uint64_t at, offset;
    const struct type *type;
    const char *name; // Of a SEED_OBJECT. Interned, or NULL.
};

struct global_variable {
    const struct type *type; // NULL if it is not known.
    const char *name;        // Interned. NULL if there is no variable.
    uint64_t start;
};

struct callee {
    const struct type *signature; // NULL if it is not known.
    bool never_returns;
    bool may_be_rewritten; // The compiler may have changed its parameters.
    uint16_t clobbers;     // A bit for each register that it may change. 0 for the usual ones.
    // All but the first are for Go's runtime. The last three are passed the descriptor of a type.
    enum {
        RETURNS_AS_DECLARED,
        RETURNS_BARRIER_BUFFER, // In r11.
        RETURNS_DESCRIBED_TYPE, // A pointer to a value of that type.
        RETURNS_GROWN_SLICE,    // The same, as the first word of a slice.
        RETURNS_MAP_VALUE,      // A pointer to a value in a map of that type.
    } returns;
};

struct function_info {
    const struct image_facts *image;
    GArray *ranges; // Of struct address_range. The first begins at the entry point.
    GArray *seeds;  // Of struct seed.
    // It decides how calls pass values, and which registers they keep.
    enum source_language language;

    void *context;
    struct global_variable (*variable_at)(void *context, uint64_t address);
    // For the descriptor of a Go type: the type, or with `of_map` that of its values. Or NULL.
    const struct type *(*go_type_at)(void *context, uint64_t address, bool of_map);
    // For the call or tail call from `call` up to `next`. `target` may be 0, for none.
    struct callee (*callee_of)(void *context, uint64_t call, uint64_t next, uint64_t target);
};
