// Where a variable is: the few forms of expression that tell a type.
#pragma once

#include "perfdata/cursor.h"
#include "symbolize/dwarf/dwarf_file.h"

// In place of a register's number.
#define FRAME_BASE 0xffff
#define CALL_FRAME_BASE 0xfffe

// The part of a variable from `start` on is given by `base` + `before`, or with `loads` by the word
// at that address plus `after`. That is its value with `is_value`, and otherwise its address.
struct piece {
    bool understood, loads, is_value;
    uint64_t base, before, after;
    uint64_t start, size; // The size is 0 for the whole variable.
};

// Replaces `piece`, which begins as zeros, with the next one. False at the end.
bool locations_next_piece(struct cursor *expression, struct piece *piece);

// The address of a global variable, counted from TLS_BASE for a thread-local one. Otherwise 0.
uint64_t locations_address(struct dwarf_file *file, Dwarf_Die entry);

// False for a member that has no fixed offset, such as a virtual base.
bool locations_member_offset(struct dwarf_file *file, Dwarf_Die entry, uint64_t *offset);
