// The interval of a miss rate, on bursts that are drawn with a known rate.
#include "aggregate/bursts.h"
#include "tests/unit/unit.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define TRIALS 2000
#define COVERAGE_MIN 0.935 // 95%, less three standard errors of so many trials.

struct population {
    unsigned bursts;
    double rate;
    bool together; // A burst's loads all hit or all miss. Otherwise each load is drawn by itself.
};

// Its bursts have from 1 to 40 loads, and are a random few of those of a recording.
static struct bursts draw(GRand *random, struct population population)
{
    struct bursts bursts = {0};
    for (unsigned i = 0, number = 0; i < population.bursts; i++) {
        number += (unsigned)g_rand_int_range(random, 1, 6);
        const uint32_t loads = (uint32_t)g_rand_int_range(random, 1, 41);
        const uint32_t draws = population.together ? 1 : loads;
        uint32_t misses = 0;
        for (uint32_t k = 0; k < draws; k++)
            misses += g_rand_double(random) < population.rate ? loads / draws : 0;
        bursts_add(&bursts, number % BURST_NUMBERS + 1, loads, misses);
    }
    return bursts;
}

static void check_coverage(bool together)
{
    static const unsigned counts[] = {BURSTS_MIN, 12, 40, 300};
    static const double rates[] = {0.01, 0.1, 0.5, 0.97};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < G_N_ELEMENTS(counts) * G_N_ELEMENTS(rates); i++) {
        const struct population population = {counts[i / G_N_ELEMENTS(rates)],
                                              rates[i % G_N_ELEMENTS(rates)], together};
        unsigned covered = 0;
        for (unsigned trial = 0; trial < TRIALS; trial++) {
            const struct bursts bursts = draw(random, population);
            const struct rate_interval interval = bursts_interval(&bursts);
            covered += interval.low <= population.rate && population.rate <= interval.high;
        }
        if (covered < COVERAGE_MIN * TRIALS)
            g_printerr("%u bursts at %g: %u of %d intervals hold the rate\n", population.bursts,
                       population.rate, covered, TRIALS);
        CU_ASSERT(covered >= COVERAGE_MIN * TRIALS);
    }
}

TEST(the_interval_holds_the_rate_when_bursts_all_hit_or_all_miss)
{
    check_coverage(true);
}

TEST(the_interval_holds_the_rate_when_loads_are_independent)
{
    check_coverage(false);
}

TEST(the_interval_is_no_wider_than_the_bursts_call_for)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    const struct bursts together = draw(random, (struct population){400, 0.5, true}),
                        apart = draw(random, (struct population){400, 0.5, false});
    const struct rate_interval wide = bursts_interval(&together), narrow = bursts_interval(&apart);
    // Four standard errors are 0.11 for 400 bursts of these sizes, and 0.02 for their 8,000 loads.
    CU_ASSERT(wide.high - wide.low < 0.15);
    CU_ASSERT(narrow.high - narrow.low < 0.035);
}

TEST(few_bursts_give_no_interval_however_many_loads_they_have)
{
    struct bursts bursts = {0};
    for (unsigned count = 1; count <= BURSTS_MIN; count++) {
        // They all fall in one group, so there is no variance between groups to measure.
        bursts_add(&bursts, count * BURST_GROUPS, 1000, count % 2 * 1000);
        CHECK_NUMBER(bursts_count(&bursts), count);
        CHECK_NUMBER(isnan(bursts_interval(&bursts).low) != 0, count < BURSTS_MIN);
    }
    CU_ASSERT(bursts_interval(&bursts).low < 0.25 && bursts_interval(&bursts).high > 0.85);
}

TEST(a_burst_that_two_threads_saw_counts_once)
{
    struct bursts whole = {0}, parts[2] = {0};
    for (unsigned load = 0; load < 3 * BURST_NUMBERS; load++) {
        bursts_add(&whole, load / 3 + 1, 1, load % 5 == 0);
        bursts_add(&parts[load % 2], load / 3 + 1, 1, load % 5 == 0);
    }
    bursts_merge(&parts[0], &parts[1]);
    CHECK_NUMBER(bursts_count(&parts[0]), BURST_NUMBERS);
    CU_ASSERT(memcmp(&parts[0], &whole, sizeof whole) == 0);
}
