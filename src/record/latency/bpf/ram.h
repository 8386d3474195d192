// Decides whether an address is RAM. Reading a device's memory can have effects, so a burst reads
// nothing else. The answer comes from the kernel's own tables at that moment, and so is never out
// of date.
#pragma once

#include "record/latency/bpf/kernel_types.h"
#include "record/latency/bpf/machine.h"

#define RANGES_KEPT 8
#define LEGACY_HOLE_END (1 << 20) // The first MB has the memory of ISA devices in it.

// In a vm_area_struct's flags. /proc/PID/smaps shows them as "pf", "io" and "mm".
#define VM_DEVICE (0x400 | 0x4000 | 0x10000000)

// A process's mappings are in a maple tree. A pointer to a node has the node's type in its low
// byte. After a word for the parent, a node has the last address of each child but one, and then
// the children.
#define MAPLE_NODE_WORDS 32
#define MAPLE_DEPTH_MAX 8
enum maple_node_type {
    MAPLE_LEAF = 1,
    MAPLE_BRANCH_WITH_GAPS = 3,
};

union page_table_entry {
    uint64_t word;
    struct {
        uint64_t present : 1, : 2, write_through : 1, uncached : 1, : 2, is_large : 1;
    };
};

struct ram_check {
    uint64_t direct_map, physical_mask; // As in the settings.
    uint64_t mm, page_tables;           // The first is 0 in a kernel thread.
    uint32_t found;
    struct ram_range {
        uint64_t start, size;
    } ranges[RANGES_KEPT]; // The last that were found.
    uint64_t node[MAPLE_NODE_WORDS];
};

INLINE void ram_check_begin(struct ram_check *check, const struct burst_settings *settings)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    check->direct_map = settings->direct_map;
    check->physical_mask = settings->physical_mask;
    check->mm = (uintptr_t)task->mm;
    struct mm_struct *active = task->active_mm;
    check->page_tables = (uintptr_t)BPF_CORE_READ(active, pgd);
    for (unsigned i = 0; i < RANGES_KEPT; i++)
        check->ranges[i].size = 0;
}

INLINE bool keep_range(struct ram_check *check, uint64_t start, uint64_t size)
{
    check->ranges[check->found++ % RANGES_KEPT] = (struct ram_range){start, size};
    return true;
}

// The kernel's structs are in its map of all RAM. A pointer to anywhere else comes from a node that
// another thread has just freed.
INLINE bool is_in_direct_map(const struct ram_check *check, uint64_t pointer)
{
    return pointer - check->direct_map - LEGACY_HOLE_END <= check->physical_mask;
}

// The child of a maple node that covers `address`, or 0.
INLINE uint64_t find_maple_child(struct ram_check *check, uint64_t node, uint64_t address)
{
    if (!is_in_direct_map(check, node) ||
        bpf_probe_read_kernel(check->node, sizeof check->node, (void *)(node & ~UINT64_C(0xff))))
        return 0;
    const uint64_t limits = (node >> 3 & 0xf) == MAPLE_BRANCH_WITH_GAPS ? 9 : 15;
    uint64_t child = 0;
    while (child < limits && check->node[1 + child] < address && (!child || check->node[1 + child]))
        child++;
    return check->node[(1 + limits + child) % MAPLE_NODE_WORDS];
}

// bpf_find_vma() would take a lock, and works only once in an interrupt. This takes none, and
// instead checks that the mapping which it finds is the right one.
GLOBAL int is_user_ram(struct ram_check *check, uint64_t address)
{
    if (!check || !check->mm)
        return false;
    struct mm_struct *mm = (void *)check->mm;
    uint64_t node = (uintptr_t)BPF_CORE_READ(mm, mm_mt.ma_root);
    bool is_leaf = false;
    for (unsigned depth = 0; depth < MAPLE_DEPTH_MAX && node && !is_leaf; depth++) {
        is_leaf = (node >> 3 & 0xf) == MAPLE_LEAF;
        node = find_maple_child(check, node, address);
    }
    if (!is_leaf || !is_in_direct_map(check, node))
        return false;
    struct vm_area_struct *vma = (void *)node;
    const uint64_t start = BPF_CORE_READ(vma, vm_start), size = BPF_CORE_READ(vma, vm_end) - start;
    return address - start < size && BPF_CORE_READ(vma, vm_mm) == mm &&
           !(BPF_CORE_READ(vma, vm_flags) & VM_DEVICE) && keep_range(check, start, size);
}

// The physical address that the kernel's `address` maps to, or 0 unless that is write-back memory.
// The kernel maps devices uncached, since the CPU may prefetch any write-back page of its own
// accord.
GLOBAL uint64_t find_kernel_ram(struct ram_check *check, uint64_t address)
{
    if (!check)
        return 0;
    const bool five_levels = check->direct_map < UINT64_C(0xffff800000000000);
    uint64_t table = check->page_tables;
    for (int shift = five_levels ? 48 : 39; shift >= 12; shift -= 9) {
        union page_table_entry entry = {0};
        bpf_probe_read_kernel(&entry, sizeof entry, (uint64_t *)table + (address >> shift & 511));
        const uint64_t frame = entry.word & check->physical_mask & -(uint64_t)PAGE_BYTES;
        if (!entry.present)
            return 0;
        table = check->direct_map + frame;
        if (shift > 12 && !entry.is_large)
            continue;
        const uint64_t size = UINT64_C(1) << shift, physical = (frame & -size) | address % size;
        if (entry.uncached || entry.write_through || physical < LEGACY_HOLE_END)
            return 0;
        if (frame >= LEGACY_HOLE_END)
            keep_range(check, address & -size, size);
        return physical;
    }
    return 0;
}

INLINE bool is_ram(struct ram_check *check, uint64_t address)
{
    for (unsigned i = 0; i < RANGES_KEPT; i++) {
        if (address - check->ranges[i].start < check->ranges[i].size)
            return true;
    }
    // The helper that reads refuses an address that is not canonical.
    return (int64_t)address < 0 ? find_kernel_ram(check, address) != 0
                                : is_user_ram(check, address);
}

// Returns 0, or else an error. It never causes a page to be brought in.
INLINE long read_memory(void *bytes, uint32_t size, uint64_t address)
{
    return (int64_t)address < 0 ? bpf_probe_read_kernel(bytes, size, (void *)address)
                                : bpf_probe_read_user(bytes, size, (void *)address);
}
