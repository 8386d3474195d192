// Adds up a profile's samples by struct, and within a struct by member.
#pragma once

#include "session/session.h"

// Bytes of one member that are accessed together. A struct within a struct may have several.
struct member_span {
    uint32_t member;
    uint64_t offset, size; // From the start of the member.
    struct sums sums;      // Of all accesses that touch it.
    bool is_hot;
};

struct member_usage {
    struct tally *tally; // Of the accesses that begin in it. NULL if there are none.
    uint32_t reads, writes;
    bool indexed; // It has an array longer than a cache line, and any element may have been used.
};

struct type_usage {
    const struct type_layout *layout;
    const struct cell *costliest;
    struct sums sums;
    struct member_usage *members; // One for each of the layout.
    struct member_usage unplaced; // Accesses that name no member.
    GArray *spans;
    struct intern_table *span_keys; // Finds a span by member and offset, until they are sorted.
    GPtrArray *cells;               // Those that access it.
    GHashTable *sites;              // The set of their sites.
};

static inline bool type_usage_is_in_kernel(const struct type_usage *usage)
{
    return usage->costliest->site.image->kernel;
}

// Of struct type_usage, the costliest first. Two types of one name but of different layouts are two
// entries. It leaves out the sites that have less than `floor` of both the cost and the samples.
GPtrArray *type_usages_create(const struct catalog *catalog, const struct profile *profile,
                              double floor);

// The first member that an access touches, or NULL.
const struct layout_member *layout_member_of(const struct type_layout *layout,
                                             const struct typed_access *access);

// Its name, or else its type. It is never NULL.
const char *layout_member_label(const struct layout_member *member);
