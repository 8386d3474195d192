// Which seeds hold at each instruction, and what they say of each register together.
#pragma once

#include "symbolize/types/flow_graph.h"
#include "symbolize/types/value.h"

struct seed_set {
    uint16_t claimed; // A bit for each register that has an entry in `claims`.
    struct register_claim {
        const struct type *type; // NULL if the seeds contradict each other.
        uint64_t offset;
    } claims[PLACE_REGISTERS];
    uint32_t count;
    const struct seed *seeds[]; // Those of larger types first.
};

struct seed_sets {
    const struct seed_set **by_node;
    GPtrArray *owned; // All their memory, which the caller frees.
};

// False if there are too many. `seeds` outlives the sets.
bool seed_sets_init(struct seed_sets *sets, const struct flow_graph *graph, const GArray *seeds);

static inline struct value register_claim_value(struct register_claim claim)
{
    return claim.type ? value_pointer(claim.type, claim.offset) : (struct value){VALUE_CONFLICT};
}
