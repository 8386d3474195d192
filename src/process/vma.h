// A VMA is one mapping as the kernel reported it, of code or of data.
#pragma once

#include "perfdata/sideband.h"

#define ANONYMOUS_VMA "[anon]"
#define THREAD_STACK_VMA "[thread stack]"
#define OWN_VMA "[memlens]" // What memlens itself keeps in the profiled program.

struct vma {
    const char *name; // A path, or such as "[heap]" or "[thread stack]". Interned.
    uint64_t start, end;
    // `file` is not 0 if it is shared, and then is the same for all who share it.
    uint64_t file, file_offset;
    uint32_t pid;       // Of the process that made it.
    uint32_t forbidden; // It is PROT_NONE. A bool would leave padding, and VMAs are compared whole.
    // The kernel reports a mapping anew each time it grows. Of those with one name, process and
    // start, this is the first, and only its `reach` counts: the greatest end of them all.
    const struct vma *first;
    uint64_t reach;
};

// What reports call a mapping: a constant, or the record's own name. `below` is as for
// vmas_intern().
const char *vma_name(const struct sideband *map, const struct vma *below);

struct vmas;

struct vmas *vmas_create(void);
void vmas_destroy(struct vmas *vmas);

bool vmas_are_full(const struct vmas *vmas);

// `below` is the VMA that holds the byte before it, or NULL. The result lives as long as `vmas`.
const struct vma *vmas_intern(struct vmas *vmas, const struct sideband *map,
                              const struct vma *below);
