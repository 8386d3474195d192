#include "record/latency/threshold.h"

#include "base/order.h"
#include "base/quantity.h"
#include "memlens/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    TRIALS = 1000,
    PAGE = 4096,
    MEMORY_SIZE = 32 << 20,
    STEP = 10, // Of the result, so that runs on one machine mostly agree.
};

static void flush(G_GNUC_UNUSED const char *byte)
{
#ifdef __x86_64__
    __builtin_ia32_clflush(byte);
    __builtin_ia32_mfence();
#endif
}

// By how much the first of two reads is slower.
static uint64_t time_read(const volatile char *byte)
{
    now_in_ns();
    const uint64_t before = now_in_ns();
    (void)*byte;
    const uint64_t between = now_in_ns();
    (void)*byte;
    const uint64_t first = between - before, second = now_in_ns() - between;
    return first - MIN(first, second);
}

bool threshold_measure(struct timing_scale *scale, GError **error)
{
    // An emulator may ignore the flush. Writing the rest of the memory evicts its start there.
    g_autofree char *memory = g_malloc(MEMORY_SIZE);
    explicit_bzero(memory, MEMORY_SIZE);
    uint64_t hits[TRIALS], misses[TRIALS];
    for (size_t i = 0; i < TRIALS; i++) {
        const char *byte = memory + (i + 1) * PAGE + i * 449 % PAGE;
        time_read((const char *)((uintptr_t)byte ^ PAGE / 2)); // This fills the TLB.
        flush(byte);
        misses[i] = time_read(byte);
        hits[i] = time_read(byte);
    }
    qsort(hits, TRIALS, sizeof *hits, order_u64);
    qsort(misses, TRIALS, sizeof *misses, order_u64);
    // A coarse clock leaves gaps between the times. Rounding to ns blurs each by one.
    uint64_t gap = 0;
    for (size_t i = TRIALS / 10; i < TRIALS * 3 / 4; i++)
        gap = MAX(gap, misses[i + 1] - misses[i]);
    scale->clock_step = gap > 2 ? (uint32_t)MIN(gap + 1, STEP) : 0;
    scale->threshold = (uint32_t)MIN(misses[TRIALS / 4] / 2 + STEP / 2, UINT16_MAX) / STEP * STEP;
    if (hits[TRIALS * 95 / 100] >= scale->threshold)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the clock cannot tell a cache hit from a miss: use the tsc or "
                    "kvm-clock clock source");
    return true;
}
