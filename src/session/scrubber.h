// Takes the program's data out of samples, for the recorder and for archives.
//
// A sample from the kernel may hold registers, a copy of the stack, and whatever a false frame
// pointer led to. What is left of those is the data address, the flags, and return addresses that
// lie in code. See "What a recording holds" in docs/format.md.
#pragma once

#include "memlens/backend.h"
#include "perfdata/recording.h"

struct scrubber;

// It notes how the recording's events were sampled. `code` outlives it.
struct scrubber *scrubber_create(const struct recording *recording, const struct code_source *code);
void scrubber_destroy(struct scrubber *scrubber);

// Describes an event's samples once they are scrubbed. The caller may take out more: see
// sample_edit().
struct perf_event_attr *scrubber_attr(const struct scrubber *scrubber, uint32_t event);

// False if no sample can hold data, so that all may be copied as they are.
bool scrubber_is_needed(const struct scrubber *scrubber);

// Appends the scrubbed `record` to `out`. `sample` is its parsed form, whose chain may have been
// replaced. False, with nothing appended, if the result would be too long for a record.
bool scrubber_add_sample(struct scrubber *scrubber, const uint8_t *record,
                         const struct raw_sample *sample, GByteArray *out);

// How many of these user frames, from the innermost on, lie in the code of `sample`'s process.
uint64_t scrubber_count_frames(const struct scrubber *scrubber, const struct raw_sample *sample,
                               const uint8_t *frames, uint64_t count);
