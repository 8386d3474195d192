#include "views/report/verdict.h"

#include "aggregate/bursts.h"
#include "render/style.h"

#include <inttypes.h>

#define COSTLIEST "its costliest instruction"

#define TIMED_MIN 50
#define TIMED_ALIKE_MIN 16 // These few are enough where three quarters of them agree.
#define PAIRS_MIN 20
#define MISS_RATE_MIN 0.2       // On a noisy host, loads that all hit show up to 10%.
#define FOOTPRINT_MIN (4 << 20) // Twice the largest common L2.
#define SMALL_PAGE 4096         // Lines this far apart also fall in one set of the L1 cache.
#define WAYS_MAX 16             // The lines that one set of a common L1 or L2 holds.

// The largest power of two that divides every distance between its addresses, or 0.
static uint64_t alignment_of(const struct access_pattern *pattern)
{
    return pattern->varying & -pattern->varying;
}

// Whether the timer's samples show it sweeping through memory in one direction.
static bool is_in_order(const struct access_pattern *pattern)
{
    return pattern->pairs >= PAIRS_MIN &&
           MAX(pattern->rising, pattern->falling) >= 0.8 * pattern->pairs;
}

static bool is_conflict(const struct access_pattern *pattern, const struct footprint *footprint)
{
    const double lines = footprint->bytes / (footprint->chain ? sizeof(uint64_t) : LINE_SIZE);
    return alignment_of(pattern) >= SMALL_PAGE && lines > WAYS_MAX &&
           lines * LINE_SIZE <= FOOTPRINT_MIN;
}

// A walk with a fixed stride is judged by its speed, since prefetches make its timed loads hit. A
// slow one waits for something other than memory.
static struct verdict judge_walk(const struct access_pattern *pattern, uint64_t stride,
                                 bool measured)
{
    const bool fast = pattern->pairs >= PAIRS_MIN && pattern->fast >= pattern->pairs / 2;
    if (!fast)
        return (struct verdict){CAUSE_UNKNOWN};
    if (pattern->bytes_used && pattern->bytes_used * UINT64_C(4) <= MIN(stride, LINE_SIZE))
        return (struct verdict){CAUSE_WASTED_LINES, measured, stride};
    // That bandwidth is the limit is never measured.
    return (struct verdict){is_in_order(pattern) ? CAUSE_STREAM : CAUSE_UNKNOWN};
}

static bool most_are(uint32_t count, uint32_t timed)
{
    return count >= TIMED_ALIKE_MIN && count >= 0.75 * timed;
}

static bool has_miss_rate(uint32_t bursts)
{
    return !bursts || bursts >= BURSTS_MIN;
}

bool verdict_shows_misses(uint32_t misses, uint32_t timed, uint32_t bursts)
{
    return has_miss_rate(bursts) &&
           (most_are(misses, timed) || (timed >= TIMED_MIN && misses >= MISS_RATE_MIN * timed));
}

struct verdict verdict_of(const struct access_pattern *pattern, const struct footprint *footprint)
{
    const bool misses = verdict_shows_misses(pattern->misses, pattern->timed, pattern->bursts),
               timed = misses || (pattern->timed >= TIMED_MIN && has_miss_rate(pattern->bursts)),
               strided = pattern->stride && most_are(pattern->repeats, pattern->timed),
               in_order = is_in_order(pattern);
    // The samples of a sweep gather at the starts of pages, which makes its footprint seem small.
    const double bytes =
        MAX(footprint->bytes, in_order ? (double)(pattern->highest - pattern->lowest) : 0);
    // A division is slow wherever its operand is.
    const bool large = bytes > FOOTPRINT_MIN && !pattern->divides;
    if (misses && pattern->pointers >= pattern->timed / 2)
        return (struct verdict){CAUSE_CHAIN, true};
    if (!misses && !in_order && is_conflict(pattern, footprint))
        return (struct verdict){CAUSE_CONFLICT, false, alignment_of(pattern)};
    if (large && (strided || (in_order && !timed))) {
        const struct verdict walk =
            judge_walk(pattern, strided ? pattern->stride : alignment_of(pattern), strided);
        if (walk.cause || (in_order && !timed))
            return walk;
    }
    if (timed)
        return (struct verdict){misses ? CAUSE_MISSES : CAUSE_HITS, true};
    if (!large)
        return (struct verdict){CAUSE_UNKNOWN};
    return (struct verdict){footprint->chain ? CAUSE_CHAIN : CAUSE_FOOTPRINT};
}

char *verdict_describe_misses(uint32_t misses, uint32_t timed, const char *whose, const char *more)
{
    g_autofree char *count = style_count(timed);
    return g_strdup_printf("Of %s timed loads of %s, %.0f%% missed all caches%s.", count, whose,
                           100.0 * misses / timed, more);
}

char *verdict_describe(struct verdict verdict, const struct access_pattern *pattern,
                       const struct cell *cell, const struct profile *profile)
{
    switch (verdict.cause) {
    case CAUSE_HITS:
    case CAUSE_MISSES:
        return verdict_describe_misses(pattern->misses, pattern->timed, COSTLIEST, "");
    case CAUSE_FOOTPRINT:
        return g_strdup("This access ranges over more memory than L2 holds.");
    case CAUSE_CHAIN: {
        if (!verdict.measured)
            return g_strdup("This load overwrites its own address register, and its values are too "
                            "varied for L2.");
        g_autofree char *pointers =
            g_strdup_printf(", and %.0f%% got their address from memory that it had fetched before",
                            100.0 * pattern->pointers / pattern->timed);
        return verdict_describe_misses(pattern->misses, pattern->timed, COSTLIEST, pointers);
    }
    case CAUSE_CONFLICT:
        return g_strdup_printf("Its data would fit in the cache, but lies at multiples of %" PRIu64
                               " bytes, and so competes for a few cache sets.",
                               verdict.stride);
    case CAUSE_WASTED_LINES:
        return g_strdup_printf("It walks over more memory than L2 holds, and uses %u of every "
                               "%" PRIu64 " bytes, while a cache fetches whole lines of %d.",
                               pattern->bytes_used, verdict.stride, LINE_SIZE);
    case CAUSE_STREAM:
        return g_strdup("It goes in order through more memory than L2 holds, at over 1 GB a "
                        "second.");
    case CAUSE_UNKNOWN:
        break;
    }
    const enum image_kind kind = cell->site.image->kind;
    if ((kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_BPF) &&
        !profile_has_bursts(profile))
        return g_strdup("This recording timed no loads in the kernel.");
    if (cell->op == OP_UNKNOWN)
        return g_strdup("Its samples lead to no one access that could be timed.");
    if (cell->op == OP_STORE)
        return g_strdup("Its costliest instruction is a store, and stores are never timed.");
    if (pattern->bursts)
        return g_strdup_printf("%u loads of its costliest instruction were timed, in %u burst%s.",
                               pattern->timed, pattern->bursts, pattern->bursts == 1 ? "" : "s");
    return g_strdup_printf("%u loads of its costliest instruction were timed.", pattern->timed);
}
