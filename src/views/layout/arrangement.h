// Orders a struct's members, and places them as a compiler for x86-64 does.
#pragma once

#include "symbolize/common/access.h"

enum heat {
    HEAT_HOT,
    HEAT_WARM, // It has few samples, or may be used unseen.
    HEAT_COLD,
};

// Where a member should go.
struct constraint {
    enum heat heat;
    // Members with the same number stay together. Each group but 0 begins a new cache line.
    uint32_t group;
};

struct placement {
    uint32_t member; // Its index in the layout.
    uint64_t offset, size;
    uint32_t bit_offset;
    bool starts_line; // It needs alignas(64).
};

struct arrangement {
    uint64_t size;
    uint32_t count;
    struct placement placements[]; // In order of declaration.
};

// The struct as it is now.
struct arrangement *arrangement_present(const struct type_layout *layout);

// Whether the members alone explain their offsets and the size, and the fixed ones are at the two
// ends. It is false for a packed struct, for unnamed padding and for virtual base classes.
bool layout_can_be_reordered(const struct type_layout *layout);

// Only for a layout that can be reordered. There is a constraint for each member.
struct arrangement *arrangement_create(const struct type_layout *layout,
                                       const struct constraint *constraints);

// The number of bits that no member uses before placement `index`. With `count`, it is the padding
// at the end. Call it for each index in turn, with `*end` at 0 first.
uint64_t arrangement_hole(const struct arrangement *arrangement, const struct type_layout *layout,
                          uint32_t index, uint64_t *end);
