// Keeps a code map ahead of the samples that are being taken from the rings.
#pragma once

#include "perfdata/sample_parser.h"
#include "record/code/code_map.h"

struct map_scan {
    struct code_map *map;
    const struct sample_parser *parser; // For the records in the rings.
    GArray *scanned;  // Of uint64_t: for each ring, how far its side-band records are known.
    uint64_t applied; // The time of the latest of them.
};

// Applies the mappings that the samples before `heads` need. `rings` are of struct ring, and
// `scratch` is as for ring_next().
void map_scan_rings(struct map_scan *scan, const GArray *rings, const uint64_t *heads,
                    uint8_t *scratch);
