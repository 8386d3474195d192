// Fills the table of decoded code that bursts run from. A burst ends at code that the table lacks,
// and says where. This decodes from there on, so it needs no list of functions.
#pragma once

#include "record/code/live_code.h"
#include "record/latency/burst_program.h"

struct code_table {
    struct burst_maps maps; // The memory that they point to begins as zeros.
    uint32_t step_count;
};

// For a burst of thread `tid` that ended with END_NOT_DECODED. Follows branches and calls until
// about `most` instructions have been added, and returns how many were.
unsigned code_table_add(struct code_table *table, struct live_code *code, uint32_t tid,
                        const struct burst *burst, unsigned most);
