// The tables that give sites and ids their meaning. They are shared by all threads and recordings
// of a session, and are all that a key needs to name a row.
#pragma once

#include "aggregate/blocks.h"
#include "aggregate/callchain.h"
#include "base/intern_table.h"
#include "symbolize/data_objects.h"

// With no `total`, `done` is in bytes.
struct progress {
    void (*show)(void *context, const char *stage, uint64_t done, uint64_t total); // Or NULL.
    void *context;
};

static inline void progress_show(const struct progress *progress, const char *stage, uint64_t done,
                                 uint64_t total)
{
    if (progress->show)
        progress->show(progress->context, stage, done, total);
}

struct catalog {
    struct resolver *resolver;
    struct threads *threads;
    struct data_objects *objects;
    struct callchains *callchains;
    struct blocks *blocks[2]; // Cache lines, and pages.
    bool can_read_again;      // The recordings are files, and this is their first reading.
    struct own_code *own;

    // For use after the last sample.
    const struct vma_uses *vma_uses; // NULL unless they were collected.
    const struct memory_map *memory;
    GStringChunk *strings;           // Interns the text values of keys.
    const struct progress *progress; // Naming may take long.
};

static inline bool catalog_is_crowded(const struct catalog *catalog)
{
    return blocks_are_crowded(catalog->blocks[0]) || blocks_are_crowded(catalog->blocks[1]);
}
