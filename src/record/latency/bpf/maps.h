// The BPF maps. burst_program.c finds them by these names.
#pragma once

#include "record/latency/bpf/ram.h"

#define PAGES_KEPT 256

// All that one CPU needs for a burst.
struct cpu_state {
    struct machine_state machine;
    struct ram_check ram;
    int64_t pause;       // The ns of sampled time until the next burst.
    uint64_t hit_ns;     // How long timing an L1 hit takes. 0 until this burst has measured it.
    uint32_t generation; // Of the table of code, when this burst began.
    uint64_t gs_base;    // Of the kernel on this CPU.
    uint64_t pages[PAGES_KEPT]; // Those that this burst has read, each plus its epoch's low bits.
    uint64_t scratch[8];
};

#define ARRAY(name, value_type, count, flags)                                                      \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(max_entries, count);                                                                \
        __uint(map_flags, flags);                                                                  \
        __uint(key_size, sizeof(uint32_t));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps")

ARRAY(settings_map, struct burst_settings, 1, BPF_F_MMAPABLE);
ARRAY(steps, struct step, STEPS_MAX, BPF_F_MMAPABLE);
ARRAY(step_index, struct index_bucket, INDEX_BUCKETS, BPF_F_MMAPABLE);
ARRAY(kernel_page, uint8_t[PAGE_BYTES], 1, BPF_F_MMAPABLE);
ARRAY(recorder_check, struct ram_check, 1, 0);
// The recorder sets the size. A per-CPU array cannot hold values as large as these.
ARRAY(cpu_states, struct cpu_state, 1, 0);

// Only its address matters: see find_gs_base().
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint64_t);
} per_cpu_word SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, uint32_t);
    __type(value, bool);
} admitted SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 8 << 20);
} finished SEC(".maps");

INLINE void *element_of(void *map, uint32_t index)
{
    return bpf_map_lookup_elem(map, &index);
}

// A function that is given the machine may not reach past its end, so it looks up the rest.
INLINE struct cpu_state *cpu_state_of(const struct machine_state *machine)
{
    return element_of(&cpu_states, machine->burst.cpu);
}
