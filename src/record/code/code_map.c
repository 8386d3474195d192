#include "record/code/code_map.h"

#include "process/processes.h"
#include "record/system/proc_maps.h"
#include "symbolize/local_files.h"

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

bool code_map_find(const struct code_map *map, uint32_t pid, uint64_t address, uint64_t time,
                   struct mapping *found)
{
    return !map->full && processes_find(map->processes, SPACE_CODE, pid, address, time, found);
}

struct elf_file *code_map_find_file(struct finder *finder, const struct mapping *mapping,
                                    uint32_t pid)
{
    const struct image *image = mapping->first.image;
    // The kernel gives all 64-bit processes the same vDSO.
    g_autoptr(GBytes) vdso = image->kind == IMAGE_VDSO && !image->narrow ? vdso_copy_own() : NULL;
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
    g_autoptr(GPtrArray) paths = proc_maps_paths(&map, MAPPED_IN_OUR_ROOT);
    for (guint i = 0; i < paths->len; i++)
        finder_try(finder, &search, "%s", (const char *)paths->pdata[i]);
    return search.file;
}

static struct unwind_table *read_table(const struct mapping *mapping, uint32_t pid)
{
    static const struct symbol_options no_options;
    const struct image *image = mapping->first.image;
    struct finder *finder = finder_create(&no_options);
    struct elf_file *file = code_map_find_file(finder, mapping, pid);
    struct unwind_table *table =
        file ? unwind_table_create(file, finder_debug(finder, file, image->path)) : NULL;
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
        known->table = read_table(mapping, pid);
    }
    return known->table;
}

const struct unwind_table *code_map_known_table(const struct code_map *map,
                                                const struct image *image)
{
    return image->id < map->tables->len
               ? g_array_index(map->tables, struct image_table, image->id).table
               : NULL;
}

bool code_map_locate(void *context, uint64_t address, struct unwind_place *place)
{
    struct code_view *view = context;
    if (address < view->start || address >= view->end) {
        struct mapping mapping;
        if (!code_map_find(view->map, view->pid, address, view->time, &mapping))
            return false;
        view->start = mapping.start;
        view->end = mapping.end;
        view->first =
            (struct unwind_place){table_of(view->map, &mapping, view->pid), mapping.first.offset};
    }
    *place = (struct unwind_place){view->first.table, view->first.offset + address - view->start};
    return true;
}
