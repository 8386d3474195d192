// Runs the call frame instructions of a function, which say how its frame changes as it executes.
#pragma once

#include "symbolize/unwind/entries.h"
#include "symbolize/unwind/rule.h"

// The rule at an address that the entry covers. False if the instructions are damaged.
bool frame_program_run(const struct frame_section *section, const struct frame_entry *entry,
                       uint64_t address, struct unwind_rule *rule);
