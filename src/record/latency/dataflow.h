// Turns the path of a burst into a graph that tells which instruction needs the result of which.
#pragma once

#include "record/latency/bpf/protocol.h"

#define LINE_SLOT_BITS 12
#define PAGE_SLOTS 509

// One instruction of the path. Nodes are numbered from 1, and a link of 0 leads to none.
struct node {
    const struct path_entry *entry;
    const struct step *step;
    uint16_t address_inputs[2], inputs[4];
    uint16_t store; // The last store to any of the bytes that it loads.
    uint16_t line;  // An index in `lines`, if it has an access.
    uint64_t bytes; // A bit for each byte of that line that it uses.
    bool loads, stores, prefetches;
    bool is_blocked; // Its `store` holds only some of its bytes, and so cannot pass them on.

    // Whoever runs the CPU model sets the rest.
    bool is_mispredicted;
    bool conflicts;            // It competes with the other such accesses for a few cache sets.
    uint16_t awaits;           // The access that brings its line, if that is another.
    uint32_t walk_ps, data_ps; // How much longer than an L1 hit its access takes.
};

struct touched_line {
    uint32_t number; // Its address over LINE_BYTES.
    uint16_t first;  // The node that touched it first.
    uint16_t accesses, writes;
    bool is_in_used_page;                 // An earlier line is in the same page.
    uint16_t last_stores[LINE_BYTES / 8]; // To each word.
    uint64_t used;                        // A bit for each byte.
    uint64_t usual_bytes;                 // Those of most of its accesses.
    uint32_t lead;                        // Of `usual_bytes` in a majority vote.
};

struct dataflow {
    uint16_t count, line_count;
    struct node nodes[PATH_MAX_LENGTH + 1];
    struct touched_line lines[PATH_MAX_LENGTH];
    uint16_t line_slots[1 << LINE_SLOT_BITS]; // A hash table. Each is an index plus one, or 0.
    uint32_t pages[PAGE_SLOTS];               // The number of the latest with each hash.
};

// `steps` is the table of code. The graph points into it and into the burst.
void dataflow_build(struct dataflow *flow, const struct burst *burst, const struct step *steps);

static inline bool node_has_access(const struct node *node)
{
    return node->loads || node->stores || node->prefetches;
}
