#include "record/system/proc_maps.h"

#include <string.h>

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
