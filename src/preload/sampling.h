// Decides which small blocks get a stack. Checking that a stack is the same as last time is cheap,
// but walking a different one costs several times as much as the allocation. So each thread has an
// allowance of walks, which time and a growing heap add to. While that is used up, small blocks are
// sampled by size.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define SAMPLING_ALLOWANCE 32768   // The walks that a thread starts with, and the most it can save.
#define SAMPLING_WALKS_PER_PASS 16 // The recorder makes 200 to 500 passes a second.
#define SAMPLING_WALKS_PER_BLOCK 4 // For each block of growth: itself, and a few temporary ones.
// Allocating counts as growth only above the latest peak. That peak follows a shrinking heap down
// at this distance, in blocks, so that a structure that is built a second time counts again.
#define SAMPLING_SWING 16384
#define SAMPLING_MEAN_BYTES 4096 // Between two sampled blocks.

struct sampling {
    int32_t walks;      // How much of the allowance is used up.
    int32_t below_peak; // In blocks.
    int32_t bytes_left; // Until the next sampled block.
};

extern THREAD_LOCAL struct sampling sampling __attribute__((visibility("hidden")));

static inline void sampling_allow(int32_t walks)
{
    sampling.walks = sampling.walks > walks ? sampling.walks - walks : 0;
}

static inline void sampling_see_allocation(void)
{
    if (sampling.below_peak)
        sampling.below_peak--;
    else
        sampling_allow(SAMPLING_WALKS_PER_BLOCK);
}

static inline void sampling_see_free(void)
{
    sampling.below_peak += sampling.below_peak < SAMPLING_SWING;
}

static inline void sampling_see_walk(void)
{
    sampling.walks += sampling.walks < SAMPLING_ALLOWANCE;
}

// Whether to find the stack of a small block. `random` varies the distance to the next sample,
// which could otherwise keep step with a loop.
static inline bool sampling_picks(uint16_t size, uint32_t random)
{
    if (sampling.walks < SAMPLING_ALLOWANCE)
        return true;
    if ((sampling.bytes_left -= size) > 0)
        return false;
    sampling.bytes_left = (int32_t)(random % (2 * SAMPLING_MEAN_BYTES));
    return true;
}
