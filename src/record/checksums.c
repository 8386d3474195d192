#include "record/checksums.h"

#include "base/quantity.h"
#include "symbolize/common/elf_file.h"

#include <sys/stat.h>

// It equals no checksum.
#define REPLACED "replaced"

void checksums_attach(const struct image *image, uint64_t began, struct writer *writer)
{
    g_autoptr(elf_file_t) file = image->kind == IMAGE_FILE && !image_build_id(image).size
                                     ? elf_file_open(image->path, NULL)
                                     : NULL;
    struct stat status;
    if (!file || stat(image->path, &status) < 0)
        return;
    // Files have the time of the wall clock, and mappings that of the monotonic clock.
    const int64_t mapped =
        g_get_real_time() * 1000 - (int64_t)(now_in_ns() - MAX(image->first_mapped, began));
    const bool same_inode = !image->inode || image->inode == file->inode;
    // A linker may reuse the inode. The time of change tells a new file from one dated ahead.
    const bool replaced =
        time_in_ns(status.st_ctim) > mapped && (!same_inode || file->modified > mapped);
    if (!replaced && !same_inode) // The process had another root, with its own file at this path.
        return;
    g_autofree char *text = replaced ? g_strdup(REPLACED) : elf_file_checksum(file);
    g_autofree char *name = g_strdup_printf(ATTACHMENT_CHECKSUM, image->path);
    g_autoptr(GBytes) content = g_bytes_new(text, strlen(text));
    writer_add_attachment(writer, name, content);
}
