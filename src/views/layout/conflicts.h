// Finds how the objects of a struct take part in contended cache lines. Two members conflict if one
// thread writes one of them, while another thread uses the other in the same object.
#pragma once

#include "views/layout/arrangement.h"
#include "views/layout/usage.h"

struct member_conflict {
    uint32_t written, other; // Members.
};

struct conflicts {
    GArray *pairs; // Of struct member_conflict.
    // The cost of the struct's accesses in contended lines, as shares of the profile's cost:
    double of_pairs;      // Those that make the pairs.
    double of_neighbours; // Those whose line another thread uses for something outside the object.
    double of_all;
};

// `lines` are from sharing_find(). It changes `constraints`: a member that is written in such a
// line gets a group, and becomes hot, as does a member that conflicts with it.
struct conflicts conflicts_find(struct resolver *resolver, const struct profile *profile,
                                const struct type_usage *usage, const GArray *lines,
                                struct constraint *constraints);
