// Follows the code that the recorded processes map, and finds the unwind table for an address.
#pragma once

#include "process/address_space.h"
#include "symbolize/common/finder.h"
#include "symbolize/unwind/unwinder.h"

struct code_map;

struct code_map *code_map_create(const struct recording *recording);
void code_map_destroy(struct code_map *map);

// Records must come in order of time.
void code_map_apply(struct code_map *map, const struct sideband *record);

// Frees what no sample from `time` on can need.
void code_map_forget_before(struct code_map *map, uint64_t time);

// The executable mapping that held a user address then.
bool code_map_find(const struct code_map *map, uint32_t pid, uint64_t address, uint64_t time,
                   struct mapping *found);

// One process at one time: the context of code_map_locate(). The rest begins as zeros.
struct code_view {
    struct code_map *map;
    uint32_t pid;
    uint64_t time;

    // The mapping of the last address. The next frame is often in the same.
    uint64_t start, end;
    struct unwind_place first;
};

// A file's table is read when it is first needed, and lives as long as the map.
unwind_locate code_map_locate;

// The image's table if that has been read already, or else NULL.
const struct unwind_table *code_map_known_table(const struct code_map *map,
                                                const struct image *image);

// The file or vDSO that a process has mapped. The finder owns the result. NULL if it is not found.
struct elf_file *code_map_find_file(struct finder *finder, const struct mapping *mapping,
                                    uint32_t pid);
