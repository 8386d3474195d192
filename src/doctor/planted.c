#include "doctor/planted.h"

#include "base/files.h"
#include "base/quantity.h"

#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define LINE 64
#define L1_SIZE (8U << 10)
#define DRAM_SIZE (256U << 20)
// More small pages than a second-level TLB holds, and no more huge ones than a first-level one
// does.
#define PAGES_SIZE (32U << 20)

// The recorder aims at a number of samples a second, so a chase runs for a time, however fast the
// machine is. The one through DRAM is the longest, and so the costliest, by far.
#define DRAM_NS (NS_PER_SECOND * 12 / 10)
#define PAGES_NS (DRAM_NS / 4)
#define STEPS 65536 // Between two looks at the clock.

// The different comments keep a compiler from folding them into one.
#define CHASE(name)                                                                                \
    __attribute__((noinline, no_sanitize("address", "undefined"), visibility("default")))          \
    const void *                                                                                   \
    name(const void *node, uint32_t steps)                                                         \
    {                                                                                              \
        __asm__ volatile("/* " #name " */");                                                       \
        while (steps--)                                                                            \
            node = *(const void *const volatile *)node;                                            \
        return node;                                                                               \
    }

CHASE(planted_l1)
CHASE(planted_dram)
CHASE(planted_small_pages)
CHASE(planted_huge_pages)

// Links the lines into one cycle. This linear congruential step visits every line if their number
// is a power of two, in an order that no prefetcher follows.
static void link_lines(char *start, uint32_t size, int advice)
{
    madvise(start, size, advice);
    const uint32_t lines = size / LINE;
    for (uint32_t i = 0; i < lines; i++) {
        const char *next = start + (size_t)((i * 1664525U + 1013904223U) % lines) * LINE;
        memcpy(start + (size_t)i * LINE, &next, sizeof next);
    }
}

static bool has_huge_pages(void)
{
    g_autoptr(GBytes) bytes = file_read_regular("/proc/self/smaps_rollup", 0, 1 << 16);
    const char *line = bytes ? strstr(g_bytes_get_data(bytes, NULL), "AnonHugePages:") : NULL;
    return line && g_ascii_strtoull(strchr(line, ':') + 1, NULL, 10) >= (PAGES_SIZE >> 10) * 3 / 4;
}

static uint64_t cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time_in_ns(time);
}

// Returns the number of steps.
static uint32_t chase_for(uint64_t ns, const void *(*chase)(const void *node, uint32_t steps),
                          const void *node)
{
    uint32_t steps = 0;
    for (const uint64_t end = cpu_time() + ns; cpu_time() < end; steps += STEPS)
        node = chase(node, STEPS);
    return steps;
}

// Where a cpuset forbids them all, we stay, and the self-test finds that their PMU has no samples.
static void move_to(const char *cpu_list)
{
    g_autoptr(GArray) cpus = NULL;
    if (!ranges_parse(&cpus, cpu_list, CPU_SETSIZE - 1, NULL))
        return;
    cpu_set_t set;
    CPU_ZERO(&set);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (ranges_hold(cpus, cpu))
            CPU_SET(cpu, &set);
    }
    sched_setaffinity(0, sizeof set, &set);
}

enum planted_status planted_run(char *const *cpu_lists)
{
    char *dram = mmap((void *)(uintptr_t)PLANTED_START, PLANTED_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (dram == MAP_FAILED)
        return PLANTED_NO_MEMORY;
    char *small = dram + DRAM_SIZE, *huge = small + PAGES_SIZE, *near = huge + PAGES_SIZE;
    link_lines(dram, DRAM_SIZE, MADV_NOHUGEPAGE);
    link_lines(small, PAGES_SIZE, MADV_NOHUGEPAGE);
    link_lines(huge, PAGES_SIZE, MADV_HUGEPAGE);
    link_lines(near, L1_SIZE, MADV_NOHUGEPAGE);
    do {
        if (*cpu_lists)
            move_to(*cpu_lists++);
        const uint32_t steps = chase_for(DRAM_NS, planted_dram, dram);
        chase_for(PAGES_NS, planted_small_pages, small);
        chase_for(PAGES_NS, planted_huge_pages, huge);
        // It is last because its burst of operations lengthens a period that follows the workload.
        planted_l1(near, steps);
    } while (*cpu_lists);
    return has_huge_pages() ? PLANTED_DONE : PLANTED_NO_HUGE_PAGES;
}
