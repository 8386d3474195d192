// Follows references between entries, which may lead to other units and files.
#pragma once

#include "symbolize/dwarf/dwarf_file.h"

struct entry_ref {
    struct dwarf_file *file;
    uint64_t unit;   // The offset of its unit's header, if `file` shows one unit at a time.
    uint64_t offset; // 0 for no entry.
};

struct entries {
    struct dwarf_file *whole;
    struct dwarf_file *shared; // From dwz, or NULL.
    struct span section;       // .debug_info.
};

// NULL for no entry. It may move a view to another unit, so no other entry may be open.
Dwarf_Die entries_open(const struct entries *entries, struct entry_ref ref);

// `entry` is open, and in the same unit as `near`.
struct entry_ref entries_ref(struct entry_ref near, Dwarf_Die entry);
struct entry_ref entries_follow(const struct entries *entries, struct entry_ref near,
                                Dwarf_Die entry, Dwarf_Half name);

// What a variable, parameter or function says of itself, or else its origins do.
struct declared {
    struct entry_ref type;
    const char *name; // Interned, or NULL.
    bool never_returns;
    bool is_result; // Go describes a result as a parameter.
};

struct declared entries_declared(const struct entries *entries, struct entry_ref ref);

// Their offsets, as uint64_t.
GArray *entries_children(const struct entries *entries, struct entry_ref ref);

// The type of the first child with this tag, and this name unless that is NULL.
struct entry_ref entries_type_of_child(const struct entries *entries, struct entry_ref ref,
                                       unsigned tag, const char *name);

// That of the entry's unit.
enum source_language entries_language(const struct entries *entries, struct entry_ref ref);
