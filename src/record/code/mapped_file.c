#include "record/code/mapped_file.h"

#include "record/system/proc_maps.h"
#include "symbolize/probe.h"

struct elf_file *mapped_file_find(struct finder *finder, const struct mapping *mapping,
                                  uint32_t pid)
{
    const struct image *image = mapping->first.image;
    // The kernel gives all 64-bit processes the same vDSO.
    g_autoptr(GBytes) vdso = image->kind == IMAGE_VDSO && !image->narrow ? probe_own_vdso() : NULL;
    if (vdso)
        return finder_adopt(finder, elf_file_from_bytes("[vdso]", vdso, NULL));
    if (image->kind != IMAGE_FILE)
        return NULL;
    struct search search = {.id = image->build_id};
    const struct sideband map = {.pid = pid,
                                 .name = image->path,
                                 .start = mapping->start,
                                 .length = mapping->end - mapping->start,
                                 .inode = image->inode,
                                 .build_id = image->build_id};
    g_autoptr(GArray) paths = proc_maps_paths(&map, MAPPED_IN_OUR_ROOT);
    for (guint i = 0; i < paths->len; i++)
        finder_try(finder, &search, "%s", g_array_index(paths, struct mapped_path, i).path);
    g_free(search.refusal);
    return search.file;
}
