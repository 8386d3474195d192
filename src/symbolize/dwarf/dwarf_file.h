// Reads the entries of one file's debug information, and their attributes, through libdwarf.
#pragma once

#include "perfdata/cursor.h"
#include "symbolize/common/access.h"
#include "symbolize/dwarf/object_access.h"
#include "symbolize/dwarf/skim.h"

// Go's own attributes.
#define AT_GO_KIND 0x2900
#define AT_GO_ELEMENT 0x2902
#define AT_GO_EMBEDDED_FIELD 0x2903
#define AT_GO_RUNTIME_TYPE 0x2904

enum lists {
    LISTS_OF_OLD_LOCATIONS, // Before DWARF 5.
    LISTS_OF_OLD_RANGES,
    LISTS_OF_LOCATIONS,
    LISTS_OF_RANGES,
    LISTS_COUNT,
};

struct dwarf_file {
    Dwarf_Debug debug;
    Dwarf_Error error; // Every call takes its address, and its status goes to dwarf_file_ok().
    unsigned failures;
    char *failure; // libdwarf's words for the first.
    struct elf_file *elf;
    uint64_t approached; // The end of the unit that dwarf_file_approach() stands on, or 0.
    struct object_access *access;
    struct open_unit *open_units; // Only with `one_unit`. The last that was shown comes first.
    bool one_unit, split;
    uint64_t start, end;            // The part of .debug_info that libdwarf sees.
    struct skim *skim;              // Of that part, with `one_unit`. It may be NULL.
    struct span lists[LISTS_COUNT]; // Their sections, once they are needed.
    // The root of the last unit, and its DW_AT_rnglists_base and DW_AT_loclists_base.
    uint64_t tables_unit, ranges_table, locations_table;
    GHashTable *skeletons; // Only with `split`.
    struct span addresses; // The same: the program's .debug_addr.
};

// `elf` outlives the result, whose `debug` is NULL on failure.
struct dwarf_file *dwarf_file_create(struct elf_file *elf, enum dwarf_view view);

// Lets the split unit whose root is at `unit` find its addresses. `root` is its skeleton, in
// `file`.
void dwarf_file_add_skeleton(struct dwarf_file *split, uint64_t unit, struct dwarf_file *file,
                             Dwarf_Die root);

size_t dwarf_file_address_size(const struct dwarf_file *file);

// `info` is .debug_info, and `unit` is the offset of a unit's header in it.
uint64_t dwarf_unit_end(struct span info, uint64_t unit);

// Moves a VIEW_ONE_UNIT to another unit. Offsets still count from the start of the section.
void dwarf_file_show_unit(struct dwarf_file *file, struct span info, uint64_t unit);

// Whether a call gave a result. Takes note of an error.
bool dwarf_file_ok(struct dwarf_file *file, int status);

void dwarf_file_fail(struct dwarf_file *file, const char *reason);

// Speeds up dwarf_file_entry_at() from that offset on, for which libdwarf searches all earlier
// units.
void dwarf_file_approach(struct dwarf_file *file, uint64_t offset);

// Undoes that.
void dwarf_file_rewind(struct dwarf_file *file);

// Steps through the units, and gives NULL after the last.
Dwarf_Die dwarf_file_next_unit(struct dwarf_file *file);

// These give NULL where there is none. dwarf_file_step() frees the entry that it steps from.
Dwarf_Die dwarf_file_entry_at(struct dwarf_file *file, uint64_t offset);
Dwarf_Die dwarf_file_unit_at(struct dwarf_file *file, uint64_t unit);
Dwarf_Die dwarf_file_child(struct dwarf_file *file, Dwarf_Die entry);
Dwarf_Die dwarf_file_step(struct dwarf_file *file, Dwarf_Die entry);

// The loop must run to its end, since each step frees the last child.
#define FOR_EACH_CHILD(child, file, parent)                                                        \
    for (Dwarf_Die child = dwarf_file_child(file, parent); (child);                                \
         (child) = dwarf_file_step(file, child))

// Fills an empty array with their offsets, as uint64_t.
void dwarf_file_list_children(struct dwarf_file *file, Dwarf_Die entry, GArray *offsets);

// These give 0 or NULL where there is none. Text lives as long as the file.
unsigned dwarf_file_tag(struct dwarf_file *file, Dwarf_Die entry);
uint64_t dwarf_file_offset(struct dwarf_file *file, Dwarf_Die entry);
uint64_t dwarf_file_number(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name);
const char *dwarf_file_text(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name);
uint64_t dwarf_file_address(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name);
struct span dwarf_file_expression(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name);

// If the file that dwz made is missing, libdwarf gives "<DW_FORM_GNU_strp_alt-no-tied-file>" for
// each string in it. Returns NULL for that, and the rest of a path that starts with it.
const char *dwarf_without_placeholder(const char *text);

// The offset of the root of an entry's unit.
uint64_t dwarf_file_unit_of(struct dwarf_file *file, Dwarf_Die entry);

// An entry of .debug_addr, for the unit of `entry`.
uint64_t dwarf_file_indexed_address(struct dwarf_file *file, Dwarf_Die entry, uint64_t index);

// The language of an entry's unit.
enum source_language dwarf_file_language(struct dwarf_file *file, Dwarf_Die entry);
bool dwarf_file_is_fortran(struct dwarf_file *file, Dwarf_Die entry);

// Leaves `number` alone, and returns false, unless the attribute is there and is a constant.
bool dwarf_file_constant(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                         uint64_t *number);

bool dwarf_file_flag(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name);
bool dwarf_file_has(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name);

// For an attribute that points into another section. `is_index`, which may be NULL, tells whether
// it is instead an index into a table of range or location lists.
bool dwarf_file_section_offset(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                               uint64_t *number, bool *is_index);

// Where the lists of a split unit begin in the program's .debug_ranges. 0 for any other unit.
uint64_t dwarf_file_ranges_base(struct dwarf_file *file, Dwarf_Die entry);

// The offset of the entry that an attribute refers to, and whether that is in the file which dwz
// shares among several.
uint64_t dwarf_file_reference(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                              bool *shared);

// For a reference by signature, the offset of the type in `whole`, which has all units. Else 0.
uint64_t dwarf_file_type_unit_reference(struct dwarf_file *file, Dwarf_Die entry, Dwarf_Half name,
                                        struct dwarf_file *whole);

typedef struct Dwarf_Die_s dwarf_entry_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(dwarf_entry_t, dwarf_dealloc_die)
