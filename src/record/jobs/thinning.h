// Keeps a recording within 20 MB a second, however many CPUs turn out to be busy. Of a round with
// too many samples, each is kept with a chance of one in k and has its period multiplied by k, so
// that every sum weighted by period stays unbiased.
//
// Lowering the events' frequency instead would not do: PERF_EVENT_IOC_PERIOD does not reach the
// copies of an event that running threads have inherited.
#pragma once

#include "record/events/setup.h"

struct thinning;

struct thinning *thinning_create(const struct setup *setup);
void thinning_destroy(struct thinning *thinning);
DEFINE_CLEANUP(thinning)

// False if the user has said how often to sample. All samples are then kept.
bool thinning_has_budget(const struct thinning *thinning);

// Pass it each sample of a round, and then call thinning_settle(), before taking any. `size` is
// what the sample would take in the file.
void thinning_show(struct thinning *thinning, const uint8_t *sample, size_t size);
void thinning_settle(struct thinning *thinning);

// Whether to keep the next sample.
bool thinning_keeps(struct thinning *thinning);

// Charges bytes that were written along with a kept sample to the budget.
void thinning_spend(struct thinning *thinning, size_t size);

// A kept sample as it is to be written. One whose period changes is put together in `scratch`,
// where it may be already.
const uint8_t *thinning_scale(const struct thinning *thinning, const uint8_t *sample,
                              uint8_t *scratch);

// Says how many samples were kept, if any were dropped.
void thinning_add_note(const struct thinning *thinning, GPtrArray *notes);
