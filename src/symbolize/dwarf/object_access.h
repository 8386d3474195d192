// Gives libdwarf an ELF file's mapped sections, which takes milliseconds where its own reader takes
// seconds. All that differs between its two APIs, 20210528 and 0.9 on, is in object_access.c.
#pragma once

#include "symbolize/common/elf_file.h"

#include <dwarf.h>
#include <libdwarf.h>

enum dwarf_view {
    VIEW_WHOLE,
    VIEW_SPLIT, // A .dwo or .dwp file.
    // To reach a unit, libdwarf parses the abbreviations of all units before it, and keeps them.
    // This view shows it one unit at a time. It is only for files without .debug_addr.
    VIEW_ONE_UNIT,
};

struct object_access;

// `elf` outlives the result, which lives until the process exits.
struct object_access *object_access_create(struct elf_file *elf, enum dwarf_view view);

// Returns libdwarf's status.
int object_access_open(struct object_access *access, Dwarf_Debug *debug, Dwarf_Error *error);
void object_access_close(Dwarf_Debug debug, Dwarf_Error *error);

uint8_t object_access_address_size(const struct object_access *access);

// The bytes that libdwarf sees as .debug_info. A VIEW_ONE_UNIT sets them for each unit.
struct span object_access_info(const struct object_access *access);
void object_access_set_info(struct object_access *access, struct span info);
