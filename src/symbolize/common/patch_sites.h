// Where an x86-64 kernel or module rewrites its own code, so that its file does not tell what ran.
//
// Only alternatives and jump labels are listed here. The sites of ftrace, static calls, retpolines
// and paravirt are calls in the file, and the timer never steps back over a call in the kernel. A
// jump to a return thunk leaves its function, patched or not, and a lock prefix becomes another
// prefix of the same access.
#pragma once

#include "base/intern_table.h"
#include "symbolize/common/elf_file.h"

// The set of the file's addresses just before which patching may change what runs. NULL if the
// file's tables are not understood.
struct intern_table *patch_sites_read(struct elf_file *file);

// Gives each address that the kernel may turn into a jump its target, as a uint64_t.
void patch_sites_list_jump_labels(struct elf_file *file, struct intern_table *targets);
