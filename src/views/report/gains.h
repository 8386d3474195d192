// Estimates where a program's CPU time goes, and how much of it would go with each wait for
// memory. docs/findings.md has the method.
#pragma once

#include "aggregate/page_faults.h"
#include "views/input.h"
#include "views/report/verdict.h"

enum time_part {
    PART_CACHE_MISSES,
    PART_PAGE_WALKS,
    PART_CONTENTION,
    PART_PAGE_FAULTS,
    PART_STORE_FORWARDING,
    PART_NOT_JUDGED, // It may or may not be a wait for memory. It is no part of the gain.
    PART_COUNT,
};

// What the parts rest on, and so what they are shares of.
enum gain_basis {
    BASIS_NONE,      // The recording says nothing of memory.
    BASIS_REPLAYS,   // Of CPU time, as estimates.
    BASIS_TIMER,     // Of CPU time. All but page faults is not judged.
    BASIS_LATENCIES, // Of CPU time, as upper bounds.
    BASIS_COST,      // Of the cost: the hardware's latencies do not tell their part of the time.
};

struct time_split {
    enum gain_basis basis;
    double cpu_time;          // In ns. NAN if it is not known.
    double parts[PART_COUNT]; // NAN where one is not known.
};

struct gains {
    struct time_split split;
    double peak_gb_per_s;              // 0 if it was not measured.
    double huge_page_saving;           // The part of the page walks that huge pages remove.
    struct intern_table *replays;      // Of struct replay, by a site's image and offset.
    const struct intern_table *faults; // Of struct fault_time, likewise.
    const void *patterns;              // The result of the access pattern collector.
    struct site most_walks;            // Where page walks cost most. Its image is NULL if none do.
};

// Adds the collectors that it needs.
void gains_prepare(struct session_request *request);

// Also gives the profile's cells and totals their gain. `contended` is from sharing_find(), or
// NULL.
struct gains *gains_create(const struct session *session, struct profile *profile,
                           const GArray *contended);
void gains_destroy(struct gains *gains);
DEFINE_CLEANUP(gains)

// For an archive: notes the sites that a finding may name, though they may have no sample.
void gains_ask(const struct session *session, const struct profile *profile);

struct fault_time gains_faults(const struct gains *gains, struct site site);
