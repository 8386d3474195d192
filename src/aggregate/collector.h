// The collect stage. A collector adds up batches of samples into one kind of result.
#pragma once

#include "aggregate/catalog.h"

#define BATCH_SIZE 192 // Few enough to stay in the L1 cache from stage to stage.

// Samples of one profile, in file order, that have been decoded and located.
struct batch {
    unsigned count;
    const struct sample *samples;
    const struct site *sites;
    const uint32_t *callchains;    // With NEEDS_CALLCHAINS. Otherwise NO_CALLER.
    const bool *hidden;            // By a filter on names, with NEEDS_NAME_FILTER. Otherwise false.
    const struct raw_sample *raws; // Only with NEEDS_RAW, and then in place of those four.

    const struct traits *traits;
    const struct catalog *catalog;
    struct locator *locator; // These two are the thread's own.
    struct callchain_reader *callchain_reader;
};

// What a collector needs of the earlier stages. The session does no work that none needs.
enum {
    NEEDS_CALLCHAINS = 1 << 0,
    NEEDS_VMAS = 1 << 1,    // For locator_vma(), locator_place() and data objects.
    NEEDS_REGIONS = 1 << 2, // For locator_region().
    NEEDS_NAME_FILTER = 1 << 3,
    NEEDS_RAW = 1 << 4,          // Every sample of every event, straight from the parser.
    NEEDS_NO_DECODING = 1 << 5,  // For a request whose collectors all have NEEDS_RAW.
    NEEDS_TIMED_LOADS = 1 << 6,  // Batches whose traits are PROFILE_TIMED, beside the samples.
    NEEDS_PAGE_WALKS = 1 << 7,   // Likewise PROFILE_TIMED_WITH_WALK.
    NEEDS_LINES = 1 << 8,        // Of many sites, so it pays to open DWARF while samples are read.
    NEEDS_LOOKUPS = 1 << 9,      // A list of all that was named, and every mapping that ever was.
    NEEDS_HIDDEN_KEYS = 1 << 10, // The keys of hidden samples too, since the filters may change.
    NEEDS_OTHER_WORK = 1 << 11,  // A timer's samples at instructions that use no memory.
};

// To add a collector: fill in one of these in a new file of this folder, and have a view name it
// with collections_add().
//
// Each thread gets an instance for each profile. What they merge to must not depend on which
// thread had which batch, so keep sums in integers, and break ties by a sample's `position`.
struct collector {
    uint32_t needs;
    bool spans_profiles; // One instance takes the samples of all profiles and recordings.

    // `options` is as the view gave it, and outlives the instance.
    void *(*create)(const void *options);
    void (*destroy)(void *self);
    // Fails only at a limit.
    bool (*add_batch)(void *self, const struct batch *batch, GError **error);
    // Moves all of `from` into `self`. NULL for one that spans profiles and has pick_in_order().
    void (*merge)(void *self, void *from);

    // The rest may be NULL.
    // Whether a thread's instance should be merged now, so that the threads do not all hold a copy.
    bool (*is_large)(const void *self);
    // For a result that depends on the order of samples. Threads only pick the samples that it
    // wants, by their indices, and return how many. A single instance then gets those in file
    // order.
    unsigned (*pick_in_order)(const void *options, const struct batch *batch, uint8_t *picked);
    // After the last merge, fits the result and that of a joined profile to each other.
    void (*align)(void *self, void *joined);
    // Takes the `raws` of a timer that pass the filters, whether they are at an access or not.
    void (*add_ticks)(void *self, const struct batch *batch);
};

static inline bool collector_takes(const struct collector *collector, enum profile_kind kind)
{
    return kind == PROFILE_SAMPLED ||
           collector->needs & (kind == PROFILE_TIMED ? NEEDS_TIMED_LOADS : NEEDS_PAGE_WALKS);
}

static inline unsigned collector_pick_all(G_GNUC_UNUSED const void *options,
                                          const struct batch *batch, uint8_t *picked)
{
    for (unsigned i = 0; i < batch->count; i++)
        picked[i] = (uint8_t)i;
    return batch->count;
}
