#include "symbolize/dwarf/object_access.h"

#ifdef DW_LIBDWARF_VERSION_MAJOR
typedef Dwarf_Obj_Access_Interface_a access_interface;
typedef Dwarf_Obj_Access_Methods_a access_methods;
typedef Dwarf_Obj_Access_Section_a access_section;
typedef Dwarf_Unsigned section_index;
typedef Dwarf_Small byte_order;
#define LITTLE_ENDIAN_OBJECT DW_END_little
#define MEMBER(prefix, name) prefix##name
#else
typedef Dwarf_Obj_Access_Interface access_interface;
typedef Dwarf_Obj_Access_Methods access_methods;
typedef Dwarf_Obj_Access_Section access_section;
typedef Dwarf_Half section_index;
typedef Dwarf_Endianness byte_order;
#define LITTLE_ENDIAN_OBJECT DW_OBJECT_LSB
#define MEMBER(prefix, name) name
#endif

#define SECTIONS_MAX 12
#define INFO_SECTION 1 // The index of .debug_info.

// Only what lines, inline chains and types need, so that nothing else is ever unpacked or
// relocated.
static const char *const plain_sections[SECTIONS_MAX] = {
    ".debug_info",     ".debug_abbrev", ".debug_str",         ".debug_line",  ".debug_line_str",
    ".debug_rnglists", ".debug_addr",   ".debug_str_offsets", ".debug_types", NULL,
};
static const char *const split_sections[SECTIONS_MAX] = {
    ".debug_info.dwo",        ".debug_abbrev.dwo", ".debug_str.dwo",   ".debug_line.dwo",
    ".debug_str_offsets.dwo", ".debug_cu_index",   ".debug_types.dwo", ".debug_tu_index",
// We read range lists ourselves, and libdwarf 0.11 rejects those in a package from LLVM 19.
#ifndef DW_LIBDWARF_VERSION_MAJOR
    ".debug_rnglists.dwo",
#endif
};

struct object_access {
    access_interface interface;
    struct elf_file *elf;
    bool split;
    unsigned count; // The first section is the null one.
    const char *names[SECTIONS_MAX];
    const uint8_t *bytes[SECTIONS_MAX]; // NULL until loaded.
    size_t sizes[SECTIONS_MAX];
};

static int get_section_info(void *object, section_index index, access_section *section, int *error)
{
    const struct object_access *access = object;
    *error = 0;
    if (index >= access->count)
        return DW_DLV_NO_ENTRY;
    *section = (access_section){.MEMBER(as_, name) = access->names[index] ?: "",
                                .MEMBER(as_, type) = index ? SHT_PROGBITS : SHT_NULL,
                                .MEMBER(as_, size) = access->sizes[index]};
    return DW_DLV_OK;
}

static byte_order get_byte_order(G_GNUC_UNUSED void *object)
{
    return LITTLE_ENDIAN_OBJECT;
}

static Dwarf_Small get_length_size(G_GNUC_UNUSED void *object)
{
    return sizeof(uint32_t);
}

static Dwarf_Small get_pointer_size(void *object)
{
    return object_access_address_size(object);
}

static Dwarf_Unsigned get_section_count(void *object)
{
    return ((struct object_access *)object)->count;
}

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error)
{
    struct object_access *access = object;
    if (!access->names[index]) // It asks for the null section in place of one that is missing.
        return DW_DLV_NO_ENTRY;
    if (!access->bytes[index])
        access->bytes[index] = elf_file_section(access->elf, access->names[index]).bytes;
    *data = UNCONST(access->bytes[index]);
    *error = DW_DLE_ELF_SECT_ERR;
    return *data ? DW_DLV_OK : DW_DLV_ERROR;
}

#ifdef DW_LIBDWARF_VERSION_MAJOR
// It takes this for a bound on the size of anything, so it must cover unpacked sections.
static Dwarf_Unsigned get_filesize(void *object)
{
    const struct object_access *access = object;
    Dwarf_Unsigned size = access->elf->whole.size;
    for (unsigned i = 0; i < access->count; i++)
        size += access->sizes[i];
    return size;
}
#endif

static const access_methods methods = {
    .MEMBER(om_, get_section_info) = get_section_info,
    .MEMBER(om_, get_byte_order) = get_byte_order,
    .MEMBER(om_, get_length_size) = get_length_size,
    .MEMBER(om_, get_pointer_size) = get_pointer_size,
    .MEMBER(om_, get_section_count) = get_section_count,
    .MEMBER(om_, load_section) = load_section,
#ifdef DW_LIBDWARF_VERSION_MAJOR
    .om_get_filesize = get_filesize,
#endif
};

struct object_access *object_access_create(struct elf_file *elf, enum dwarf_view view)
{
    const bool split = view == VIEW_SPLIT;
    struct object_access *access = g_new(struct object_access, 1);
    *access = (struct object_access){{access, &methods}, elf, split, .count = 1};
    for (const char *const *name = split ? split_sections : plain_sections; *name; name++) {
        access->names[access->count] = *name;
        if (split) {
            const struct span joined = elf_file_joined_sections(elf, *name);
            access->bytes[access->count] = joined.bytes;
            access->sizes[access->count] = joined.size;
        } else {
            access->sizes[access->count] = elf_file_section_size(elf, *name);
        }
        access->count += access->sizes[access->count] > 0 &&
                         !(view == VIEW_ONE_UNIT && g_str_equal(*name, ".debug_rnglists"));
    }
    // dwz may find only strings to share, and libdwarf does not open a file with nothing else. So
    // it is shown a line table too, which no unit refers to.
    if (access->count == 2 && g_str_equal(access->names[1], ".debug_str")) {
        access->names[access->count] = ".debug_line";
        access->bytes[access->count] = (const uint8_t *)"";
        access->sizes[access->count++] = 1;
    }
    return access;
}

int object_access_open(struct object_access *access, Dwarf_Debug *debug, Dwarf_Error *error)
{
    // We free each entry ourselves. Keeping track of them would double the time of a walk.
    dwarf_set_de_alloc_flag(0);
    return dwarf_object_init_b(&access->interface, NULL, NULL,
                               access->split ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE, debug,
                               error);
}

void object_access_close(Dwarf_Debug debug, G_GNUC_UNUSED Dwarf_Error *error)
{
#ifdef DW_LIBDWARF_VERSION_MAJOR
    dwarf_object_finish(debug);
#else
    dwarf_object_finish(debug, error);
#endif
}

uint8_t object_access_address_size(const struct object_access *access)
{
    return access->elf->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

struct span object_access_info(const struct object_access *access)
{
    return (struct span){access->bytes[INFO_SECTION], access->sizes[INFO_SECTION]};
}

void object_access_set_info(struct object_access *access, struct span info)
{
    access->bytes[INFO_SECTION] = info.bytes;
    access->sizes[INFO_SECTION] = info.size;
}
