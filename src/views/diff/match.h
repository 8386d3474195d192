// Lines up the rows of several recordings, which may be of different builds.
#pragma once

#include "views/diff/identity.h"

// A row in one run.
struct part {
    struct tally tally;
    uint64_t levels[LEVEL_COUNT];    // The weight of the costly samples that each served.
    double level_costs[LEVEL_COUNT]; // Their weighted cost.
    uint64_t other_work;             // The CPU time at instructions that use no memory.
};

struct match {
    char **labels;  // One for each key.
    json_t *fields; // As a ranking's row has them.
    // The costliest cell of the last run that has any.
    const struct view_input *input;
    const struct cell *cell;
    const struct frame *own;  // The inlined line that all its cells of that run share, or NULL.
    enum precision precision; // What the row is marked with.
    uint32_t function; // Rows that differ only in their line or address have the same number.
    size_t count;
    struct part parts[]; // One for each run.
};

// Of struct match, in no order. The runs all have the same keys, and outlive the result.
// Undecoded code has rows of its own, unless rows are `of_all_time`.
GPtrArray *matches_create(const struct view_input *runs, size_t count, bool of_all_time);

// Whether its first label is an image that the second names too. Code with no names is called
// after its image, as in "xfs+0x1c0" or "xfs (no names)".
bool match_repeats_image(const struct match *match);

void part_add_cell(struct part *part, const struct cell *cell);
void part_merge(struct part *into, const struct part *from);
