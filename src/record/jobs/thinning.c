#include "record/jobs/thinning.h"

#include "base/quantity.h"
#include "base/text.h"
#include "perfdata/format.h"
#include "perfdata/sample_start.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define PROMISED_MB_PER_SECOND 20
#define BYTES_PER_SECOND 18e6 // The rest is left to chance and to the other records.
#define SAVINGS_MAX 1e6       // The most unused budget, in bytes, that is saved for a burst.
#define ROUND_BYTES_MIN 16e3  // Even a round that comes right after another may keep these.

struct thinning {
    bool has_budget;
    size_t period_offset;
    GRand *random;
    double credit;           // The bytes that may still be written.
    uint64_t credited;       // The time up to which `credit` has been earned. 0 at first.
    uint64_t oldest, newest; // Times of samples.
    uint64_t shown;          // Bytes, in this round.
    int32_t one_in;
    uint64_t taken, kept;
};

// The events of one back end agree in it.
static size_t period_offset(const struct plan *plan)
{
    uint64_t fields = 0;
    for (guint i = 0; i < plan->events->len; i++)
        fields |= ((const struct plan_event *)plan->events->pdata[i])->attr.sample_type;
    return sample_period_offset(fields);
}

struct thinning *thinning_create(const struct setup *setup)
{
    struct thinning *thinning = g_new(struct thinning, 1);
    *thinning = (struct thinning){.has_budget = !plan_rate_is_given(&setup->request),
                                  .period_offset = period_offset(setup->plan),
                                  .random = g_rand_new_with_seed(1),
                                  .credit = SAVINGS_MAX,
                                  .oldest = UINT64_MAX,
                                  .one_in = 1};
    return thinning;
}

void thinning_destroy(struct thinning *thinning)
{
    g_rand_free(thinning->random);
    g_free(thinning);
}

bool thinning_has_budget(const struct thinning *thinning)
{
    return thinning->has_budget;
}

void thinning_show(struct thinning *thinning, const uint8_t *sample, size_t size)
{
    struct sample_start start;
    memcpy(&start, sample, sizeof start);
    thinning->shown += size;
    thinning->oldest = MIN(thinning->oldest, start.time);
    thinning->newest = MAX(thinning->newest, start.time);
}

void thinning_settle(struct thinning *thinning)
{
    if (!thinning->shown)
        return;
    const uint64_t elapsed = thinning->newest - (thinning->credited ?: thinning->oldest);
    const double credit =
        MIN(thinning->credit, SAVINGS_MAX) + BYTES_PER_SECOND * (double)elapsed / NS_PER_SECOND;
    thinning->one_in = (int32_t)ceil((double)thinning->shown / MAX(credit, ROUND_BYTES_MIN));
    thinning->credit = credit - (double)thinning->shown / thinning->one_in;
    thinning->credited = thinning->newest;
    thinning->shown = 0;
}

// Samples are picked at random. Keeping every k-th could keep only the loads, where loads and
// stores alternate.
bool thinning_keeps(struct thinning *thinning)
{
    thinning->taken++;
    if (thinning->one_in > 1 && g_rand_int_range(thinning->random, 0, thinning->one_in))
        return false;
    thinning->kept++;
    return true;
}

void thinning_spend(struct thinning *thinning, size_t size)
{
    thinning->credit -= (double)size;
}

const uint8_t *thinning_scale(const struct thinning *thinning, const uint8_t *sample,
                              uint8_t *scratch)
{
    if (thinning->one_in == 1)
        return sample;
    uint64_t period;
    memcpy(&period, sample + thinning->period_offset, sizeof period);
    period *= (uint64_t)thinning->one_in;
    memmove(scratch, sample, record_header(sample).size);
    memcpy(scratch + thinning->period_offset, &period, sizeof period);
    return scratch;
}

void thinning_add_note(const struct thinning *thinning, GPtrArray *notes)
{
    if (thinning->kept < thinning->taken)
        sentences_add(notes,
                      "To stay within %d MB/s, %" PRIu64 " of %" PRIu64 " samples were kept, at "
                      "random, and their periods raised to match; --freq or --period keeps all.",
                      PROMISED_MB_PER_SECOND, thinning->kept, thinning->taken);
}
