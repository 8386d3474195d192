// Measures the machine before loads are timed on it.
#pragma once

#include "arch/timer/timed_loads.h"

struct machine_speed {
    uint32_t cycle_ps;
    uint32_t l2_size;
    uint32_t peak_mb_per_s;    // At which one thread reads memory that no cache holds.
    uint32_t huge_page_saving; // The percentage of the time of page walks that huge pages remove.
};

// The threshold of a miss is half of what a line that was flushed takes beyond an L1 hit. Fails, in
// one line, where the clock cannot tell the two apart.
bool calibration_measure(struct timing_scale *scale, struct machine_speed *speed, GError **error);
