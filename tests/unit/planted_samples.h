// Seeded samples of a made-up recording, and a way to run a collector over them as a session would.
#pragma once

#include "aggregate/profile.h"

// Both processes map one file of code, and have a heap and an anonymous mapping of this size each.
#define FIRST_PID 10U
#define CODE UINT64_C(0x400000)
#define DATA UINT64_C(0x10000000)
#define MAPPING_SIZE (UINT64_C(1) << 30)
#define SITES 16 // At CODE, one byte apart.
#define START_TIME 1000000000

struct planted {
    GRand *random;
    unsigned count;
    struct raw_sample *raws;
    struct sample *samples;
    bool *hidden;
    struct traits traits;
    unsigned timed; // So many of the last samples are timed loads.

    struct recording *recording;
    struct images *images;
    struct vmas *vmas;
    struct history *history;
    struct locator *locator;
    struct catalog catalog;
};

// Random loads and stores over 300 ms. A test may change them before it collects.
struct planted *planted_create(guint32 seed, unsigned count);
void planted_destroy(struct planted *planted);
DEFINE_CLEANUP(planted)

unsigned planted_below(const struct planted *planted, unsigned limit);

// Deals batches of random sizes to `ways` profiles, and merges those in a random order. The result
// has the cells, and the given collector unless that is NULL.
struct profile *planted_collect(const struct planted *planted, unsigned ways,
                                const struct collector *collector, const void *options);
