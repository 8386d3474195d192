// Planted loops, from their samples and timed loads through the collectors to a verdict.
#include "tests/unit/planted_samples.h"
#include "tests/unit/unit.h"
#include "views/report/verdict.h"

#define SAMPLES 4000
#define PERIOD 250000
#define LARGE (UINT64_C(256) << 20)

struct loop {
    uint64_t bytes;  // Of its array.
    unsigned stride; // Between its elements.
    double speed;    // In bytes a ns. With 0, it visits them at random.
    unsigned copies; // Of its 8-byte load, which read neighbouring words.
    unsigned timed, miss_percent;
    unsigned bursts; // That the timed loads come in. 0 for loads that were timed under a probe.
    bool pointers, chases, divides, repeats;
};

static void plant(const struct planted *planted, const struct loop *loop, unsigned i)
{
    const bool timed = i >= SAMPLES;
    const unsigned copy = timed ? 0 : i % MAX(loop->copies, 1);
    const uint64_t elements = loop->bytes / loop->stride,
                   element = loop->speed > 0 ? (uint64_t)(loop->speed * PERIOD * i) / loop->stride +
                                                   planted_below(planted, 16)
                                             : planted_below(planted, (unsigned)elements);
    struct raw_sample *raw = &planted->raws[i];
    raw->pid = raw->tid = FIRST_PID;
    raw->time = raw->timestamp = START_TIME + (uint64_t)PERIOD * i;
    raw->ip = CODE + copy;
    planted->samples[i] = (struct sample){
        .raw = raw,
        .ip = raw->ip,
        .weight = 1,
        .op = OP_LOAD,
        .has = timed          ? HAS_ADDRESS | HAS_STEP | HAS_L1_MISS
               : loop->chases ? HAS_VALUE
                              : HAS_ADDRESS,
        .address = DATA + element % elements * loop->stride + UINT64_C(8) * copy,
        .size = 8,
        .divides = loop->divides,
        .repeats = loop->repeats,
        .burst =
            (uint16_t)(timed && loop->bursts ? 1 + (i - SAMPLES) * loop->bursts / loop->timed : 0),
        .l1_miss = timed && (i - SAMPLES) * 100 < loop->miss_percent * loop->timed,
        .follows_pointer = timed && loop->pointers,
        .step = (int32_t)(loop->speed > 0 ? loop->stride : planted_below(planted, 1 << 28)),
    };
}

static struct verdict judge(struct loop loop)
{
    g_autoptr(planted_t) planted = planted_create(1, SAMPLES + loop.timed);
    planted->traits.infers_access = true;
    planted->timed = loop.timed;
    for (unsigned i = 0; i < planted->count; i++)
        plant(planted, &loop, i);
    struct site site;
    locator_sites(planted->locator, planted->samples, 1, &site);

    struct profile *profile = planted_collect(planted, 1, &access_pattern_collector, NULL);
    const struct access_pattern pattern = access_pattern_of(
        collections_result(&profile->collections, &access_pattern_collector), site);
    profile_destroy(profile);
    CHECK_NUMBER(pattern.timed, loop.timed);

    profile = planted_collect(planted, 1, &footprint_collector, NULL);
    g_autoptr(GArray) footprints =
        footprints_estimate(collections_result(&profile->collections, &footprint_collector));
    profile_destroy(profile);
    // All copies range over the same array.
    const struct footprint none = {site};
    return verdict_of(&pattern,
                      footprints->len ? &g_array_index(footprints, struct footprint, 0) : &none);
}

#define CHECK_VERDICT(expected, is_measured, ...)                                                  \
    do {                                                                                           \
        const struct verdict verdict = judge((struct loop){__VA_ARGS__});                          \
        CHECK_NUMBER(verdict.cause, expected);                                                     \
        CHECK_NUMBER(verdict.measured, is_measured);                                               \
    } while (0)

TEST(measurement_wins_over_the_footprint)
{
    CHECK_VERDICT(CAUSE_FOOTPRINT, false, LARGE, 8);
    CHECK_VERDICT(CAUSE_HITS, true, LARGE, 8, .timed = 500, .miss_percent = 10);
    CHECK_VERDICT(CAUSE_MISSES, true, LARGE, 8, .timed = 500, .miss_percent = 25);
    CHECK_VERDICT(CAUSE_UNKNOWN, false, 16384, 8);
    CHECK_VERDICT(CAUSE_MISSES, true, 16384, 8, .timed = 500, .miss_percent = 90);
}

TEST(timed_loads_of_too_few_bursts_decide_nothing)
{
    CHECK_VERDICT(CAUSE_FOOTPRINT, false, LARGE, 8, .timed = 500, .miss_percent = 100, .bursts = 4);
    CHECK_VERDICT(CAUSE_FOOTPRINT, false, LARGE, 8, .timed = 500, .bursts = 4);
    CHECK_VERDICT(CAUSE_MISSES, true, LARGE, 8, .timed = 500, .miss_percent = 100, .bursts = 5);
    CHECK_VERDICT(CAUSE_HITS, true, LARGE, 8, .timed = 500, .bursts = 5);
}

TEST(a_few_timed_loads_count_only_if_nearly_all_miss)
{
    CHECK_VERDICT(CAUSE_FOOTPRINT, false, LARGE, 8, .timed = 20);
    CHECK_VERDICT(CAUSE_FOOTPRINT, false, LARGE, 8, .timed = 20, .miss_percent = 40);
    CHECK_VERDICT(CAUSE_FOOTPRINT, false, LARGE, 8, .timed = 5, .miss_percent = 100);
    CHECK_VERDICT(CAUSE_MISSES, true, LARGE, 8, .timed = 20, .miss_percent = 100);
}

TEST(chains)
{
    CHECK_VERDICT(CAUSE_CHAIN, true, LARGE, 64, .timed = 500, .miss_percent = 50, .pointers = true);
    CHECK_VERDICT(CAUSE_CHAIN, false, LARGE, 64, .chases = true);
    CHECK_VERDICT(CAUSE_HITS, true, LARGE, 64, .timed = 500, .pointers = true, .chases = true);
}

TEST(walks)
{
    CHECK_VERDICT(CAUSE_WASTED_LINES, false, LARGE, 128, .speed = 10);
    CHECK_VERDICT(CAUSE_WASTED_LINES, true, LARGE, 128, .speed = 10, .timed = 500);
    CHECK_NUMBER(judge((struct loop){LARGE, 128, .speed = 10}).stride, 128);
    CHECK_NUMBER(judge((struct loop){LARGE, 136, .speed = 10, .timed = 500}).stride, 136);
    CHECK_VERDICT(CAUSE_STREAM, false, LARGE, 8, .speed = 10, .timed = 500);
}

TEST(unrolled_loops_and_string_instructions_waste_nothing)
{
    CHECK_VERDICT(CAUSE_STREAM, false, LARGE, 64, .speed = 10, .copies = 8, .timed = 500);
    CHECK_VERDICT(CAUSE_STREAM, false, LARGE, 64, .speed = 10, .repeats = true);
}

TEST(slow_or_small_walks_do_not_wait_for_memory)
{
    CHECK_VERDICT(CAUSE_UNKNOWN, false, LARGE, 8, .speed = 0.2);
    CHECK_VERDICT(CAUSE_HITS, true, LARGE, 128, .speed = 0.2, .timed = 500);
    CHECK_VERDICT(CAUSE_HITS, true, 65536, 128, .speed = 10, .timed = 500);
    CHECK_VERDICT(CAUSE_UNKNOWN, false, LARGE, 8, .speed = 2, .divides = true);
}

TEST(conflicts_need_more_lines_than_a_set_holds)
{
    CHECK_VERDICT(CAUSE_CONFLICT, false, 256 << 16, 1 << 16, .chases = true, .timed = 500);
    CHECK_VERDICT(CAUSE_UNKNOWN, false, 4 << 16, 1 << 16);
    CHECK_VERDICT(CAUSE_UNKNOWN, false, 256 << 16, (1 << 16) + 64);
}
