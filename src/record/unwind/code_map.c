#include "record/unwind/code_map.h"

#include "process/processes.h"
#include "symbolize/common/finder.h"
#include "symbolize/probe.h"

#include <inttypes.h>

struct image_table {
    struct unwind_table *table; // NULL if the file has not been found.
    uint32_t tried_pid;         // The last process that it was looked for through.
};

struct code_map {
    struct images *images;
    struct processes *processes;
    GArray *tables; // Of struct image_table, by image.
    bool full;      // It reached a limit on mappings, and so knows no address any more.
};

struct code_map *code_map_create(const struct recording *recording)
{
    struct code_map *map = g_new0(struct code_map, 1);
    map->images = images_create();
    images_begin(map->images, recording);
    map->processes = processes_create(map->images, NULL, false);
    map->tables = g_array_new(false, true, sizeof(struct image_table));
    return map;
}

void code_map_destroy(struct code_map *map)
{
    for (guint i = 0; i < map->tables->len; i++)
        g_clear_pointer(&g_array_index(map->tables, struct image_table, i).table,
                        unwind_table_destroy);
    g_array_unref(map->tables);
    processes_destroy(map->processes);
    images_destroy(map->images);
    g_free(map);
}

void code_map_apply(struct code_map *map, const struct sideband *record)
{
    map->full = map->full || !processes_apply(map->processes, record, NULL);
}

void code_map_forget_before(struct code_map *map, uint64_t time)
{
    processes_forget_before(map->processes, time);
}

// The kernel gives all 64-bit processes the same vDSO.
static struct unwind_table *read_vdso_table(void)
{
    g_autoptr(GBytes) bytes = probe_own_vdso();
    g_autoptr(elf_file_t) file = bytes ? elf_file_from_bytes("[vdso]", bytes, NULL) : NULL;
    return file ? unwind_table_create(file, NULL) : NULL;
}

// The file may have been deleted, or be in a container, and the process may have ended.
static struct unwind_table *read_file_table(const struct mapping *mapping, uint32_t pid)
{
    static const struct symbol_options no_options;
    const struct image *image = mapping->first.image;
    struct finder *finder = finder_create(&no_options);
    struct search search = {.id = image->build_id};
    finder_try(finder, &search, "/proc/%u/root%s", pid, image->path);
    // The address may have been mapped anew since the sample. Only a build id would tell.
    if (search.id.size) {
        finder_try(finder, &search, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
                   mapping->end);
        finder_try(finder, &search, "/proc/%u/exe", pid);
    }
    finder_try(finder, &search, "%s", image->path);
    struct unwind_table *table =
        search.file
            ? unwind_table_create(search.file, finder_debug(finder, search.file, image->path))
            : NULL;
    g_free(search.refusal);
    finder_destroy(finder);
    return table;
}

static const struct unwind_table *table_of(struct code_map *map, const struct mapping *mapping,
                                           uint32_t pid)
{
    const struct image *image = mapping->first.image;
    if (image->id >= map->tables->len)
        g_array_set_size(map->tables, image->id + 1);
    struct image_table *known = &g_array_index(map->tables, struct image_table, image->id);
    if (!known->table && known->tried_pid != pid) {
        known->tried_pid = pid;
        known->table = image->kind == IMAGE_FILE   ? read_file_table(mapping, pid)
                       : image->kind == IMAGE_VDSO ? read_vdso_table()
                                                   : NULL;
    }
    return known->table;
}

bool code_map_locate(void *context, uint64_t address, struct unwind_place *place)
{
    struct code_view *view = context;
    if (address < view->start || address >= view->end) {
        struct mapping mapping;
        if (view->map->full || !processes_find(view->map->processes, SPACE_CODE, view->pid, address,
                                               view->time, &mapping))
            return false;
        view->start = mapping.start;
        view->end = mapping.end;
        view->first =
            (struct unwind_place){table_of(view->map, &mapping, view->pid), mapping.first.offset};
    }
    *place = (struct unwind_place){view->first.table, view->first.offset + address - view->start};
    return true;
}
