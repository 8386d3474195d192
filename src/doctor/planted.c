#include "doctor/planted.h"

#include "base/files.h"

#include <string.h>
#include <sys/mman.h>

#define LINE 64
#define STEPS 3000000U
#define L1_SIZE (8U << 10)
#define DRAM_SIZE (256U << 20)
// More small pages than a second-level TLB holds, and no more huge ones than a first-level one
// does.
#define PAGES_SIZE (32U << 20)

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

// Such a step visits all of a power of two, in an order that no prefetcher follows.
static const void *link_lines(char *start, uint32_t size, int advice)
{
    madvise(start, size, advice);
    const uint32_t lines = size / LINE;
    for (uint32_t i = 0; i < lines; i++) {
        const char *next = start + (size_t)((i * 1664525U + 1013904223U) % lines) * LINE;
        memcpy(start + (size_t)i * LINE, &next, sizeof next);
    }
    return start;
}

static bool has_huge_pages(void)
{
    g_autoptr(GBytes) bytes = file_read_regular("/proc/self/smaps_rollup", 0, 1 << 16);
    const char *line = bytes ? strstr(g_bytes_get_data(bytes, NULL), "AnonHugePages:") : NULL;
    return line && g_ascii_strtoull(strchr(line, ':') + 1, NULL, 10) >= (PAGES_SIZE >> 10) * 3 / 4;
}

enum planted_status planted_run(void)
{
    char *memory = mmap((void *)(uintptr_t)PLANTED_START, PLANTED_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (memory == MAP_FAILED)
        return PLANTED_NO_MEMORY;
    char *small = memory + DRAM_SIZE, *huge = small + PAGES_SIZE, *near = huge + PAGES_SIZE;
    planted_l1(link_lines(near, L1_SIZE, MADV_NOHUGEPAGE), STEPS);
    planted_dram(link_lines(memory, DRAM_SIZE, MADV_NOHUGEPAGE), STEPS);
    // Shorter, so that the chase through DRAM is the costliest by far.
    planted_small_pages(link_lines(small, PAGES_SIZE, MADV_NOHUGEPAGE), STEPS / 3);
    planted_huge_pages(link_lines(huge, PAGES_SIZE, MADV_HUGEPAGE), STEPS / 3);
    return has_huge_pages() ? PLANTED_DONE : PLANTED_NO_HUGE_PAGES;
}
