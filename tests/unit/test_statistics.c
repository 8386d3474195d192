// Seeded trials in which the truth is planted. Costs are heavy-tailed: most misses are short, a
// tenth go to DRAM, and a few of those take many times as long.
#include "tests/unit/unit.h"
#include "views/diff/significance.h"
#include "views/diff/statistics.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>

struct world {
    size_t rows, runs;
    double samples;           // In a run, shared out by Zipf's law. The first row has 5% of them.
    double effect;            // On the first row's latency.
    double own_noise, common; // Between runs.
};

static double uniform(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return ((double)(*state >> 11) + 0.5) * 0x1p-53;
}

static double normal(uint64_t *state)
{
    const double radius = sqrt(-2 * log(uniform(state)));
    return radius * cos(2 * G_PI * uniform(state));
}

static unsigned poisson(uint64_t *state, double mean)
{
    if (mean > 50)
        return (unsigned)lround(mean + sqrt(mean) * normal(state));
    unsigned count = 0;
    double product = uniform(state);
    for (const double least = exp(-mean); product > least; count++)
        product *= uniform(state);
    return count;
}

static struct estimate draw(uint64_t *state, double samples, double factor)
{
    struct estimate estimate = {0};
    for (unsigned left = poisson(state, samples); left > 0; left--) {
        const double point = uniform(state);
        const double cost = factor * (point > 0.4   ? 14
                                      : point > 0.1 ? 50
                                                    : 300 / sqrt(sqrt(point * 10)));
        estimate.value += cost;
        estimate.variance += cost * cost;
    }
    return estimate;
}

// The caller frees the judgements.
static struct judgement *try_world(const struct world *world, uint64_t *state)
{
    const size_t runs = 2 * world->runs;
    g_autofree struct estimate *estimates = g_new0(struct estimate, (world->rows + 1) * runs);
    const double harmonic = log((double)world->rows) + 0.577 - 1;
    for (size_t run = 0; run < runs; run++) {
        const double shared = 1 + world->common * normal(state);
        struct estimate *total = &estimates[world->rows * runs + run];
        for (size_t row = 0; row < world->rows; row++) {
            const double share = row ? 0.95 / harmonic / (double)(row + 1) : 0.05;
            const double effect = row == 0 && run >= world->runs ? world->effect : 0;
            const double noise = world->own_noise > 0 ? world->own_noise * normal(state) : 0;
            const struct estimate one =
                draw(state, share * world->samples, shared * (1 + effect) * (1 + noise));
            estimates[row * runs + run] = one;
            *total = (struct estimate){total->value + one.value, total->variance + one.variance};
        }
    }
    struct judgement *judgements = g_new(struct judgement, world->rows + 1);
    statistics_judge(
        &(struct experiment){{{world->runs, world->runs}}, world->rows, estimates, 0.05},
        judgements);
    return judgements;
}

struct score {
    double alarms, covered, found;
};

static struct score play(struct world world, unsigned trials)
{
    struct score score = {0};
    uint64_t state = 1;
    for (unsigned experiment = 0; experiment < trials; experiment++) {
        g_autofree struct judgement *judgements = try_world(&world, &state);
        bool alarm = false;
        for (size_t row = 0; row < world.rows; row++)
            alarm |= judgements[row].verdict < CHANGE_INCONCLUSIVE;
        score.alarms += alarm ? 1.0 / trials : 0;
        score.covered +=
            judgements->low <= world.effect && world.effect <= judgements->high ? 1.0 / trials : 0;
        score.found += judgements->verdict == CHANGE_REGRESSED ? 1.0 / trials : 0;
    }
    if (g_getenv("MEMLENS_SHOW_SCORES"))
        printf("  alarms %.3f, covered %.3f, found %.3f\n", score.alarms, score.covered,
               score.found);
    return score;
}

TEST(no_change_seldom_raises_an_alarm)
{
    CU_ASSERT(play((struct world){500, 1, 20000, 0, 0, 0}, 1000).alarms <= 0.07);
    CU_ASSERT(play((struct world){100, 3, 30000, 0, 0.05, 0}, 300).alarms <= 0.07);
    CU_ASSERT(play((struct world){100, 3, 30000, 0, 0, 0.05}, 300).alarms <= 0.07);
}

TEST(intervals_cover_the_truth_from_100_samples)
{
    CU_ASSERT(play((struct world){20, 1, 2000, 0, 0, 0}, 1000).covered >= 0.9);
    CU_ASSERT(play((struct world){20, 1, 2000, 0.5, 0, 0}, 1000).covered >= 0.9);
    CU_ASSERT(play((struct world){20, 3, 20000, 0.25, 0.05, 0.05}, 300).covered >= 0.9);
}

TEST(a_quarter_more_in_a_twentieth_is_found_through_noise)
{
    CU_ASSERT(play((struct world){2000, 3, 200000, 0.25, 0.05, 0}, 100).found >= 0.8);
}

// Adds pairs of runs as `memlens compare` does, and looks after each. A pair shares a drift of 14%,
// and each run has 5% of noise. One run in 20 is also hit by something that makes it half as long
// again. Returns the share of experiments in which any look excludes no change.
static double alarms_in_sequence(double effect, size_t pairs_max, unsigned trials)
{
    uint64_t state = 1;
    unsigned alarms = 0;
    g_autofree struct estimate *runs = g_new(struct estimate, SIDES * pairs_max),
                               *estimates = g_new(struct estimate, SIDES * pairs_max);
    for (unsigned trial = 0; trial < trials; trial++) {
        struct judgement judgement = {0};
        for (size_t pairs = 1; pairs <= pairs_max && !judgement.found; pairs++) {
            const double drift = exp(0.14 * normal(&state));
            for (enum side side = BEFORE; side < SIDES; side++) {
                const double hit = uniform(&state) < 0.05 ? 1.5 : 1;
                const double value =
                    drift * hit * (1 + 0.05 * normal(&state)) * (side == AFTER ? 1 + effect : 1);
                runs[side * pairs_max + pairs - 1] =
                    (struct estimate){value, pow(0.005 * value, 2)};
                memcpy(estimates + side * pairs, runs + side * pairs_max, pairs * sizeof *runs);
            }
            const struct design design = {{pairs, pairs}, .paired = true, .sequential = true};
            statistics_judge(&(struct experiment){design, 0, estimates, 0.05}, &judgement);
        }
        alarms += judgement.found;
    }
    if (g_getenv("MEMLENS_SHOW_SCORES"))
        printf("  found a change of %g in %u of %u\n", effect, alarms, trials);
    return (double)alarms / trials;
}

TEST(looking_after_each_pair_raises_no_more_alarms)
{
    CU_ASSERT(alarms_in_sequence(0, 200, 1000) <= 0.05);
}

// Without the pairing, the drift would hide it.
TEST(pairs_find_a_change_that_is_smaller_than_the_drift)
{
    CU_ASSERT(alarms_in_sequence(0.08, 100, 300) >= 0.85);
}

// The values are from the usual table of Student's distribution.
TEST(critical_values_are_those_of_the_table)
{
    static const double table[][2] = {
        {3, 3.182}, {5, 2.571}, {10, 2.228}, {30, 2.042}, {1e9, 1.96}};
    for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
        const struct t_test test = {table[i][0]};
        CU_ASSERT(fabs(t_test_critical(test) / table[i][1] - 1) < 0.025);
        CU_ASSERT(fabs(t_test_p(test, t_test_critical(test)) - ALPHA) < 1e-6);
    }
}
