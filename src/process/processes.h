// Follows the mappings of one recording through fork, exec and exit.
#pragma once

#include "process/address_space.h"

#define MAPPINGS_MAX 4000000
#define IMAGES_MAX 1000000

// Each process has two sets of mappings: the executable ones, and all of them.
enum space {
    SPACE_CODE,
    SPACE_DATA,
    SPACE_COUNT,
};

struct processes;

// The arguments outlive it. Without `vmas` it follows only code. With `keeps_code` it never forgets
// any, so that the stacks of allocations can be named after the last sample.
struct processes *processes_create(struct images *images, struct vmas *vmas, bool keeps_code);
void processes_destroy(struct processes *processes);

// Records must come in order. Fails if more than MAPPINGS_MAX would be in force.
bool processes_apply(struct processes *processes, const struct sideband *record, GError **error);

// Whether there are too many mappings to follow those of data too, and the remedy.
bool processes_have_too_much_data(const struct processes *processes);
void processes_drop_data(struct processes *processes);

// Frees what no sample from `timestamp` on can need.
void processes_forget_before(struct processes *processes, uint64_t timestamp);

// Finds what was mapped at an address then. KERNEL_PID stands for the kernel's code.
bool processes_find(const struct processes *processes, enum space space, uint32_t pid,
                    uint64_t address, uint64_t timestamp, struct mapping *found);

// A file's variables lie near its code. Gives the address as an offset in each file whose code is
// next to it, as if the whole file were mapped as its code is. Other sites are left alone.
void processes_files_around(const struct processes *processes, uint32_t pid, uint64_t address,
                            uint64_t timestamp, struct site sites[2]);
