#include "symbolize/local_files.h"

#include "base/files.h"
#include "symbolize/common/elf_file.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTES_SIZE_MAX 65536

bool build_id_of_file(const char *path, struct build_id *id)
{
    g_autoptr(elf_file_t) file = elf_file_open(path, NULL);
    if (file)
        *id = file->build_id;
    return file && id->size;
}

static int open_debug(const char *root, const char *path, const struct build_id *id)
{
    g_autofree char *rooted = g_strconcat(root, path, NULL);
    struct stat theirs, ours;
    if (stat(rooted, &theirs) < 0 ||
        (stat(path, &ours) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino))
        return -1;
    const int fd = file_open_regular(rooted, 0);
    g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_from_fd("", fd, NULL) : NULL;
    if (file && build_id_equal(id, &file->build_id) &&
        (elf_file_has_debug(file, "info") || elf_file_find(file, ".symtab")))
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int debug_file_open_in_root(int fd, const char *root, const char *path)
{
    g_autofree char *held = file_path_of(fd);
    g_autoptr(elf_file_t) binary = elf_file_open(held, NULL);
    if (!binary || !binary->build_id.size || elf_file_has_debug(binary, "info"))
        return -1;
    uint32_t checksum;
    const char *name = elf_file_debug_link(binary, &checksum);
    g_autofree char *id = build_id_text(&binary->build_id);
    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(places, g_strdup_printf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2));
    if (name) {
        g_ptr_array_add(places, g_build_filename(directory, ".debug", name, NULL));
        g_ptr_array_add(places, g_build_filename("/usr/lib/debug", directory, name, NULL));
        g_ptr_array_add(places, g_build_filename(directory, name, NULL));
    }
    int debug = -1;
    for (guint i = 0; i < places->len && debug < 0; i++)
        debug = open_debug(root, places->pdata[i], &binary->build_id);
    return debug;
}

bool build_id_of_note_file(const char *path, struct build_id *id)
{
    g_autoptr(GBytes) notes = file_read_regular(path, 0, NOTES_SIZE_MAX);
    return notes && build_id_from_notes(g_bytes_get_data(notes, NULL), g_bytes_get_size(notes), id);
}

// The section headers are the last thing in it.
GBytes *vdso_copy_own(void)
{
    const Elf64_Ehdr *header = (const void *)(uintptr_t)getauxval(AT_SYSINFO_EHDR);
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    return g_bytes_new(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
}
