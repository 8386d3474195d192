// Finds the members of a struct that share a cache line to their harm: one thread writes one of
// them, while another thread uses the other in the same object.
#pragma once

#include "views/layout/arrangement.h"
#include "views/layout/usage.h"

struct member_conflict {
    uint32_t written, other; // Members.
};

struct conflicts {
    GArray *pairs; // Of struct member_conflict.
    double share;  // Of the cost: their accesses in the contended lines.
};

// `lines` are from sharing_find(). It sets the heat and group in the constraints of those members.
struct conflicts conflicts_find(struct resolver *resolver, const struct profile *profile,
                                const struct type_usage *usage, const GArray *lines,
                                struct constraint *constraints);
