// From Linux 6.19 on, the kernel can put off a sample's user chain until the thread returns to user
// mode. The sample's chain then ends in a cookie, and a RECORD_CALLCHAIN_DEFERRED with that cookie
// has the rest. This keeps those records, and joins them to their samples.
#pragma once

#include "perfdata/sample_parser.h"

struct deferred_chains;

struct deferred_chains *deferred_chains_create(void);
void deferred_chains_destroy(struct deferred_chains *chains);

// `run` is one such record.
void deferred_chains_add(struct deferred_chains *chains, const struct run *run);
bool deferred_chains_have(const struct deferred_chains *chains, uint64_t cookie);

// Forgets the records that stand before this position in the stream.
void deferred_chains_forget_before(struct deferred_chains *chains, uint64_t position);

// Gives the sample its whole chain, or only the kernel's part if the rest is missing. Returns the
// memory of the new chain, which the caller frees, or NULL.
void *deferred_chains_join(struct deferred_chains *chains, struct raw_sample *sample);

// Adds a warning if many chains were missing.
void deferred_chains_explain(const struct deferred_chains *chains, struct recording *recording);

bool event_defers_chains(const struct perf_event_attr *attr);

// 0 if its chain is not deferred.
uint64_t sample_cookie(const struct raw_sample *sample);
