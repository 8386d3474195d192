// The mappings of one process, or of the kernel, through time.
#pragma once

#include "process/image.h"
#include "process/vma.h"

#define STILL_ALIVE UINT64_MAX

// All or part of a mapping, and the span of timestamps in which it was in force.
struct mapping {
    uint64_t start, end;
    uint64_t born, died;
    struct site first;     // The site of `start`, in a space of code.
    const struct vma *vma; // In a space of data. NULL where an old mapping is known to be gone.
};

static inline struct site mapping_site(const struct mapping *mapping, uint64_t address)
{
    return (struct site){mapping->first.image, mapping->first.offset + (address - mapping->start)};
}

struct address_space;

struct address_space *address_space_create(void);
void address_space_destroy(struct address_space *space);

// What a fork inherits.
struct address_space *address_space_copy(const struct address_space *space);

// Ends whatever the mapping overlaps. Mappings must come in order of birth. Those that died before
// `horizon` are forgotten.
void address_space_map(struct address_space *space, const struct mapping *mapping,
                       uint64_t horizon);

// Maps only those parts of the range that are free.
void address_space_map_beneath(struct address_space *space, const struct mapping *mapping);

// NULL if nothing was mapped there then. Valid until the next change.
const struct mapping *address_space_find(const struct address_space *space, uint64_t address,
                                         uint64_t timestamp);

// The mappings in force at a time that are nearest to an address: the last that ends at or below
// it, and the next. Each may be NULL.
void address_space_around(const struct address_space *space, uint64_t address, uint64_t timestamp,
                          const struct mapping *around[2]);

// How many mappings it remembers.
size_t address_space_size(const struct address_space *space);
