#include "views/report/advice.h"

#include "aggregate/replays.h"
#include "base/names.h"
#include "perfdata/recording.h"
#include "query/code_keys.h"
#include "render/style.h"

#include <inttypes.h>
#include <math.h>

#define COSTLIEST "its costliest instruction"
#define MADVISE "call madvise(MADV_HUGEPAGE) on it before its first use"
// glibc asks for huge pages only when it takes 2 MB or more at once. The last two settings make it
// grow the heap in large steps, and keep blocks of under 4 MB there.
#define HUGE_PAGES_FOR_MALLOC                                                                      \
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1 MALLOC_TOP_PAD_=67108864 "                              \
    "MALLOC_MMAP_THRESHOLD_=4194304"
#define PLAIN_COMMAND "^[A-Za-z0-9_./][-A-Za-z0-9_./=:,+@% ]{0,59}\\z"

#define OVERLAP_ENOUGH 6    // With so many misses in flight, a prefetch has little to add.
#define LOOP_ACCESSES_MIN 3 // In a burst.
#define DISTANCE_MIN 16     // Too far ahead costs little, and too near gains nothing.
#define DISTANCE_MAX 64
#define L3_PS 20000 // With a page walk now and then.
#define SPAN_SAMPLES_MIN 20
#define SPAN_MAX (UINT64_C(1) << 38) // Addresses that are further apart are in several mappings.
#define MISPREDICTED_MIN 0.15

static const struct language languages[LANGUAGE_COUNT] = {
    [LANGUAGE_OTHER] = {"a prefetch instruction", "pad it to 64 bytes",
                        "use the object without counting a reference",
                        "Allocate the buffer once, outside the loop, and reuse it.", MADVISE, true},
    [LANGUAGE_C] = {"__builtin_prefetch", "declare it alignas(64)",
                    "take one reference for many uses",
                    "Allocate the buffer once, outside the loop, and free it at the end.", MADVISE,
                    true},
    [LANGUAGE_CXX] =
        {"__builtin_prefetch", "declare it alignas(64)", "pass a shared_ptr by const reference",
         "Keep the buffer or vector outside the loop, and clear() it in place of making a new one.",
         MADVISE, true},
    [LANGUAGE_RUST] =
        {"core::arch::x86_64::_mm_prefetch", "wrap it in a #[repr(align(64))] struct",
         "borrow an Arc in place of cloning it",
         "Keep the Vec outside the loop, and clear() it in place of making a new one.", MADVISE,
         true},
    [LANGUAGE_GO] = {NULL, "pad it with a field _ [64]byte", "take one reference for many uses",
                     "Keep the slice, and reuse it as buffer[:0], or take it from a sync.Pool.",
                     "set /sys/kernel/mm/transparent_hugepage/enabled to always"},
};

static const struct language jit_language = {
    NULL, "put 64 bytes of unused fields after it", "take one reference for many uses",
    "Give the runtime a heap of fixed size, so that it keeps its memory.",
    "use the runtime's option, which for Java is -XX:+UseTransparentHugePages"};

// A page fault in the kernel is on a program's memory, as in read(), so that advice is as for C.
static const struct language kernel_language = {
    "prefetch()",
    "declare it ____cacheline_aligned_in_smp",
    "take one reference for many uses",
    "Allocate the buffer once, outside the loop, and free it at the end.",
    MADVISE,
    true};

const struct language *language_at(const struct catalog *catalog, struct site site)
{
    if (site.image && site.image->jit)
        return &jit_language;
    if (site.image && site.image->kernel)
        return &kernel_language;
    return &languages[site.image ? resolver_language(catalog->resolver, site) : LANGUAGE_OTHER];
}

char *advice_place(const struct catalog *catalog, struct site site)
{
    g_autofree char *label = key_describe_site(catalog, site, PRECISION_INSTRUCTION, NULL);
    return name_fold(label);
}

// A recording is not trusted, so its command is shown only if a shell would see plain words in it.
char *advice_huge_pages_command(const struct recording *recording, const struct language *language)
{
    if (!language->uses_malloc)
        return NULL;
    const bool is_plain = recording->backend && recording->command &&
                          g_regex_match_simple(PLAIN_COMMAND, recording->command, G_REGEX_RAW, 0);
    const char *command = is_plain ? recording->command : "YOUR COMMAND";
    return g_strdup_printf("memlens compare '%s' '" HUGE_PAGES_FOR_MALLOC " %s'", command, command);
}

char *advice_describe_misses(uint32_t misses, uint32_t timed, const char *whose)
{
    g_autofree char *count = style_count(timed);
    return g_strdup_printf("Of %s timed loads of %s, %.0f%% missed all caches.", count, whose,
                           100.0 * misses / timed);
}

static bool mostly_stores(const struct replay *replay)
{
    return replay_ratio(replay, REPLAY_STORES, REPLAY_ACCESSES) > 0.5;
}

// The mean number of its own misses that are in flight.
static double overlap_of(const struct replay *replay)
{
    return replay_wait(replay) / (double)MAX(replay->sums[REPLAY_SLOW_TIME], 1);
}

static struct site source_of(const struct judged_access *access)
{
    return replay_voted_site(access->replay, REPLAY_SOURCE, access->site);
}

static bool has_source(const struct judged_access *access)
{
    return replay_mostly_from(access->replay, REPLAY_INDIRECT_WAIT) &&
           !site_equal(source_of(access), access->site);
}

static bool waits_for_l3(const struct replay *replay)
{
    return replay_ratio(replay, REPLAY_MISS_LATENCY, REPLAY_MISS_WAIT) < 0.5;
}

static char *describe_replayed_misses(const struct judged_access *access)
{
    const struct replay *replay = access->replay;
    GString *text = g_string_new(NULL);
    const double rate = replay_ratio(replay, REPLAY_MISSES, REPLAY_ACCESSES);
    if (waits_for_l3(replay))
        g_string_printf(text, "Its data does not fit L2, and comes mostly from L3");
    else
        g_string_printf(text, "%.*f%% of its %s wait %.0f ns for DRAM", rate < 0.0095, 100 * rate,
                        mostly_stores(replay) ? "stores" : "loads",
                        replay_ratio(replay, REPLAY_MISS_LATENCY, REPLAY_MISSES) / 1000);
    if (access->verdict.cause == CAUSE_CHAIN) {
        g_string_append(text, ", and each needs the one before");
    } else if (has_source(access)) {
        g_autofree char *source = advice_place(access->catalog, source_of(access));
        g_string_append_printf(text, ", after the miss at %s that gives the address", source);
    } else if (overlap_of(replay) >= OVERLAP_ENOUGH) {
        g_string_append_printf(text, ", about %.0f at a time", overlap_of(replay));
    }
    const uint64_t span = access->pattern->highest - access->pattern->lowest;
    g_string_append_c(text, '.');
    if (access->pattern->pairs >= SPAN_SAMPLES_MIN && span >= 1 << 20 && span < SPAN_MAX)
        g_string_append_printf(text, " Its addresses span %" PRIu64 " MB.", span >> 20);
    return g_string_free(text, false);
}

static char *describe_misses(const struct judged_access *access)
{
    const struct access_pattern *pattern = access->pattern;
    if (access->replay)
        return describe_replayed_misses(access);
    if (!access->verdict.measured)
        return g_strdup("This load overwrites its own address register, and its values are too "
                        "varied for L2.");
    g_autofree char *misses = advice_describe_misses(pattern->misses, pattern->timed, COSTLIEST);
    if (access->verdict.cause != CAUSE_CHAIN)
        return g_steal_pointer(&misses);
    return g_strdup_printf("%s %.0f%% got their address from memory that it had fetched before.",
                           misses, 100.0 * pattern->pointers / pattern->timed);
}

static char *describe_untimed(const struct judged_access *access)
{
    const struct access_pattern *pattern = access->pattern;
    const enum image_kind kind = access->site.image->kind;
    if ((kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_BPF) && !access->has_bursts)
        return g_strdup("This recording timed no loads in the kernel.");
    if (access->cell->op == OP_UNKNOWN)
        return g_strdup("Its samples lead to no one access that could be timed.");
    if (access->cell->op == OP_STORE)
        return g_strdup("Its costliest instruction is a store, and too few were timed.");
    if (pattern->bursts)
        return g_strdup_printf("%u loads of " COSTLIEST " were timed, in %u burst%s.",
                               pattern->timed, pattern->bursts, pattern->bursts == 1 ? "" : "s");
    return g_strdup_printf("%u loads of " COSTLIEST " were timed.", pattern->timed);
}

static bool follows_mispredictions(const struct replay *replay)
{
    return replay_ratio(replay, REPLAY_MISPREDICTED, REPLAY_ACCESSES) >= MISPREDICTED_MIN;
}

static char *describe_other_work(const struct judged_access *access)
{
    if (access->is_locked)
        return g_strdup("It is an atomic operation on a line that no other thread is using.");
    if (access->pattern->divides)
        return g_strdup("Its data is in the cache, and the time is that of the division.");
    if (follows_mispredictions(access->replay))
        return g_strdup_printf(
            "Its data is in the cache, but about %.0f%% of the time it follows "
            "a mispredicted branch.",
            100 * replay_ratio(access->replay, REPLAY_MISPREDICTED, REPLAY_ACCESSES));
    return g_strdup("Its data is in the cache, or arrives in time.");
}

static char *describe_stream(const struct judged_access *access)
{
    if (access->verdict.gb_per_s == 0)
        return g_strdup("It goes in order through more memory than L2 holds.");
    return g_strdup_printf("Its loop goes through memory in order, at %.1f GB/s. One thread was "
                           "measured to read %.1f GB/s on this machine.",
                           access->verdict.gb_per_s, access->peak_gb_per_s);
}

char *advice_evidence(const struct judged_access *access)
{
    const struct verdict *verdict = &access->verdict;
    switch (verdict->cause) {
    case CAUSE_MISSES:
    case CAUSE_CHAIN:
        return describe_misses(access);
    case CAUSE_NOT_MEMORY:
        return describe_other_work(access);
    case CAUSE_FOOTPRINT:
        return g_strdup("This access ranges over more memory than L2 holds.");
    case CAUSE_CONFLICT:
        return g_strdup_printf("Its data would fit in the cache, but lies at multiples of %" PRIu64
                               " bytes, and so competes for a few cache sets.",
                               verdict->stride);
    case CAUSE_WASTED_LINES:
        return g_strdup_printf("It uses %u of every %" PRIu64
                               " bytes, while a cache fetches whole lines of %d.",
                               verdict->bytes_used, verdict->stride, LINE_SIZE);
    case CAUSE_STREAM:
    case CAUSE_BANDWIDTH:
        return describe_stream(access);
    case CAUSE_FORWARDING:
        return g_strdup("It loads bytes that narrower stores have just written. The CPU cannot "
                        "forward those, so the load waits until they reach the cache.");
    case CAUSE_FALSE_SHARING:
        return g_strdup("A thread on another CPU keeps using other bytes of its cache line.");
    case CAUSE_TRUE_SHARING:
        return g_strdup("Threads on different CPUs contend for the same bytes.");
    default:
        return describe_untimed(access);
    }
}

// How many rounds of its loop pass while a line arrives, once the loop no longer waits.
static unsigned prefetch_distance(const struct replay *replay)
{
    const double latency = waits_for_l3(replay)
                               ? L3_PS
                               : replay_ratio(replay, REPLAY_MISS_LATENCY, REPLAY_MISSES) *
                                     (1 + replay_ratio(replay, REPLAY_WALK_WAIT, REPLAY_MISS_WAIT)),
                 round = fmax(replay_ratio(replay, REPLAY_FAST_TIME, REPLAY_ACCESSES), 1);
    unsigned distance = DISTANCE_MIN;
    while (distance < DISTANCE_MAX && distance * round < latency)
        distance *= 2;
    return distance;
}

// What the advice calls the data: its member, or else by the function that uses it.
static char *name_data(const struct judged_access *access)
{
    if (access->member)
        return g_strdup(access->member);
    const struct own_line *own = own_code_find(access->catalog->own, access->site, OWN_LINE);
    const char *function = own && own->frame.file
                               ? own->frame.function
                               : resolver_function(access->catalog->resolver, access->site)->name;
    g_autofree char *folded = function ? name_fold(function) : NULL;
    return function ? g_strconcat("the data of ", folded, NULL) : g_strdup("this data");
}

static bool is_array(const struct judged_access *access)
{
    return access->member && g_str_has_suffix(access->member, "]");
}

static char *fix_for_misses(const struct judged_access *access, const struct language *language)
{
    const struct replay *replay = access->replay;
    g_autofree char *data = name_data(access);
    if (!replay || overlap_of(replay) >= OVERLAP_ENOUGH)
        return g_strdup_printf("Sort or partition the accesses to %s, so that each batch stays "
                               "within about 1 MB.",
                               data);
    if (replay_mostly_from(replay, REPLAY_EARLY_WAIT) && language->prefetch &&
        replay_ratio(replay, REPLAY_ACCESSES, REPLAY_BURSTS) >= LOOP_ACCESSES_MIN)
        return g_strdup_printf(
            "The address is known early: prefetch %s %u rounds of the loop ahead, "
            "with %s.",
            data, prefetch_distance(replay), language->prefetch);
    if (has_source(access)) {
        g_autofree char *source = advice_place(access->catalog, source_of(access));
        return g_strdup_printf("Keep a copy of %s in the object that %s loads, so that one miss "
                               "brings both.",
                               data, source);
    }
    if (is_array(access))
        return g_strdup_printf(
            "Since a prefetch would come too late, make the elements of %s smaller, "
            "or number them so that the most used lie together.",
            data);
    return g_strdup_printf("Since a prefetch would come too late, move %s to a dense array of the "
                           "smallest elements that hold it.",
                           data);
}

static char *fix_for_chain(const struct judged_access *access)
{
    g_autofree char *data = name_data(access);
    if (is_array(access))
        return g_strdup_printf("Follow several chains through %s in one loop, so that their misses "
                               "overlap.",
                               data);
    return g_strdup_printf(
        "Allocate the nodes that hold %s from one array, in the order of their use.", data);
}

static char *fix_for_other_work(const struct judged_access *access)
{
    if (access->is_locked)
        return g_strdup("Do fewer of them, by batching the updates.");
    if (access->pattern->divides)
        return g_strdup("Multiply by a reciprocal that is computed once.");
    if (follows_mispredictions(access->replay))
        return g_strdup("Replace the branch with arithmetic, or sort the data so that it becomes "
                        "predictable.");
    return g_strdup("Changing the data's layout will not help. Run this code less often.");
}

char *advice_fix(const struct judged_access *access)
{
    const struct language *language = language_at(access->catalog, access->site);
    switch (access->verdict.cause) {
    case CAUSE_MISSES:
    case CAUSE_FOOTPRINT:
        return fix_for_misses(access, language);
    case CAUSE_NOT_MEMORY:
        return fix_for_other_work(access);
    case CAUSE_CHAIN:
        return fix_for_chain(access);
    case CAUSE_CONFLICT:
        return g_strdup_printf("Make each row or element 64 bytes longer, so that they lie %" PRIu64
                               " bytes apart.",
                               access->verdict.stride + LINE_SIZE);
    case CAUSE_WASTED_LINES:
        return g_strdup(access->verdict.stride >= 1024
                            ? "Swap the loops, so that the inner one goes along a row. In a "
                              "transpose, work in tiles."
                            : "Give the member that this loop uses an array of its own.");
    case CAUSE_STREAM:
    case CAUSE_BANDWIDTH:
        return g_strdup(
            "Move less data: merge the passes over it into one, or use smaller elements.");
    case CAUSE_FORWARDING:
        return g_strdup("Read the value in the same pieces in which it was written, or build it in "
                        "a register and store it whole.");
    case CAUSE_FALSE_SHARING:
        return g_strdup_printf("Give each thread's data a cache line of its own: %s.",
                               language->own_line);
    case CAUSE_TRUE_SHARING:
        return g_strdup_printf("Let each thread keep its own count, and add them up later. For a "
                               "reference count, %s.",
                               language->borrow);
    default:
        return g_strdup("Record for longer. memlens annotate shows its instructions.");
    }
}
