// Finds the file that a recorded process has mapped.
#pragma once

#include "process/address_space.h"
#include "symbolize/common/finder.h"

// For a file or the vDSO. The finder owns the result. NULL if it is not found.
struct elf_file *mapped_file_find(struct finder *finder, const struct mapping *mapping,
                                  uint32_t pid);
