// Reads the entries of .eh_frame and .debug_frame. A frame description entry (FDE) covers one
// function, and refers to a common information entry (CIE) for what many functions share. Their
// call frame instructions say how its frame changes as it executes.
#pragma once

#include "base/cursor.h"
#include "symbolize/common/elf_file.h"
#include "symbolize/unwind/rule.h"

struct frame_section {
    struct span span;
    uint64_t address; // Of its first byte, once loaded.
    bool is_debug;    // It is .debug_frame.
};

// An FDE, with what its CIE says.
struct frame_entry {
    uint64_t start, size; // Of the code.
    uint64_t code_factor, data_factor;
    uint8_t encoding; // Of addresses: a DW_EH_PE_*.
    bool signal;
    struct cursor common_program, program;
};

// False if what is at `offset` is a CIE, or damaged.
bool frame_entry_read(const struct frame_section *section, size_t offset,
                      struct frame_entry *entry);

// The offset of the entry after the one at `offset`, or the section's size.
size_t frame_entry_next(const struct frame_section *section, size_t offset);

// Reads an address at a cursor within the section. An unknown encoding counts as an overrun.
uint64_t frame_take_address(const struct frame_section *section, struct cursor *cursor,
                            uint8_t encoding);

// The rule at an address that the entry covers. False if the instructions are damaged.
bool frame_program_run(const struct frame_section *section, const struct frame_entry *entry,
                       uint64_t address, struct unwind_rule *rule);
