// Writes a sample anew, with fewer fields or other values.
#pragma once

#include "perfdata/sample_parser.h"

// What replaces a sample's own fields, where the new attr has them.
struct sample_edits {
    uint64_t address;
    const uint64_t *chain;
    uint64_t chain_size;
    bool clears_raw;    // Its raw data becomes zeros.
    uint64_t stack_top; // All that is left of the stack. With 0, nothing is.
    // The one register of PERF_SAMPLE_REGS_INTR. With PERF_SAMPLE_REGS_ABI_NONE, there is none.
    uint64_t abi, flags;
};

// Appends the new sample to `out`. `record` has been parsed with the attr `from`. `to` is the same
// but for the edited fields, and has no user registers, vector registers or AUX data. False, with
// nothing appended, if the result would be too long for a record.
bool sample_edit(const uint8_t *record, const struct perf_event_attr *from,
                 const struct perf_event_attr *to, const struct sample_edits *edits,
                 GByteArray *out);
