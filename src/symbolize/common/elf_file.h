// An ELF file, mapped and not copied. It may be damaged in any way.
#pragma once

#include "base/cursor.h"
#include "perfdata/recording.h"
#include "symbolize/common/relocation.h"

struct span {
    const uint8_t *bytes; // NULL for what is not there.
    size_t size;
};

// A cursor from `offset` on. One that begins past the end has overrun.
static inline struct cursor span_cursor(struct span span, uint64_t offset)
{
    struct cursor cursor = cursor_over(span.bytes, span.size);
    cursor_take(&cursor, offset);
    return cursor;
}

// Bytes of a section or segment, and the address of the first once it is loaded.
struct loaded_span {
    struct span span;
    uint64_t address;
};

struct address_range {
    uint64_t low, high;
};

struct elf_file {
    char *path;
    Elf *elf;
    GElf_Ehdr header;
    struct build_id build_id;
    int64_t modified; // In ns since 1970.
    uint64_t device, inode;
    GBytes *content;
    struct span whole; // The bytes of `content`.
    bool mapped;
    GArray *segments;     // Of GElf_Phdr: the executable ones.
    GArray *addresses;    // Of uint64_t: each section's.
    GHashTable *contents; // Of GBytes, by section: those that were unpacked or relocated.
    // -1, or a memfd that sections are unpacked into, so that processes which share it unpack each
    // only once. It is not for a module, and stays mapped until the process exits.
    int store;
};

// A name that ends in .xz, .zst or .gz is unpacked. An error is a phrase such as "is missing".
struct elf_file *elf_file_open(const char *path, GError **error);
// The same for what `fd` is open on, which stays open. `path` is only a name for it.
struct elf_file *elf_file_from_fd(const char *path, int fd, GError **error);
struct elf_file *elf_file_from_bytes(const char *path, GBytes *content, GError **error);
void elf_file_destroy(struct elf_file *file);
DEFINE_CLEANUP(elf_file)

// Opens `path` if that is this very file, and else returns -1.
int elf_file_reopen(const struct elf_file *file, const char *path);

// A descriptor from which another process can map the same contents, or -1. It is of a copy if the
// file was unpacked, or is no longer at its path.
int elf_file_share(const struct elf_file *file);

// Its size and CRC-32, as in "16384 89abcdef". The caller frees it.
char *elf_file_checksum(const struct elf_file *file);

// The bytes at a file offset, or none unless the file has them all.
struct span elf_file_span(const struct elf_file *file, uint64_t offset, uint64_t size);

// NULL unless a section of that name has contents.
Elf_Scn *elf_file_find(const struct elf_file *file, const char *name);

// Whether it has a debug section such as "info", in any packing.
bool elf_file_has_debug(const struct elf_file *file, const char *name);

// Unpacked, and relocated in a module. It lives as long as the file.
struct span elf_file_section(struct elf_file *file, const char *name);
// The same, with its address.
struct loaded_span elf_file_loaded_section(struct elf_file *file, const char *name);

// False while another process is unpacking it into `store`. Otherwise call elf_file_section() next.
bool elf_file_claim_section(const struct elf_file *file, const char *name);

// Like elf_file_section(), but all sections of this name, end to end. gcc gives each type unit of a
// .dwo its own.
struct span elf_file_joined_sections(struct elf_file *file, const char *name);

// The size that elf_file_section() would give, without the work.
size_t elf_file_section_size(const struct elf_file *file, const char *name);

// Whether elf_file_section() has to unpack or relocate it.
bool elf_file_section_is_copied(const struct elf_file *file, const char *name);

uint64_t elf_file_section_address(const struct elf_file *file, size_t index);

// The name in .gnu_debuglink, and that file's CRC-32. NULL if there is none.
const char *elf_file_debug_link(struct elf_file *file, uint32_t *checksum);

// The address of a file offset. False where no executable segment holds it.
bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address);

// The bytes from an address to the end of its executable segment, or in a module its section.
struct span elf_file_code(const struct elf_file *file, uint64_t address);

// Mapped pages count as our memory until they are given back. They come again when touched.
void elf_file_release_pages(const struct elf_file *file);

// Finds the GNU build id among ELF notes.
bool build_id_from_notes(const void *notes, size_t size, struct build_id *id);
