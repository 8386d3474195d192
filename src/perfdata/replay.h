// What the recorder has learned about one instruction, by replaying bursts on a model of the CPU.
// docs/latency.md has the method, and docs/format.md the layout of ATTACHMENT_REPLAYS.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// A burst stands for this much time in REPLAY_STALL and REPLAY_SAVED, however long it was.
#define REPLAY_BURST_TIME (1 << 20)

// Each is added up over the bursts in which the instruction ran. Times are in ps.
enum replay_sum {
    REPLAY_BURSTS,
    REPLAY_ACCESSES,
    REPLAY_STORES, // The accesses that write.

    REPLAY_STALL, // How long the model's oldest unfinished instruction was this one.
    REPLAY_SAVED, // How much of that goes if every access hits L1.

    // How long its accesses waited, by the reason. Waits that overlap each count in full.
    REPLAY_MISS_WAIT, // For L3 or DRAM.
    REPLAY_WALK_WAIT,
    REPLAY_CONFLICT_WAIT,   // For a line that others in the same set have pushed out of L1.
    REPLAY_FORWARDING_WAIT, // For a store that holds only a part of what it loads.
    REPLAY_FALSE_SHARING_WAIT,
    REPLAY_TRUE_SHARING_WAIT,

    // The parts of the first two waits in which the address came from:
    REPLAY_CHAINED_WAIT,  // an earlier miss of this same instruction;
    REPLAY_INDIRECT_WAIT, // a miss of another instruction;
    REPLAY_EARLY_WAIT,    // only a counter, or an array that is read in order.

    REPLAY_MISSES,       // The accesses that no cache served.
    REPLAY_MISS_LATENCY, // Of those, without page walks.
    REPLAY_STRIDED,      // The accesses whose address moved as it had the time before.
    REPLAY_MISPREDICTED, // Those that came just after a mispredicted branch.
    REPLAY_SLOW_TIME,    // The length of the bursts, with their waits.
    REPLAY_FAST_TIME,    // And without.

    REPLAY_ALL_LINES,  // The cache lines that the bursts touched.
    REPLAY_OWN_LINES,  // Those near this instruction's own data.
    REPLAY_BYTES_USED, // Of the latter, by any instruction.

    REPLAY_NEW_LINES, // The accesses that were the first to touch their cache line.
    // Those just after another instruction had touched a line nearby, as of the same object.
    REPLAY_NEARBY_LINES,
    REPLAY_SUM_COUNT,
};

#define REPLAY_FIRST_WAIT REPLAY_MISS_WAIT
#define REPLAY_LAST_WAIT REPLAY_TRUE_SHARING_WAIT

// The value that most bursts agree on, if most do, by Boyer and Moore's majority vote.
struct majority {
    int32_t value;
    uint32_t lead;
};

enum replay_vote {
    REPLAY_STRIDE, // In bytes, and never negative.
    // These two are distances in the code, from this instruction.
    REPLAY_CULPRIT, // To the one whose wait shows here. All but the stall is then that one's.
    REPLAY_SOURCE,  // To the load that the address came from, for REPLAY_INDIRECT_WAIT.
    REPLAY_VOTE_COUNT,
};

struct replay {
    uint64_t key;
    uint64_t sums[REPLAY_SUM_COUNT];
    struct majority votes[REPLAY_VOTE_COUNT];
};

// The attachment is this, and then the replays in the order of their keys.
struct replays_header {
    uint32_t replay_size;
    uint32_t peak_mb_per_s;    // At which one thread of the machine reads from DRAM.
    uint32_t huge_page_saving; // The percentage of the time of page walks that huge pages remove.
    uint32_t unused;
};

// A pid in the upper half, and the lower half of the address. All processes share the kernel's
// instructions.
static inline uint64_t replay_key(uint32_t pid, uint64_t ip)
{
    return (uint64_t)((int64_t)ip < 0 ? UINT32_MAX : pid) << 32 | (uint32_t)ip;
}

static inline void majority_add(struct majority *majority, struct majority votes)
{
    if (majority->value == votes.value)
        majority->lead += votes.lead;
    else if (majority->lead >= votes.lead)
        majority->lead -= votes.lead;
    else
        *majority = (struct majority){votes.value, votes.lead - majority->lead};
}

void replay_add(struct replay *sum, const struct replay *other);

// One sum divided by another, which counts as 1 if it is 0.
double replay_ratio(const struct replay *replay, enum replay_sum part, enum replay_sum whole);

// Whether `origin`, such as REPLAY_CHAINED_WAIT, is over half of its wait for misses and walks.
bool replay_mostly_from(const struct replay *replay, enum replay_sum origin);

// All the time that its accesses waited.
double replay_wait(const struct replay *replay);

// These take an attachment, which may be NULL or damaged. The header is then all zeros.
struct replays_header replays_header_of(GBytes *attachment);
bool replays_find(GBytes *attachment, uint64_t key, struct replay *found);
