// How much of a report's cost has no type, and why.
#pragma once

#include "query/ranking.h"

struct untyped_share {
    double share;        // NAN where no types were looked up.
    enum untyped reason; // The one with the largest part of it. TYPED if the share is 0.
    double reason_share; // That part, as a share of the same whole.
    bool of_rows;        // The whole is the cost of the rows that name members, not all the cost.
};

// Of all the cost if the keys need every type anyway, and else of the rows that name their members.
struct untyped_share untyped_share_of(const struct ranking *ranking);

// Says that share, and whether the types that the profile has may be those of the wrong
// instruction.
void untyped_add_notes(struct untyped_share untyped, const struct profile *profile,
                       GPtrArray *notes);
