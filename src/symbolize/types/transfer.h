// Runs one instruction on what is known of the registers and the stack.
#pragma once

#include "base/intern_table.h"
#include "symbolize/types/evaluator.h"

// At `node`, a variable or a call gave a type to the unknown of a struct identity.
struct naming {
    uint32_t node, unknown;
    struct value pointer;
};

struct frame_place {
    bool is_taken;     // Some instruction takes its address.
    bool has_escaped;  // The word there overlaps an object in `escaped`.
    uint32_t compared; // With how many of those.
};

// What the instructions of one function share.
struct transfer {
    struct evaluator evaluator;
    struct intern_table *escaped;      // The anchor, offset and size of what a callee may write to.
    struct intern_table *frame_places; // Of struct frame_place, by anchor and offset.
    GArray *namings;                   // Of struct naming. NULL unless they are wanted.
};

// Unknowns are numbered by the instruction where they first appear.
#define UNKNOWNS_PER_NODE 32
static inline uint32_t unknown_number(uint32_t node, unsigned index)
{
    return (node + 1) * UNKNOWNS_PER_NODE + index;
}

// These are called before an instruction runs. The second says that a register holds `claim`, and
// so do its copies. The first does that for each variable that is in a register there.
void transfer_seed(const struct transfer *transfer, uint32_t node, struct state *state);
void transfer_claim(const struct transfer *transfer, uint32_t node, enum place place,
                    const struct value *claim, struct state *state);

void transfer_run(struct transfer *transfer, uint32_t node, struct state *state);
