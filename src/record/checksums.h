// Stores a checksum of each binary that has no build id, so that a report can tell a rebuilt file
// from the one that ran.
#pragma once

#include "perfdata/writer.h"
#include "process/image.h"

// `began` is when the recording began, as from now_in_ns(). Does nothing for an image that has a
// build id, or whose file is not at its path.
void checksums_attach(const struct image *image, uint64_t began, struct writer *writer);
