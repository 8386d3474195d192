#include "record/latency/calibration.h"

#include "base/order.h"
#include "base/quantity.h"
#include "memlens/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TRIALS = 1000,
    PAGE = 4096,
    MEMORY_SIZE = 32 << 20,
    SWEEP_SIZE = 2 << 20,
    HUGE_PAGE = 2 << 20,
    LINE = 64,
    CHASED_LINES = MEMORY_SIZE / PAGE,
    WALK_NS_MIN = 2,
    SAVING_MIN = 40,
    MULTIPLICATIONS = 20000,
    ATTEMPTS = 4, // The fastest counts, since others may have been interrupted.
    STEP = 10,    // Of the result, so that runs on one machine mostly agree.
};

static void flush(G_GNUC_UNUSED const char *byte)
{
#ifdef __x86_64__
    __builtin_ia32_clflush(byte);
#endif
}

static void await_flushes(void)
{
#ifdef __x86_64__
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

static uint64_t time_sweep(const char *memory)
{
    for (size_t at = 0; at < SWEEP_SIZE; at += LINE)
        flush(memory + at);
    await_flushes();
    const uint64_t before = now_in_ns();
    for (size_t at = 0; at < SWEEP_SIZE; at += LINE)
        (void)*(const volatile char *)(memory + at);
    return now_in_ns() - before;
}

// Each takes three cycles, and needs the result of the one before.
static uint64_t time_multiplications(void)
{
    const uint64_t before = now_in_ns();
    uint64_t product = before;
    for (unsigned i = 0; i < MULTIPLICATIONS; i++) {
        product *= product;
        __asm__ volatile("" : "+r"(product));
    }
    return now_in_ns() - before;
}

// Follows pointers through one line of each of CHASED_LINES blocks, in a scattered order.
static uint64_t time_chase(char *memory, size_t block_size)
{
    void *volatile *node = NULL;
    for (size_t i = 0; i <= CHASED_LINES; i++) {
        const size_t block = i * 2731 % CHASED_LINES;
        void *next = memory + block * block_size + block * LINE % block_size;
        if (node)
            *node = next;
        node = next;
    }
    uint64_t least = UINT64_MAX;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        const uint64_t before = now_in_ns();
        for (size_t i = 0; i < CHASED_LINES; i++)
            node = *node;
        const uint64_t time = now_in_ns() - before;
        least = MIN(least, time);
    }
    return least;
}

static char *allocate(int advice)
{
    char *memory = g_aligned_alloc(1, MEMORY_SIZE, HUGE_PAGE);
    madvise(memory, MEMORY_SIZE, advice);
    return memory;
}

// Where the host of a virtual machine has only small pages, huge ones still miss the TLB, and only
// shorten the walk. The kernel may also have had no huge pages to give, so the result has a floor.
static uint32_t measure_huge_page_saving(char *memory)
{
    char *huge = allocate(MADV_HUGEPAGE);
    const double packed = (double)time_chase(huge, LINE), in_huge = (double)time_chase(huge, PAGE),
                 in_small = (double)time_chase(memory, PAGE);
    g_aligned_free(huge);
    const bool walks_show = in_small - packed > WALK_NS_MIN * CHASED_LINES;
    return walks_show
               ? (uint32_t)CLAMP(100 * (in_small - in_huge) / (in_small - packed), SAVING_MIN, 100)
               : 100;
}

static struct machine_speed measure_speed(char *memory)
{
    const long l2_size = sysconf(_SC_LEVEL2_CACHE_SIZE);
    uint64_t sweep = UINT64_MAX, multiplications = UINT64_MAX;
    for (size_t i = 0; i < ATTEMPTS; i++) {
        const uint64_t swept = time_sweep(memory + i * SWEEP_SIZE),
                       multiplied = time_multiplications();
        sweep = MIN(sweep, swept);
        multiplications = MIN(multiplications, multiplied);
    }
    return (struct machine_speed){
        (uint32_t)CLAMP(multiplications * 1000 / MULTIPLICATIONS / 3, 100, 1000),
        (uint32_t)CLAMP(l2_size, 256 << 10, 2 << 20),
        (uint32_t)(SWEEP_SIZE * UINT64_C(1000) / MAX(sweep, 1)), measure_huge_page_saving(memory)};
}

bool calibration_measure(struct timing_scale *scale, struct machine_speed *speed, GError **error)
{
    // An emulator may ignore the flush. Writing the rest of the memory evicts its start there.
    char *memory = allocate(MADV_NOHUGEPAGE);
    explicit_bzero(memory, MEMORY_SIZE);
    uint64_t hits[TRIALS], misses[TRIALS];
    for (size_t i = 0; i < TRIALS; i++) {
        const char *byte = memory + (i + 1) * PAGE + i * 449 % PAGE;
        time_read((const char *)((uintptr_t)byte ^ PAGE / 2)); // This fills the TLB.
        flush(byte);
        await_flushes();
        misses[i] = time_read(byte);
        hits[i] = time_read(byte);
    }
    *speed = measure_speed(memory);
    g_aligned_free(memory);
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
