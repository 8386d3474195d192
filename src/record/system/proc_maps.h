// Reads /proc/PID/maps.
#pragma once

#include "perfdata/sideband.h"

// Fills in what a line of /proc/PID/maps tells. The name points into the line, which is changed.
bool proc_maps_parse_line(char *line, struct sideband *map);
