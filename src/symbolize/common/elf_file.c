#include "symbolize/common/elf_file.h"

#include "base/files.h"
#include "base/output.h"
#include "base/quantity.h"
#include "base/unpack.h"
#include "memlens/error.h"
#include "symbolize/common/elf_tables.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMPRESS_ZSTD 2             // Newer than the elf.h that we build with.
#define POPULATE_WRITE 23           // An madvise() of Linux 5.14.
#define GNU_PACKED_HEADER 12        // "ZLIB", and the size in big-endian.
#define GNU_PACKED_PREFIX ".zdebug" // How older tools name a compressed .debug section.
#define PACKING_RATIO_MAX 2000

struct span elf_file_span(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (offset > file->whole.size || size > file->whole.size - offset)
        return (struct span){0};
    return (struct span){file->whole.bytes + offset, (size_t)size};
}

bool build_id_from_notes(const void *notes, size_t size, struct build_id *id)
{
    for (struct cursor cursor = cursor_over(notes, size); !cursor.overrun;) {
        Elf32_Nhdr note;
        cursor_copy(&cursor, &note, sizeof note);
        const uint8_t *name = cursor_take(&cursor, (note.n_namesz + UINT64_C(3)) / 4 * 4);
        const uint8_t *content = cursor_take(&cursor, (note.n_descsz + UINT64_C(3)) / 4 * 4);
        if (!cursor.overrun && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(name, "GNU", sizeof "GNU") == 0) {
            id->size = (uint8_t)MIN(note.n_descsz, BUILD_ID_MAX);
            memcpy(id->bytes, content, id->size);
            return true;
        }
    }
    return false;
}

static void look_for_build_id(struct elf_file *file, uint64_t offset, uint64_t size)
{
    const struct span notes = elf_file_span(file, offset, size);
    if (!file->build_id.size)
        build_id_from_notes(notes.bytes, notes.size, &file->build_id);
}

static void read_headers(struct elf_file *file)
{
    GElf_Shdr section;
    for (size_t i = 0; gelf_getshdr(elf_getscn(file->elf, i), &section); i++) {
        g_array_append_val(file->addresses, section.sh_addr);
        if (section.sh_type == SHT_NOTE)
            look_for_build_id(file, section.sh_offset, section.sh_size);
    }
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            g_array_append_val(file->segments, segment);
        if (segment.p_type == PT_NOTE)
            look_for_build_id(file, segment.p_offset, segment.p_filesz);
    }
    if (file->header.e_type == ET_REL)
        relocation_lay_out(file->elf, file->addresses);
}

struct elf_file *elf_file_from_bytes(const char *path, GBytes *content, GError **error)
{
    size_t size;
    char *bytes = UNCONST(g_bytes_get_data(content, &size));
    elf_version(EV_CURRENT);
    g_autoptr(elf_file_t) file = g_new(struct elf_file, 1);
    *file = (struct elf_file){
        .path = g_strdup(path),
        .elf = elf_memory(bytes, size),
        .content = g_bytes_ref(content),
        .whole = {(const uint8_t *)bytes, size},
        .store = -1,
        .segments = g_array_new(false, false, sizeof(GElf_Phdr)),
        .addresses = g_array_new(false, false, sizeof(uint64_t)),
        .contents = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref),
    };
    if (!gelf_getehdr(file->elf, &file->header) || file->header.e_ident[EI_DATA] != ELFDATA2LSB) {
        g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "is no little-endian ELF file");
        return NULL;
    }
    read_headers(file);
    return g_steal_pointer(&file);
}

struct elf_file *elf_file_from_fd(const char *path, int fd, GError **error)
{
    g_autoptr(GMappedFile) map = g_mapped_file_new_from_fd(fd, false, NULL);
    struct stat status = {0};
    fstat(fd, &status);
    g_autoptr(GBytes) stored = map ? g_mapped_file_get_bytes(map) : g_bytes_new(NULL, 0);
    const bool may_be_packed = g_str_has_suffix(path, ".xz") || g_str_has_suffix(path, ".zst") ||
                               g_str_has_suffix(path, ".gz");
    g_autoptr(GBytes) unpacked = may_be_packed ? unpack_if_packed(stored, SIZE_MAX) : NULL;
    struct elf_file *file = elf_file_from_bytes(path, unpacked ?: stored, error);
    if (file) {
        file->mapped = file->content == stored;
        file->modified = time_in_ns(status.st_mtim);
        file->device = status.st_dev;
        file->inode = status.st_ino;
    }
    return file;
}

struct elf_file *elf_file_open(const char *path, GError **error)
{
    const int fd = file_open_regular(path, 0);
    if (fd < 0) {
        if (errno == ENOENT || errno == ENOTDIR)
            g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "is missing");
        else
            g_set_error(error, MEMLENS_ERROR, ERROR_FORMAT, "cannot be read (%s)",
                        errno == EINVAL ? "no regular file" : g_strerror(errno));
        return NULL;
    }
    struct elf_file *file = elf_file_from_fd(path, fd, error);
    close(fd);
    return file;
}

int elf_file_reopen(const struct elf_file *file, const char *path)
{
    const int fd = file_open_regular(path, 0);
    struct stat status;
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && status.st_dev == file->device && status.st_ino == file->inode))
        return fd;
    close(fd);
    return -1;
}

int elf_file_share(const struct elf_file *file)
{
    const int same = file->mapped ? elf_file_reopen(file, file->path) : -1;
    if (same >= 0)
        return same;
    const int copy = memfd_create("memlens-elf", MFD_CLOEXEC);
    if (copy < 0 || write_all(copy, file->whole.bytes, file->whole.size))
        return copy;
    close(copy);
    return -1;
}

char *elf_file_checksum(const struct elf_file *file)
{
    const struct span whole = file->whole;
    char *text =
        g_strdup_printf("%zu %08" PRIx32, whole.size, libdeflate_crc32(0, whole.bytes, whole.size));
    elf_file_release_pages(file);
    return text;
}

void elf_file_destroy(struct elf_file *file)
{
    g_free(file->path);
    elf_end(file->elf);
    g_bytes_unref(file->content);
    g_array_unref(file->segments);
    g_array_unref(file->addresses);
    g_hash_table_unref(file->contents);
    g_free(file);
}

static Elf_Scn *find_after(const struct elf_file *file, Elf_Scn *after, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = after; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS || !header.sh_size)
            continue;
        const char *stored_name = elf_table_section_name(file->elf, &header);
        if (g_str_equal(stored_name, name) || (g_str_has_prefix(stored_name, GNU_PACKED_PREFIX) &&
                                               *name && g_str_equal(stored_name + 2, name + 1)))
            return section;
    }
    return NULL;
}

Elf_Scn *elf_file_find(const struct elf_file *file, const char *name)
{
    return find_after(file, NULL, name);
}

bool elf_file_has_debug(const struct elf_file *file, const char *name)
{
    g_autofree char *full = g_strconcat(".debug_", name, NULL);
    return elf_file_find(file, full) != NULL;
}

struct stored_section {
    struct span span;
    bool packed, is_zstd;
    uint64_t size;
};

// gelf_getchdr() would copy the whole of a misaligned section, such as lld and mold write.
static struct stored_section after_packed_header(const struct elf_file *file, struct span span)
{
    struct cursor cursor = span_cursor(span, 0);
    Elf64_Chdr header;
    if (file->header.e_ident[EI_CLASS] == ELFCLASS64) {
        cursor_copy(&cursor, &header, sizeof header);
    } else {
        Elf32_Chdr narrow;
        cursor_copy(&cursor, &narrow, sizeof narrow);
        header = (Elf64_Chdr){.ch_type = narrow.ch_type, .ch_size = narrow.ch_size};
    }
    if (cursor.overrun)
        return (struct stored_section){0};
    return (struct stored_section){
        {cursor.next, cursor_left(&cursor)}, true, header.ch_type == COMPRESS_ZSTD, header.ch_size};
}

static struct stored_section inspect(const struct elf_file *file, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return (struct stored_section){0};
    const struct span span = elf_file_span(file, header.sh_offset, header.sh_size);
    struct stored_section stored = {span, false, false, span.size};
    if (header.sh_flags & SHF_COMPRESSED) {
        stored = after_packed_header(file, span);
    } else if (span.size > GNU_PACKED_HEADER && memcmp(span.bytes, "ZLIB", 4) == 0 &&
               g_str_has_prefix(elf_table_section_name(file->elf, &header), GNU_PACKED_PREFIX)) {
        struct cursor cursor = span_cursor(span, strlen("ZLIB"));
        stored.packed = true;
        stored.size = be64toh(cursor_u64(&cursor));
        stored.span = (struct span){cursor.next, cursor_left(&cursor)};
    }
    return stored.size / PACKING_RATIO_MAX <= span.size ? stored : (struct stored_section){0};
}

size_t elf_file_section_size(const struct elf_file *file, const char *name)
{
    return (size_t)inspect(file, elf_file_find(file, name)).size;
}

bool elf_file_section_is_copied(const struct elf_file *file, const char *name)
{
    return file->header.e_type == ET_REL || inspect(file, elf_file_find(file, name)).packed;
}

// The store is sparse. Each section has 4 GB of it, and the byte after its end says that it is
// there.
static off_t place_in_store(Elf_Scn *section)
{
    return (off_t)elf_ndxscn(section) << 32;
}

// The kernel drops the lock of a process that dies.
static bool lock_in_store(const struct elf_file *file, Elf_Scn *section, int command, short type)
{
    struct flock lock = {.l_type = type, .l_start = place_in_store(section), .l_len = 1};
    return fcntl(file->store, command, &lock) == 0;
}

bool elf_file_claim_section(const struct elf_file *file, const char *name)
{
    return file->store < 0 || lock_in_store(file, elf_file_find(file, name), F_SETLK, F_WRLCK);
}

static void *populate(void *pages)
{
    const struct span *span = pages;
    madvise(UNCONST(span->bytes), span->size, POPULATE_WRITE);
    return NULL;
}

// Page faults would take a third of the time, so another thread runs ahead and takes them.
static bool unpack_to_pages(struct stored_section stored, uint8_t *bytes)
{
    struct span pages = {bytes, (size_t)stored.size};
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, populate, &pages) == 0;
    const bool done =
        unpack_section(stored.is_zstd, stored.span.bytes, stored.span.size, bytes, pages.size);
    if (started)
        pthread_join(thread, NULL);
    return done;
}

static GBytes *unpack_to_store(const struct elf_file *file, Elf_Scn *section,
                               struct stored_section stored)
{
    if (file->store < 0 || !lock_in_store(file, section, F_SETLKW, F_WRLCK))
        return NULL;
    const size_t size = (size_t)stored.size;
    const off_t start = place_in_store(section);
    uint8_t *bytes =
        fallocate(file->store, 0, start + (off_t)size, 1) == 0
            ? mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_SHARED, file->store, start)
            : MAP_FAILED;
    if (bytes != MAP_FAILED) {
        bytes[size] = bytes[size] || unpack_to_pages(stored, bytes);
        madvise(bytes, size, MADV_DONTNEED); // It may be only the other process that reads them.
        mprotect(bytes, size + 1, PROT_READ);
        elf_file_release_pages(file);
    }
    lock_in_store(file, section, F_SETLK, F_UNLCK);
    return bytes == MAP_FAILED ? NULL : g_bytes_new_static(bytes, bytes[size] ? size : 0);
}

static GBytes *unpacked_copy(const struct elf_file *file, Elf_Scn *section,
                             struct stored_section stored)
{
    if (stored.size > UNPACKED_SIZE_MAX)
        return NULL;
    const size_t size = (size_t)stored.size;
    GBytes *shared = unpack_to_store(file, section, stored);
    g_autofree void *own = shared ? NULL : g_try_malloc(size);
    return own && unpack_section(stored.is_zstd, stored.span.bytes, stored.span.size, own, size)
               ? g_bytes_new_take(g_steal_pointer(&own), size)
               : shared;
}

static struct span contents_of(struct elf_file *file, Elf_Scn *section)
{
    const struct stored_section stored = inspect(file, section);
    if (!stored.span.bytes || (!stored.packed && file->header.e_type != ET_REL))
        return stored.span;
    GBytes *bytes = g_hash_table_lookup(file->contents, section);
    if (!bytes) {
        bytes = stored.packed ? unpacked_copy(file, section, stored)
                              : g_bytes_new(stored.span.bytes, stored.span.size);
        if (!bytes)
            return (struct span){0};
        g_hash_table_insert(file->contents, section, bytes);
        if (file->header.e_type == ET_REL) {
            relocation_apply(file->elf, file->addresses, section,
                             UNCONST(g_bytes_get_data(bytes, NULL)), g_bytes_get_size(bytes));
            elf_file_release_pages(file);
        }
    }
    if (g_bytes_get_size(bytes) != stored.size)
        return (struct span){0};
    return (struct span){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

struct span elf_file_section(struct elf_file *file, const char *name)
{
    return contents_of(file, elf_file_find(file, name));
}

struct loaded_span elf_file_loaded_section(struct elf_file *file, const char *name)
{
    Elf_Scn *section = elf_file_find(file, name);
    return (struct loaded_span){contents_of(file, section),
                                elf_file_section_address(file, elf_ndxscn(section))};
}

struct span elf_file_joined_sections(struct elf_file *file, const char *name)
{
    Elf_Scn *section = elf_file_find(file, name);
    if (!section || !find_after(file, section, name))
        return contents_of(file, section);
    const char *key = g_intern_string(name);
    if (!g_hash_table_contains(file->contents, key)) {
        GString *joined = g_string_new(NULL);
        for (; section; section = find_after(file, section, name)) {
            const struct span part = contents_of(file, section);
            if (part.bytes && part.size <= UNPACKED_SIZE_MAX - joined->len)
                g_string_append_len(joined, (const char *)part.bytes, (gssize)part.size);
        }
        g_hash_table_insert(file->contents, UNCONST(key), g_string_free_to_bytes(joined));
    }
    GBytes *bytes = g_hash_table_lookup(file->contents, key);
    return (struct span){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
}

uint64_t elf_file_section_address(const struct elf_file *file, size_t index)
{
    return index < file->addresses->len ? g_array_index(file->addresses, uint64_t, index) : 0;
}

const char *elf_file_debug_link(struct elf_file *file, uint32_t *checksum)
{
    const struct span link = elf_file_section(file, ".gnu_debuglink");
    if (link.size <= sizeof *checksum)
        return NULL;
    struct cursor cursor = span_cursor(link, 0);
    const char *name = cursor_text(&cursor, link.size - sizeof *checksum);
    *checksum = cursor_u32(&cursor);
    return *name && !strchr(name, '/') ? name : NULL;
}

bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    for (guint i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        if (offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

struct span elf_file_code(const struct elf_file *file, uint64_t address)
{
    for (guint i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        const uint64_t within = address - segment->p_vaddr;
        if (within < segment->p_filesz)
            return elf_file_span(file, segment->p_offset + within, segment->p_filesz - within);
    }
    GElf_Shdr header;
    for (guint i = 0;
         file->header.e_type == ET_REL && gelf_getshdr(elf_getscn(file->elf, i), &header); i++) {
        const uint64_t within = address - elf_file_section_address(file, i);
        if (header.sh_type == SHT_PROGBITS && header.sh_flags & SHF_EXECINSTR &&
            within < header.sh_size)
            return elf_file_span(file, header.sh_offset + within, header.sh_size - within);
    }
    return (struct span){0};
}

void elf_file_release_pages(const struct elf_file *file)
{
    if (file->mapped)
        madvise(UNCONST(file->whole.bytes), file->whole.size, MADV_DONTNEED);
}
