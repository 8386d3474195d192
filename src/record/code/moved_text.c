#include "record/code/moved_text.h"

#include "base/proc_files.h"
#include "process/image.h"
#include "record/system/proc_maps.h"
#include "symbolize/common/elf_file.h"

#include <string.h>

#define HUGE_PAGE_SIZE (2 << 20)
#define SMALL_PAGE_SIZE 4096
#define COMPARED_SIZE 4096

static bool process_has(uint32_t pid, uint64_t address, const uint8_t *bytes, size_t size)
{
    uint8_t copy[COMPARED_SIZE];
    return proc_read_memory(pid, address, copy, size) && memcmp(copy, bytes, size) == 0;
}

// Whether `map` holds the file's code, if the file was loaded `bias` bytes above its own addresses.
static bool match_code(struct sideband *map, const struct elf_file *file, uint64_t bias)
{
    const uint64_t start = map->start - bias;
    for (guint i = 0; i < file->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(file->segments, GElf_Phdr, i);
        const uint64_t low = MAX(start, segment->p_vaddr),
                       high = MIN(start + map->length, segment->p_vaddr + segment->p_filesz);
        if (low >= high || start + segment->p_offset < segment->p_vaddr)
            continue;
        const struct span code = elf_file_code(file, low);
        const size_t size = MIN(MIN(high - low, code.size), COMPARED_SIZE);
        if (size && process_has(map->pid, low + bias, code.bytes, size)) {
            map->page_offset = start + segment->p_offset - segment->p_vaddr;
            map->build_id = file->build_id;
            return true;
        }
    }
    return false;
}

// Segments may share a page of the file, so `neighbour` may be a mapping of any that holds its
// offset.
static bool match_neighbour(struct sideband *map, const struct sideband *neighbour)
{
    g_autoptr(GPtrArray) paths = proc_maps_paths(neighbour, 0);
    g_autoptr(elf_file_t) file = NULL;
    for (guint i = 0; i < paths->len && !file; i++)
        file = elf_file_open(paths->pdata[i], NULL);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(file->elf, i, &segment); i++) {
        const uint64_t offset = neighbour->page_offset;
        if (segment.p_type == PT_LOAD && offset + SMALL_PAGE_SIZE > segment.p_offset &&
            offset < segment.p_offset + segment.p_filesz &&
            match_code(map, file,
                       neighbour->start - (offset - segment.p_offset + segment.p_vaddr))) {
            map->name = g_intern_string(neighbour->name);
            return true;
        }
    }
    return false;
}

static bool has_no_file(const struct sideband *map)
{
    return image_kind_of(map) == IMAGE_ANONYMOUS ||
           (!map->build_id.size && g_str_has_suffix(map->name, " (deleted)"));
}

bool moved_text_restore(struct sideband *map)
{
    if (!map->executable || map->start % HUGE_PAGE_SIZE || map->length % HUGE_PAGE_SIZE ||
        !has_no_file(map))
        return false;
    g_autofree char *text = proc_maps_read(map->pid);
    // The rest of the file is mapped just before or after it.
    struct sideband before = {0}, after = {0};
    for (char *rest = text; rest && !after.name;) {
        struct sideband each = {.pid = map->pid};
        if (proc_maps_parse_line(strsep(&rest, "\n"), &each) && !has_no_file(&each))
            *(each.start < map->start ? &before : &after) = each;
    }
    return (before.name && match_neighbour(map, &before)) ||
           (after.name && match_neighbour(map, &after));
}
