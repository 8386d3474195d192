// What /proc tells of the mappings of a process, and of the files behind them.
#pragma once

#include "perfdata/sideband.h"

// The text of /proc/PID/maps, which the caller frees, or NULL.
char *proc_maps_read(uint32_t pid);

// Fills in what a line of /proc/PID/maps tells. The name points into the line, which is changed.
bool proc_maps_parse_line(char *line, struct sideband *map);

// Paths that may lead to another file than the mapped one. Ask for them if that can be noticed, or
// does no harm.
enum mapped_path_options {
    // The file at the mapping's address, which may have been mapped anew. If the mapping has a
    // build id to check, this is always offered.
    MAPPED_BY_ADDRESS = 1,
    MAPPED_IN_OUR_ROOT = 2, // It works after the process has ended, but not for a container.
};

// The paths by which to open the file that a process has mapped, in the order to try them. Each
// ends in the mapping's name, or else is a link of /proc, which is safe to follow. The file may be
// deleted, a memfd, or in a container. The caller checks what it opens.
GPtrArray *proc_maps_paths(const struct sideband *map, enum mapped_path_options options);
