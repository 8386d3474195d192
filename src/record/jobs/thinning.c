// Keeps a recording within 20 MB a second, however many CPUs turn out to be busy. Of a round with
// too many samples, each is kept with a chance of one in k and has its period multiplied by k, so
// that every sum weighted by period stays unbiased.
//
// Lowering the events' frequency instead would not do: PERF_EVENT_IOC_PERIOD does not reach the
// copies of an event that running threads have inherited.
#include "base/quantity.h"
#include "base/text.h"
#include "record/events/task_filter.h"
#include "record/jobs/side_job.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define PROMISED_MB_PER_SECOND 20
#define BYTES_PER_SECOND 18e6 // The rest is left to chance and to the other records.
#define SAVINGS_MAX 1e6       // The most unused budget, in bytes, that is saved for a burst.
#define ROUND_BYTES_MIN 16e3  // Even a round that comes right after another may keep these.

struct thinning {
    struct job_context *context;
    GRand *random;
    double credit;           // The bytes that may still be written.
    uint64_t credited;       // The time up to which `credit` has been earned. 0 at first.
    uint64_t oldest, newest; // Times of samples.
    int32_t one_in;
    uint64_t taken, kept;
    uint8_t scaled[RECORD_SIZE_MAX]; // The last sample whose period was changed.
};

// All samples are kept if the user has said how often to sample.
static void *create(struct job_context *context)
{
    if (plan_rate_is_given(&context->setup->request))
        return NULL;
    struct thinning *thinning = g_new(struct thinning, 1);
    *thinning = (struct thinning){context, g_rand_new_with_seed(1), .credit = SAVINGS_MAX,
                                  .oldest = UINT64_MAX, .one_in = 1};
    return thinning;
}

static void destroy(void *self)
{
    struct thinning *thinning = self;
    g_rand_free(thinning->random);
    g_free(thinning);
}

// Returns the bytes that all samples of the round would take in the file.
static uint64_t measure_round(struct thinning *thinning, const struct round *round)
{
    const struct job_context *context = thinning->context;
    uint64_t size = 0;
    for (unsigned i = 0; i < round->count; i++) {
        const uint8_t *record;
        for (uint64_t at = ring_tail(&round->rings[i]);
             (record = ring_next(&round->rings[i], &at, round->heads[i], round->scratch));) {
            if (record_header(record).type != PERF_RECORD_SAMPLE ||
                !task_filter_keeps(context->task_filter, record))
                continue;
            const struct sample_start start = sample_start_of(record);
            size += context->rewritten_size ?: start.header.size;
            thinning->oldest = MIN(thinning->oldest, start.time);
            thinning->newest = MAX(thinning->newest, start.time);
        }
    }
    return size;
}

static void begin_round(void *self, const struct round *round)
{
    struct thinning *thinning = self;
    thinning->credit -= (double)thinning->context->added_size;
    thinning->context->added_size = 0;
    const uint64_t size = measure_round(thinning, round);
    if (!size)
        return;
    const uint64_t elapsed = thinning->newest - (thinning->credited ?: thinning->oldest);
    const double credit =
        MIN(thinning->credit, SAVINGS_MAX) + BYTES_PER_SECOND * (double)elapsed / NS_PER_SECOND;
    thinning->one_in = (int32_t)ceil((double)size / MAX(credit, ROUND_BYTES_MIN));
    thinning->credit = credit - (double)size / thinning->one_in;
    thinning->credited = thinning->newest;
}

// Samples are picked at random. Keeping every k-th could keep only the loads, where loads and
// stores alternate.
static const uint8_t *filter_sample(void *self, const uint8_t *sample)
{
    struct thinning *thinning = self;
    thinning->taken++;
    if (thinning->one_in > 1 && g_rand_int_range(thinning->random, 0, thinning->one_in))
        return NULL;
    thinning->kept++;
    if (thinning->one_in == 1)
        return sample;
    const size_t offset = thinning->context->setup->period_offset;
    uint64_t period;
    memcpy(&period, sample + offset, sizeof period);
    period *= (uint64_t)thinning->one_in;
    memcpy(thinning->scaled, sample, record_header(sample).size);
    memcpy(thinning->scaled + offset, &period, sizeof period);
    return thinning->scaled;
}

static void finish(void *self)
{
    const struct thinning *thinning = self;
    if (thinning->kept < thinning->taken)
        sentences_add(thinning->context->notes,
                      "To stay within %d MB/s, %" PRIu64 " of %" PRIu64 " samples were kept, at "
                      "random, and their periods raised to match; --freq or --period keeps all.",
                      PROMISED_MB_PER_SECOND, thinning->kept, thinning->taken);
}

const struct side_job thinning_job = {
    .create = create,
    .destroy = destroy,
    .begin_round = begin_round,
    .filter_sample = filter_sample,
    .finish = finish,
};
