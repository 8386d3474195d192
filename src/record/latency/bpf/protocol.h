// What the BPF program and the recorder share: the settings, the table of decoded code, and the
// message that a burst leaves. No value that the program has loaded is in any of them.
#pragma once

#include "x86/step.h"

#define LINE_BYTES 64
#define PAGE_BYTES 4096

// Steps are found by the bytes of their code, and not by its address. So all processes share them,
// and code that has been replaced can never be run by its old steps.
struct code_window {
    uint64_t words[8]; // The bytes from an instruction on.
    uint64_t size;     // Less than all where the next page cannot be read. The rest are then 0.
};

#define STEPS_MAX (1 << 19)
#define INDEX_BUCKETS (1 << 18)
#define BUCKET_ENTRIES 4

// An entry of the index is one word, so that it is never seen half written. Its upper bits are
// those of a window's hash, whose lower bits choose the bucket. Below them is its block.
#define BLOCK_BITS 24
struct index_bucket {
    uint64_t entries[BUCKET_ENTRIES];
};

// A block is the steps that lie within one window: the index of the first times this, plus their
// number. 0 is no block.
#define BLOCK_STEPS_LIMIT 32

static inline uint64_t code_window_hash(const struct code_window *window)
{
    uint64_t hash = window->size;
    for (unsigned i = 0; i < 8; i++) {
        hash = (hash ^ window->words[i]) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

static inline uint32_t index_bucket_find(const struct index_bucket *bucket, uint64_t hash)
{
    for (unsigned i = 0; i < BUCKET_ENTRIES; i++) {
        const uint64_t entry = *(const volatile uint64_t *)&bucket->entries[i];
        if (entry >> BLOCK_BITS == hash >> BLOCK_BITS)
            return entry % (1 << BLOCK_BITS);
    }
    return 0;
}

// The recorder sets these, and may change them at any time.
struct burst_settings {
    uint64_t direct_map;    // Where the kernel has mapped physical address 0.
    uint64_t physical_mask; // All addresses of RAM fit in it.
    uint32_t miss_threshold;
    uint32_t burst_ns;     // How long a burst may go on. Interrupts are off meanwhile.
    uint32_t pause_factor; // A CPU's next burst waits for this many times the cost of its last.
    uint32_t generation;   // It grows whenever the table of code is emptied.
    bool traces_calls;
    bool only_admitted; // Run only in the processes that the recorder has put in the map.
};

// The CPU had begun about this many instructions when it was interrupted, and may have fetched
// their lines. Their loads are not timed.
#define UNTIMED_INSTRUCTIONS 320

enum trace_kind {
    TRACE_LOAD,
    TRACE_CALL,   // `ip` is the return address, and `address` where on the stack it went.
    TRACE_RETURN, // Likewise.
};

struct trace_entry {
    uint64_t ip, address;
    // The low halves of the addresses at which a timer sample is charged to this load: that of the
    // instruction which ran next, and if that was a branch, of the one after it.
    uint32_t successors[2];
    uint16_t ns;       // How much longer than an L1 hit it took.
    uint16_t awaits;   // The last miss that its address depends on, as an index plus one, or 0.
    uint16_t position; // How many instructions of the burst came before it.
    uint8_t size;
    uint8_t kind : 2;
    bool is_timed : 1;       // Otherwise the burst had read its line before, and `ns` is 0.
    bool with_page_walk : 1; // Its page was not brought into the TLB first.
};

enum line_timing {
    NOT_TIMED,
    TIMED_WITHOUT_WALK, // The line's page was brought into the TLB first.
    TIMED_WITH_WALK,
};

// One instruction that the burst ran. Addresses are cut to their low halves.
struct path_entry {
    uint32_t ip;
    uint32_t address; // Of its data, if it has any.
    uint32_t step;    // An index in the table of code.
    uint16_t ns;      // For the slowest line that it was the first to touch, as in a trace entry.
    uint8_t timing;   // How that line was timed.
    bool address_is_unknown;
};

enum burst_end {
    END_NONE,
    END_BUDGET, // Of time, instructions or room.
    END_NOT_DECODED,
    END_UNKNOWN_BRANCH,
    END_UNKNOWN_STORE,
    END_STOP,
    END_UNREADABLE, // Its page is absent, or is not known to be RAM.
    END_NOT_ADMITTED,
    END_COUNT,
};

#define TRACE_MAX 1024
#define PATH_MAX_LENGTH 2048

// Only the first `count` entries of the trace are sent. A burst that has timed nothing ends before
// its path.
struct burst {
    uint64_t began, ended; // In CLOCK_MONOTONIC.
    uint64_t first_ip, last_ip;
    struct code_window window; // With END_NOT_DECODED: the code at `last_ip`.
    uint32_t cpu, tgid;        // The second is as the first pid namespace knows it.
    uint32_t instructions;
    uint32_t generation; // Of the table of code that the path refers to.
    uint16_t count, end;
    uint32_t path_length;
    struct path_entry path[PATH_MAX_LENGTH]; // Its first instructions. The last entry is scratch.
    struct trace_entry trace[TRACE_MAX];
};
