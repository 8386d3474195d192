// The types of one file's accesses and variables. It reads what the analysis of a function needs.
#pragma once

#include "symbolize/common/access.h"
#include "symbolize/dwarf/debug_info.h"

struct typed_code;

// It lives until the process exits: see helpers.h.
struct typed_code *typed_code_create(struct debug_info *info);

// `code` is the file that has the instruction at `address`, the same in each call. Text in the
// results is interned. It is fastest to ask in order of address.
struct typed_access typed_code_access(struct typed_code *typed, struct elf_file *code,
                                      uint64_t address);

// NULL unless that access is to a record. The caller frees it.
struct type_layout *typed_code_layout(struct typed_code *typed, struct elf_file *code,
                                      uint64_t address);

// Appends such as ".queue[3].head" for an offset in the variable that starts at `start`. Returns
// the size of an element if the variable is an array, and else 0. The first call reads every unit.
uint64_t typed_code_member(struct typed_code *typed, uint64_t start, uint64_t offset,
                           GString *path);
