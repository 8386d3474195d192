// Runs a DWARF line program. libdwarf 20210528 begins each DWARF 5 sequence in file 0, where the
// standard says 1, and its rows do not show whether that was meant. It is also ten times slower.
#pragma once

#include "symbolize/common/elf_file.h"

// The file of a row that ends a sequence. That row's line is the one that the sequence began with.
#define END_OF_SEQUENCE UINT32_MAX

struct line_row {
    uint64_t address;
    uint32_t file, line;
};

// Appends the rows of the program at `offset` in .debug_line, one for each address, and whole
// sequences only. Returns the program's DWARF version, or 0 if it is damaged. Also appends to
// `md5s` each file's MD5 as new hexadecimal text, or NULL, if the program's header lists them.
unsigned line_program_run(struct span section, uint64_t offset, GArray *rows, GPtrArray *md5s);
