// Tells how long the program will wait for a line that a burst has read.
//
// The time of one reading tells a miss from a hit, and no more: the clock may step by 10 ns, and
// the interrupt has disturbed the caches and the TLB. So a page walk gets the mean of many
// readings. And whether a hit is one in L2 or in L3 is judged by how often bursts meet the same
// lines again. Bursts see a tiny part of what a program does, so a line that they have met lately
// is one that it uses all the time.
#pragma once

#include "record/latency/bpf/protocol.h"

#define RECENT_SLOTS 65536

// The lines or the pages that bursts have touched lately.
struct recent_set {
    uint32_t clock; // Counts those that were not recent when they were touched.
    struct recent_slot {
        uint32_t tag, time;
    } slots[RECENT_SLOTS];
};

struct running_mean {
    float count, sum;
};

// Running means for one instruction, or for all of them. They begin as zeros.
struct latency_means {
    struct running_mean recent;                  // Whether a line was recent.
    struct running_mean known;                   // How many lines were, at that time.
    struct running_mean misses[2];               // Whether a line missed, by whether it was recent.
    struct running_mean with_walk, without_walk; // The ns of reading in pages that were not recent.
};

// To begin, set the first two members and leave the rest zero.
struct line_latency {
    uint32_t miss_threshold;
    uint32_t l2_lines;
    struct recent_set lines, pages;
    struct latency_means all;
    struct latency_means idle; // Of recent lines in recent pages. Only its page walk is used.
    uint32_t random;
};

struct line_wait {
    float data_ns, walk_ns;
    bool is_miss;
};

// For a burst's first access to a line. `space` tells processes apart, and `own` has the means of
// the instruction. `is_in_used_page` is whether the burst has touched the page before.
struct line_wait line_latency_add(struct line_latency *latency, struct latency_means *own,
                                  uint32_t space, const struct path_entry *access,
                                  bool is_in_used_page);
