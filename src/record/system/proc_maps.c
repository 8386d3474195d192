#include "record/system/proc_maps.h"

#include "base/files.h"
#include "process/image.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define MAPS_SIZE_MAX (64 << 20)

char *proc_maps_read(uint32_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/maps", pid);
    g_autoptr(GBytes) bytes = file_read_regular(path, 0, MAPS_SIZE_MAX);
    return bytes ? g_strdup(g_bytes_get_data(bytes, NULL)) : NULL;
}

bool proc_maps_parse_line(char *line, struct sideband *map)
{
    char *fields[5], *rest;
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!fields[4])
        return false;
    map->start = g_ascii_strtoull(fields[0], &rest, 16);
    map->length = g_ascii_strtoull(rest + (*rest == '-'), NULL, 16) - map->start;
    map->executable = strchr(fields[1], 'x');
    map->shared = strchr(fields[1], 's');
    map->forbidden = g_str_has_prefix(fields[1], "---");
    map->page_offset = g_ascii_strtoull(fields[2], NULL, 16);
    map->major = (uint32_t)g_ascii_strtoull(fields[3], &rest, 16);
    map->minor = (uint32_t)g_ascii_strtoull(rest + (*rest == ':'), NULL, 16);
    map->inode = g_ascii_strtoull(fields[4], NULL, 10);
    map->name = line && *g_strchug(line) ? line : "//anon";
    return true;
}

static bool links_to(const char *link, const char *name)
{
    g_autofree char *target = g_file_read_link(link, NULL);
    return g_strcmp0(target, name) == 0;
}

// A memfd has no path. Only root may open it by its mapping, but the process may still have it
// open.
static void add_descriptors(GPtrArray *paths, const struct sideband *map)
{
    g_autofree char *directory = g_strdup_printf("/proc/%u/fd", map->pid);
    g_auto(GStrv) names = file_list(directory);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(directory, *name, NULL);
        struct stat status;
        if (links_to(path, map->name) &&
            (map->build_id.size || (stat(path, &status) == 0 && status.st_ino == map->inode)))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
}

GPtrArray *proc_maps_paths(const struct sideband *map, enum mapped_path_options options)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *rooted = g_strdup_printf("/proc/%u/root%s", map->pid, map->name);
    g_autofree char *program = g_strdup_printf("/proc/%u/exe", map->pid);
    // The file's own path is best, since a debug file may lie beside it. But with no build id to
    // tell whether the file was replaced, the kernel's links come first.
    const bool has_id = map->build_id.size;
    if (has_id)
        g_ptr_array_add(paths, g_steal_pointer(&rooted));
    if (has_id || options & MAPPED_BY_ADDRESS)
        g_ptr_array_add(paths, g_strdup_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, map->pid,
                                               map->start, map->start + map->length));
    if (has_id || links_to(program, map->name))
        g_ptr_array_add(paths, g_steal_pointer(&program));
    if (!has_id)
        g_ptr_array_add(paths, g_steal_pointer(&rooted));
    if (g_str_has_prefix(map->name, MEMFD_PREFIX))
        add_descriptors(paths, map);
    else if (options & MAPPED_IN_OUR_ROOT)
        g_ptr_array_add(paths, g_strdup(map->name));
    return paths;
}
