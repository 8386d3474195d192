#include "views/report/verdict.h"

#include "aggregate/bursts.h"

#include <math.h>

#define TIMED_MIN 50
#define TIMED_ALIKE_MIN 16 // These few are enough where three quarters of them agree.
#define PAIRS_MIN 20
#define MISS_RATE_MIN 0.2       // On a noisy host, loads that all hit show up to 10%.
#define FOOTPRINT_MIN (4 << 20) // Twice the largest common L2.
#define SMALL_PAGE 4096         // Lines this far apart also fall in one set of the L1 cache.
#define WAYS_MAX 16             // The lines that one set of a common L1 or L2 holds.
#define CONFLICT_STRIDE_MIN 512

#define SAVED_MIN 0.3 // An instruction that would save less of its time does not wait for memory.
#define SAVED_NEARLY_ALL 0.97
#define SAVED_MAX 1.4
#define LOOP_SAMPLES_MIN 50
#define TICK_PAIRS_MIN 5
#define STREAM_LINES_MIN 4 // In each burst.
// A slower loop waits for something other than memory, whatever the model says.
#define STREAM_PEAK_SHARE_MIN 0.2
#define BANDWIDTH_PEAK_SHARE_MIN 0.6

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
        return (struct verdict){CAUSE_WASTED_LINES, measured, stride, pattern->bytes_used};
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

// The speed at which the instruction sweeps a large array, in bytes per ns. 0 if it does not.
static double speed_of(const struct access_pattern *pattern)
{
    const struct movement *up = &pattern->movements[0], *down = &pattern->movements[1],
                          *usual = up->pairs >= down->pairs ? up : down;
    // The pairs that go the other way are those in which it started the array again.
    const bool has_direction = usual->pairs >= 0.6 * (up->pairs + down->pairs);
    return has_direction && usual->pairs >= TICK_PAIRS_MIN && !pattern->divides &&
                   pattern->highest - pattern->lowest > FOOTPRINT_MIN
               ? (double)usual->bytes / (double)usual->ns
               : 0;
}

// Turns the part of a loop's time that it would save into a part of the time at its accesses. That
// may be more than all of it, since the work that needs a load's result is held up too.
static double part_of_loop(double saved, const struct access_pattern *pattern)
{
    const double at_accesses = (double)pattern->after_access / MAX(pattern->samples, 1);
    return pattern->samples >= LOOP_SAMPLES_MIN && at_accesses > 0
               ? fmin(saved / at_accesses, SAVED_MAX)
               : fmin(saved, 1);
}

// A burst is so slow that prefetches always arrive in time. So a loop that goes through memory in
// order is judged by its real speed, against the speed that the model gives it on cached data.
static void judge_speed(struct verdict *verdict, const struct replay *replay,
                        const struct access_pattern *pattern, double peak_gb_per_s)
{
    const uint64_t *sums = replay->sums;
    const double own_lines = (double)sums[REPLAY_OWN_LINES];
    if (own_lines < STREAM_LINES_MIN * (double)sums[REPLAY_BURSTS] ||
        (!verdict->stride && !is_in_order(pattern)))
        return;
    const double lines_per_ns = speed_of(pattern) / (double)MAX(verdict->stride, LINE_SIZE),
                 gb_per_s = lines_per_ns * LINE_SIZE * (double)sums[REPLAY_ALL_LINES] / own_lines;
    if (!(gb_per_s > STREAM_PEAK_SHARE_MIN * peak_gb_per_s))
        return;
    const double of_loop = 1 - (double)sums[REPLAY_FAST_TIME] / 1000 / own_lines * lines_per_ns;
    verdict->saved = fmax(verdict->saved, part_of_loop(of_loop, pattern));
    verdict->gb_per_s = gb_per_s;
}

static bool wastes_lines(const struct verdict *verdict)
{
    return verdict->stride >= LINE_SIZE / 2 && verdict->bytes_used <= LINE_SIZE / 4;
}

// For an instruction that waits for lines from L3 or DRAM.
static enum cause cause_of_misses(const struct verdict *verdict, const struct replay *replay,
                                  double peak_gb_per_s)
{
    if (wastes_lines(verdict))
        return CAUSE_WASTED_LINES;
    if (verdict->gb_per_s > 0)
        return verdict->gb_per_s >= BANDWIDTH_PEAK_SHARE_MIN * peak_gb_per_s ? CAUSE_BANDWIDTH
                                                                             : CAUSE_STREAM;
    return replay_mostly_from(replay, REPLAY_CHAINED_WAIT) ? CAUSE_CHAIN : CAUSE_MISSES;
}

// Any miss to a large array has a page walk too, so walks are the cause only if they take far
// longer.
static enum cause longest_wait(const struct replay *replay)
{
    static const struct {
        enum cause cause;
        double weight;
    } waits[REPLAY_LAST_WAIT + 1] = {
        [REPLAY_MISS_WAIT] = {CAUSE_MISSES, 1},
        [REPLAY_WALK_WAIT] = {CAUSE_PAGE_WALKS, 0.3},
        [REPLAY_CONFLICT_WAIT] = {CAUSE_CONFLICT, 1},
        [REPLAY_FORWARDING_WAIT] = {CAUSE_FORWARDING, 1},
        [REPLAY_FALSE_SHARING_WAIT] = {CAUSE_FALSE_SHARING, 1},
        [REPLAY_TRUE_SHARING_WAIT] = {CAUSE_TRUE_SHARING, 1},
    };
    size_t longest = REPLAY_FIRST_WAIT;
    for (size_t i = REPLAY_FIRST_WAIT; i <= REPLAY_LAST_WAIT; i++) {
        if (waits[i].weight * (double)replay->sums[i] >
            waits[longest].weight * (double)replay->sums[longest])
            longest = i;
    }
    return waits[longest].cause;
}

struct verdict verdict_of_replay(const struct replay *replay, const struct access_pattern *pattern,
                                 double peak_gb_per_s)
{
    const uint64_t *sums = replay->sums;
    const bool is_strided = sums[REPLAY_STRIDED] > sums[REPLAY_ACCESSES] / 2;
    struct verdict verdict = {
        .cause = longest_wait(replay),
        .measured = true,
        .stride = is_strided ? (uint32_t)replay->votes[REPLAY_STRIDE].value : 0,
        .bytes_used = (unsigned)lround(
            fmin(replay_ratio(replay, REPLAY_BYTES_USED, REPLAY_OWN_LINES), LINE_SIZE)),
        .saved = fmin(replay_ratio(replay, REPLAY_SAVED, REPLAY_STALL), 1),
    };
    if (verdict.saved >= SAVED_NEARLY_ALL) {
        const double of_loop = 1 - replay_ratio(replay, REPLAY_FAST_TIME, REPLAY_SLOW_TIME);
        verdict.saved = fmax(verdict.saved, part_of_loop(of_loop, pattern));
    }
    judge_speed(&verdict, replay, pattern, peak_gb_per_s);
    if (verdict.saved < SAVED_MIN)
        verdict.cause = CAUSE_NOT_MEMORY;
    else if (verdict.cause == CAUSE_MISSES || verdict.gb_per_s > 0 ||
             (verdict.cause == CAUSE_PAGE_WALKS && wastes_lines(&verdict)))
        verdict.cause = cause_of_misses(&verdict, replay, peak_gb_per_s);
    else if (verdict.cause == CAUSE_CONFLICT && !verdict.stride)
        verdict.stride = MAX(alignment_of(pattern), CONFLICT_STRIDE_MIN);
    return verdict;
}
