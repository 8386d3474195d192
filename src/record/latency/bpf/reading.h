// Reads the program's data and code for the interpreter, and times the reads of data.
#pragma once

#include "record/latency/bpf/interpreter.h"
#include "record/latency/bpf/maps.h"

#define CALIBRATION_READS 6

// How long it takes to read a line into `scratch`, with the cost of the clock, or -1.
GLOBAL int time_read(struct cpu_state *cpu, uint64_t address)
{
    if (!cpu)
        return -1;
    const uint64_t before = bpf_ktime_get_ns();
    if (read_memory(cpu->scratch, LINE_BYTES, address))
        return -1;
    return (int)((bpf_ktime_get_ns() - before) & INT32_MAX);
}

// Times the line that was just read, which is now in L1. The first read only warms up the code.
// Of the others it takes the mean without the slowest, since a clock may step by 10 ns.
INLINE int time_hit(struct cpu_state *cpu, uint64_t address)
{
    uint32_t sum = 0, slowest = 0;
    time_read(cpu, address);
    for (unsigned i = 1; i < CALIBRATION_READS; i++) {
        const uint32_t ns = (uint32_t)time_read(cpu, address);
        sum += ns;
        slowest = ns > slowest ? ns : slowest;
    }
    return (int)((sum - slowest) / (CALIBRATION_READS - 2));
}

INLINE int read_line(struct machine_state *machine, uint32_t index, enum line_timing timing)
{
    struct cpu_state *cpu = cpu_state_of(machine);
    if (!cpu)
        return -1;
    struct line *line = &machine->lines[index % LINES_MAX];
    const uint64_t address = line->address;
    uint64_t *known_page = &cpu->pages[(address / PAGE_BYTES ^ address >> 20) % PAGES_KEPT];
    const uint64_t page = (address & -(uint64_t)PAGE_BYTES) | machine->epoch % PAGE_BYTES;
    const bool page_is_new = *known_page != page;
    if (!is_ram(&cpu->ram, address))
        return -1;
    *known_page = page;
    if (timing == NOT_TIMED)
        return read_memory(line->data.words, LINE_BYTES, address) ? -1 : 0;

    // Another line of the page brings it into the TLB. A fixed distance would fetch the next
    // element of some stride.
    if (timing == TIMED_WITHOUT_WALK && page_is_new &&
        read_memory(cpu->scratch, 1, address ^ PAGE_BYTES / 2 ^ (machine->random >> 16 & 0x3c0)))
        return -1;
    if (!cpu->hit_ns) {
        // A burst that has come this far has read some line. The first is as good as any.
        const int hit_ns = time_hit(cpu, machine->line_count ? machine->lines->address
                                                             : machine->ip & -(uint64_t)LINE_BYTES);
        cpu->hit_ns = (uint32_t)hit_ns;
    }
    const int ns = time_read(cpu, address);
    __builtin_memcpy(line->data.words, cpu->scratch, LINE_BYTES);
    return ns < 0 ? -1 : (uint64_t)ns > cpu->hit_ns ? ns - (int)cpu->hit_ns : 0;
}

INLINE const struct step *step_at(uint32_t index)
{
    return element_of(&steps, index);
}

// Reads a word of each cache line of a block's first steps, so that their misses overlap.
INLINE void prefetch_block(uint32_t block)
{
#pragma GCC unroll 6
    for (unsigned i = 0; i < 6; i++) {
        const volatile struct step *step =
            step_at(block / BLOCK_STEPS_LIMIT + i * LINE_BYTES / sizeof *step);
        if (step)
            (void)step->length;
    }
}

INLINE bool read_window(struct ram_check *ram, uint64_t ip, struct code_window *window)
{
    const uint64_t in_page = PAGE_BYTES - ip % PAGE_BYTES;
    if (!is_ram(ram, ip))
        return false;
    window->size = sizeof window->words;
    if ((in_page >= sizeof window->words || is_ram(ram, ip + in_page)) &&
        !read_memory(window->words, sizeof window->words, ip))
        return true;
    *window = (struct code_window){.size = in_page};
    return in_page < sizeof window->words &&
           !read_memory(window->words, in_page % sizeof window->words, ip);
}

INLINE bool find_block(struct machine_state *machine, struct known_code *known)
{
    struct cpu_state *cpu = cpu_state_of(machine);
    prefetch_block(known->block);
    if (!cpu || !read_window(&cpu->ram, machine->ip, &machine->burst.window))
        return end_burst(machine, END_UNREADABLE);
    const uint64_t hash = code_window_hash(&machine->burst.window);
    // Blocks of an earlier generation of the table must not match.
    const uint32_t short_hash = (uint32_t)(hash >> 32) + cpu->generation;
    if (known->hash != short_hash || !known->block) {
        const struct index_bucket *bucket = element_of(&step_index, hash % INDEX_BUCKETS);
        const uint32_t block = bucket ? index_bucket_find(bucket, hash) : 0;
        if (!block)
            return end_burst(machine, END_NOT_DECODED);
        prefetch_block(known->block = block);
    }
    *known = (struct known_code){(uint32_t)machine->ip, short_hash, machine->epoch, known->block};
    return false;
}
