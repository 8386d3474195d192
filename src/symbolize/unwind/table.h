// The unwind tables of one x86-64 binary: .eh_frame and .debug_frame. They may be damaged in any
// way.
#pragma once

#include "symbolize/unwind/rule.h"

struct unwind_table;

// `debug` is the binary's separate debug file, or NULL. The table copies what it needs, so the
// files may be closed or overwritten afterwards. It never changes, and threads may share it.
struct unwind_table *unwind_table_create(struct elf_file *binary, struct elf_file *debug);
void unwind_table_destroy(struct unwind_table *table);
DEFINE_CLEANUP(unwind_table)

// The rule for the instruction at a file offset. False if there is none.
bool unwind_table_find(const struct unwind_table *table, uint64_t offset, struct unwind_rule *rule);

// The offsets of the function around a file offset. False if the tables have none.
bool unwind_table_function(const struct unwind_table *table, uint64_t offset, uint64_t *start,
                           uint64_t *end);
