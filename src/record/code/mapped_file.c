#include "record/code/mapped_file.h"

#include "symbolize/probe.h"

#include <inttypes.h>

// The file may have been deleted, or be in a container, and the process may have ended.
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
    finder_try(finder, &search, "/proc/%u/root%s", pid, image->path);
    // The address may have been mapped anew since the sample. Only a build id would tell.
    if (search.id.size) {
        finder_try(finder, &search, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                   mapping->end);
        finder_try(finder, &search, "/proc/%u/exe", pid);
    }
    finder_try(finder, &search, "%s", image->path);
    g_free(search.refusal);
    return search.file;
}
