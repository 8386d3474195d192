// Finds the file behind code that a program has copied onto huge pages. The copy lies at the
// code's own address, but the kernel knows it only as anonymous memory, or a removed file.
#pragma once

#include "perfdata/sideband.h"

// If an executable mapping is such a copy, gives it that file's name, offset and build id. It
// compares the process's memory with the file, so the process must be alive.
bool moved_text_restore(struct sideband *map);
