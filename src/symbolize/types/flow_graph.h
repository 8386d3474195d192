// A function's instructions, and which can follow which.
#pragma once

#include "symbolize/types/function_info.h"

#define INSTRUCTIONS_MAX 65536
#define NO_NODE_INDEX UINT32_MAX

struct node {
    struct effect effect;
    // What can come next, or NO_NODE_INDEX. The first is the following instruction.
    uint32_t successors[3];
    uint32_t predecessors; // How many.
    bool is_target;        // Of a jump.
    bool exits;            // It may leave the function, other than by a call that never returns.
    struct callee callee;  // Of a direct call, or of a jump out of the function.
    struct special_function special;
};

struct flow_graph {
    struct node *nodes; // By address. The caller frees them.
    uint32_t count, entry;
};

// False if the function has too many instructions. The graph has none if it cannot be decoded.
bool flow_graph_init(struct flow_graph *graph, const struct function_info *function);

// The first instruction at or after an address. It may be `count`.
uint32_t flow_graph_first_from(const struct flow_graph *graph, uint64_t address);

// The instruction that starts at an address, or NO_NODE_INDEX.
uint32_t flow_graph_find(const struct flow_graph *graph, uint64_t address);
