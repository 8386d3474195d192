// What was sampled, where, and one sample as the kernel wrote it.
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define FORMAT_LOST (1ULL << 4) // PERF_FORMAT_LOST is newer than the headers that we build with.

// The machine that made a recording. A string that the recording does not give is NULL, and such a
// number is 0.
struct machine {
    char *host;
    char *release; // As `uname -r` prints it.
    char *arch;    // As `uname -m` prints it.
    char *cpu_name;
    char *vendor; // CPUID's vendor string, such as "AuthenticAMD". x86 only, like the next three.
    uint32_t family, model, stepping;
    uint32_t cpus;
};

static inline void machine_clear(struct machine *machine)
{
    g_free(machine->host);
    g_free(machine->release);
    g_free(machine->arch);
    g_free(machine->cpu_name);
    g_free(machine->vendor);
}

// Whether it is an x86 CPU of this vendor, as far as the recording tells.
static inline bool machine_may_be_x86(const struct machine *machine, const char *vendor)
{
    if (machine->vendor)
        return g_str_equal(machine->vendor, vendor);
    return !machine->arch || g_str_has_suffix(machine->arch, "86") ||
           g_str_equal(machine->arch, "x86_64");
}

// The CPUs of tests/guest have such names. Their IBS and PEBS registers hold made-up values.
static inline bool machine_is_emulated(const struct machine *machine)
{
    return machine->cpu_name && g_str_has_prefix(machine->cpu_name, "Emulated ");
}

// Figures of a whole run, from events that count and take no samples.
enum average {
    AVERAGE_NONE,
    AVERAGE_WALK_CYCLES,
    AVERAGE_MISSES_IN_FLIGHT,
    AVERAGE_CLOCK_GHZ,    // Of the cores, while they were not idle.
    AVERAGE_L1_MISS_RATE, // The fraction of all retired loads that missed L1.
    AVERAGE_COUNT,
};

struct event {
    struct perf_event_attr attr;
    char *name;  // Never NULL in a recording that is being read.
    char *pmu;   // The name of attr.type on the recording machine, or NULL.
    GArray *ids; // Of uint64_t: the kernel's id for each CPU or thread that it was opened on.
    char **caps; // "name=value" for each file in the PMU's caps/, or NULL. Only perf reads them.

    // A cut file may not name its PMUs or its CPU. Then its first samples show what the event is.
    GBytes *first_raw;     // The PERF_SAMPLE_RAW data of the first, or NULL.
    uint64_t data_sources; // The PERF_SAMPLE_DATA_SRC words of the first few, ORed together.
};

// A PERF_RECORD_SAMPLE, taken apart. A number is 0 unless the event's sample_type has it.
// Pointers lead into the record, may be unaligned, and last only as long as the batch.
struct raw_sample {
    uint64_t position;  // In the stream of records.
    uint64_t timestamp; // What orders it among side-band records: its time, or else its position.
    uint64_t ip, time, address;
    uint64_t period; // From the attr where samples have none, and 1 where neither has one.
    uint64_t weight; // All 64 bits, for either layout.
    uint64_t data_src;
    uint64_t physical, page_size; // Of `address`.
    uint32_t event;               // An index in the recording's events.
    uint32_t pid, tid, cpu;
    uint16_t misc;
    uint64_t chain_size; // In words.
    const uint8_t *chain;
    uint32_t raw_size; // Of PERF_SAMPLE_RAW's data, without its size word.
    const uint8_t *raw;
    uint64_t registers_abi;   // PERF_SAMPLE_REGS_ABI_*, of the user registers if it has those.
    const uint8_t *registers; // User registers: a word for each bit of attr.sample_regs_user.
    const uint8_t *interrupt_registers; // Likewise for attr.sample_regs_intr, or NULL.
    uint64_t stack_size;                // The bytes of `stack` that the kernel could copy.
    const uint8_t *stack;
};
