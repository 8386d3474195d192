// In a group such as `perf record -e '{cycles,cache-misses}:S'`, one event takes the samples, and
// each sample holds the counts of the others. As in perf, each of those gets a sample at the same
// place, whose period is what it has counted since the last one.
#pragma once

#include "perfdata/sample_parser.h"

struct group_counts;

// The arguments outlive it.
struct group_counts *group_counts_create(const struct recording *recording,
                                         const struct sample_parser *parser);
void group_counts_destroy(struct group_counts *counts);

// Appends a struct raw_sample for each other member that has counted something. `sample` was parsed
// from `record`. Samples must come in file order.
void group_counts_add_members(struct group_counts *counts, const uint8_t *record,
                              const struct raw_sample *sample, GArray *samples);

// Whether the event's samples hold the counts of its group.
static inline bool event_reads_group(const struct perf_event_attr *attr)
{
    const uint64_t format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
    return attr->sample_type & PERF_SAMPLE_READ && (attr->read_format & format) == format;
}

// Whether it is such a member, and takes no samples itself.
static inline bool event_is_only_counted(const struct perf_event_attr *attr)
{
    return attr->sample_type & PERF_SAMPLE_READ && !attr->sample_period;
}
