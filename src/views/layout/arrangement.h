// Orders a struct's members, and places them as a compiler for x86-64 does.
#pragma once

#include "symbolize/common/access.h"

#include <string.h>

enum heat {
    HEAT_HOT,
    HEAT_WARM, // It has few samples, or the timer may have missed its use.
    HEAT_COLD,
};

// Where a member should go.
struct constraint {
    enum heat heat;
    // Members with the same number stay together. Each group but 0 begins a new cache line.
    uint32_t group;
    bool is_written;
};

struct placement {
    uint32_t member; // Its index in the layout.
    uint64_t offset, size;
    uint32_t bit_offset;
    bool starts_line; // It shares no cache line with the members before it.
};

struct arrangement {
    uint64_t size;
    bool has_own_lines; // An object shares no cache line with its neighbours in memory.
    uint32_t count;
    struct placement placements[]; // In order of declaration.
};

// The struct as it is now.
struct arrangement *arrangement_present(const struct type_layout *layout);

// The present order, with the struct aligned or padded so that it has its cache lines to itself.
struct arrangement *arrangement_with_own_lines(const struct type_layout *layout);

// A Rust enum with its largest variant in a Box, and that variant's index. The size is an upper
// limit, since rustc may find room for the tag in a field. NULL unless the size is at least halved.
struct arrangement *arrangement_with_box(const struct type_layout *layout, uint32_t *boxed);

static inline bool layout_is_enum(const struct type_layout *layout)
{
    return !strcmp(layout->keyword, "enum");
}

// Whether the language can align to a cache line. Go cannot, so there a line of padding does it.
bool layout_can_be_aligned(const struct type_layout *layout);

// Whether the members alone explain their offsets and the size, and the fixed ones are at the two
// ends. It is false for a packed struct, for unnamed padding and for virtual base classes.
bool layout_can_be_reordered(const struct type_layout *layout);

// Only for a layout that can be reordered. There is a constraint for each member. If one has a
// group, the result has its cache lines to itself.
struct arrangement *arrangement_create(const struct type_layout *layout,
                                       const struct constraint *constraints);

// The number of bits that no member uses before placement `index`. With `count`, it is the padding
// at the end. Call it for each index in turn, with `*end` at 0 first.
uint64_t arrangement_hole(const struct arrangement *arrangement, const struct type_layout *layout,
                          uint32_t index, uint64_t *end);
