// Says in words what limits a profile's figures. The arrays free their sentences.
#pragma once

#include "query/ranking.h"
#include "views/input.h"

// Whether samples stand for different numbers of operations, so that their sums mislead.
bool caveats_periods_differ(const struct profile *profile);

// Whether it has samples, but too few for its shares to mean much.
bool caveats_too_few(const struct profile *profile);

// Says so if it does, and how to get more. A report has it among its notes, and other views warn.
void caveats_add_too_few(const struct profile *profile, GPtrArray *sentences);

// Warns if loads were to be timed, and too few were.
void caveats_add_too_few_timed(const struct profile *profile, GPtrArray *warnings);
// The same, for a count of them.
void caveats_add_too_few_loads(uint64_t count, GPtrArray *warnings);

// Time at Access beside the CPU time that could not be decoded. Empty if there is none of that.
GString *caveats_describe_cpu_time(const struct profile *profile);

// Names the processes whose TLB fields the kernel erased, if there are any.
void caveats_add_erased_tlb(const struct profile *profile, GPtrArray *warnings);

// Damage, losses, and files that could not be used. `rows`, of a ranking that is shown, may be
// NULL.
void caveats_add_faults(const struct session *session, const struct profile *profile,
                        const GPtrArray *rows, GPtrArray *warnings);

// Those, and too few timed loads.
void caveats_add_warnings(const struct session *session, const struct profile *profile,
                          const GPtrArray *rows, GPtrArray *warnings);

// What the figures mean, and what they leave out. The first are particular to this recording, and
// the second hold for most that are made in the same way.
void caveats_add_own_notes(const struct view_input *input, GPtrArray *notes);
void caveats_add_method_notes(const struct view_input *input, GPtrArray *notes);

// For a view that shows only the first profile.
void caveats_add_one_pmu(const struct session *session, GPtrArray *warnings);
