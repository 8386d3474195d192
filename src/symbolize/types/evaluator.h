// Works out the operands and addresses of an instruction, from the state before it and from the
// function's variables. It changes nothing.
#pragma once

#include "symbolize/types/seed_sets.h"
#include "symbolize/types/value.h"

struct evaluator {
    const struct function_info *function;
    const struct flow_graph *graph;
    const struct seed_sets *seeds;
    uint32_t prologue_end;   // The instruction that makes room in the frame, or NO_NODE_INDEX.
    struct value body_stack; // The stack pointer after that.
};

static inline const struct effect *evaluator_effect(const struct evaluator *evaluator,
                                                    uint32_t node)
{
    return &evaluator->graph->nodes[node].effect;
}

struct value evaluator_operand(const struct evaluator *evaluator, uint32_t node, enum place place,
                               const struct state *state);

// The address of the memory operand, with `base` as its base register.
struct value evaluator_address(const struct evaluator *evaluator, uint32_t node, enum place base,
                               const struct state *state);

// A pointer to the object at that address, from variables and seeds, or else the address.
struct value evaluator_object(const struct evaluator *evaluator, uint32_t node, enum place base,
                              const struct state *state);

// The same, for any address in the stack frame.
struct value evaluator_frame_object(const struct evaluator *evaluator, uint32_t node,
                                    const struct value *address, const struct state *state);

// A VALUE_STATIC as a pointer into its variable, where that has a type. Others stay as they are.
struct value evaluator_resolve_static(const struct evaluator *evaluator, const struct value *value);

// The pointer that the word at `object` holds by its declared type. Unknown if it is no pointer.
struct value evaluator_declared_pointer(const struct value *object);

// As value_merge(), which cannot tell the variables at two addresses apart.
struct value evaluator_merge(const struct evaluator *evaluator, const struct value *a,
                             const struct value *b);
