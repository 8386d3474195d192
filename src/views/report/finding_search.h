// What the rules for findings share: the evidence that they read, and the list that they add to.
#pragma once

#include "query/ranking.h"
#include "views/report/finding.h"
#include "views/report/gains.h"

#define FINDING_SAMPLES_MIN 20
#define FINDING_SHARE_MIN 0.05
#define FINDING_GAIN_MIN 0.02

// What must hold for a rule to be tried.
enum condition {
    IF_COST = 1 << 0,     // The samples have a cost, and tell loads from stores.
    IF_HARDWARE = 1 << 1, // The back end measures accesses.
    IF_TIMER = 1 << 2,    // It only infers them.
    // There is a cost, no filter on names or levels, and no larger profile. The collectors for
    // findings see samples before those filters, and from every PMU.
    IF_UNFILTERED = 1 << 3,
    IF_ONE_PROFILE = 1 << 4,
    IF_ALL_LEVELS = 1 << 5, // There is no --level.
};

struct search {
    const struct catalog *catalog;
    const struct profile *profile;
    const struct recording *recording;
    const struct gains *gains;
    unsigned conditions;                  // Those that hold.
    const struct ranking *lines;          // The costliest, with IF_COST.
    const struct ranking *gainful_lines;  // Those with the most gain, with BASIS_REPLAYS too.
    const GArray *contended, *footprints; // With IF_UNFILTERED.
    GArray *explained; // Of struct site: the instructions that have a finding already.
    GArray *findings;
};

// Takes the finding's strings. It needs no title: that is its subject followed by `place`. A
// finding of the timer is only "likely", unless it is `certain`. One that has the kind and the
// advice of an earlier one is merged into that.
void search_add(const struct search *search, struct finding finding, const char *place,
                bool certain);

// The rules that look at the profile as a whole, and those that look at one line. A finding of the
// first may explain a line, so they run first.
void profile_rules_apply(const struct search *search);
void line_rules_apply(const struct search *search);
