// The CPU that the interpreter simulates. The interpreter is compiled for BPF, and also natively,
// so that tests can compare it with the real CPU.
#pragma once

#include "record/latency/bpf/bits.h"
#include "record/latency/bpf/protocol.h"

// The verifier checks a global function once, whatever calls it, but takes each pointer argument to
// be possibly NULL. That is why these functions begin by testing theirs. Calls may nest only eight
// deep.
#ifdef __bpf__
#define GLOBAL __attribute__((noinline))
#else
#define GLOBAL static
#endif

// Each value has a tag: the last miss that it depends on, as in a trace entry's `awaits`, or
// UNKNOWN. A result's tag is the greatest of its inputs' tags, which passes on both.
#define UNKNOWN 0xffffU

#define LINES_MAX 512
#define LINE_SLOTS 2048
#define CODE_SLOTS 4096

// 64 bytes, of which any may be unknown.
struct vector {
    union {
        uint64_t words[8];
        uint32_t lanes[16];
        uint8_t bytes[LINE_BYTES];
    };
    uint64_t unknown; // A bit for each byte.
};

// The burst's own copy of a cache line. Stores change only this copy.
struct line {
    uint64_t address;
    struct vector data;
    uint16_t tags[8]; // Of each word. They are never UNKNOWN.
};

// Up to 8 bytes on their way from or to memory.
struct piece {
    uint64_t value;
    uint32_t unknown, tag;
};

// The block that was last found at an address. It is used in later bursts too, once its code has
// been checked again: that saves two cache misses in the much larger index.
struct known_code {
    uint32_t ip, hash; // Half of each.
    uint32_t epoch, block;
};

struct machine_state {
    uint64_t values[SCALAR_SLOTS];
    uint16_t tags[ALL_SLOTS]; // Those of vectors are never UNKNOWN.
    // FLAG_RESULT is the last result, moved to the top of the word. The others are 0 or 1.
    uint64_t flags[FLAG_COUNT];
    uint16_t flag_tags[FLAG_COUNT];
    uint64_t ip;
    uint64_t deadline;
    uint32_t position;              // How many instructions have run.
    uint32_t next_step, steps_left; // In the table of code.
    uint32_t epoch;                 // Counts the bursts.
    uint32_t line_count;
    uint32_t random;
    uint32_t miss_threshold;
    uint32_t last_load; // The position of the last load in the trace.
    bool traces_calls;
    struct piece piece;
    struct vector left, right, result; // Of a vector operation.
    struct vector vectors[ALL_SLOTS - SLOT_VECTOR0];
    union {
        uint16_t
            line_slots[LINE_SLOTS]; // A hash table. Each is an index in `lines` plus one, or 0.
        uint64_t line_slot_words[LINE_SLOTS / 4];
    };
    struct line lines[LINES_MAX];
    struct burst burst;
    struct known_code code[CODE_SLOTS];
};

// Returns true, as each function of the interpreter does once the burst is over.
INLINE bool end_burst(struct machine_state *machine, enum burst_end end)
{
    machine->burst.end = (uint16_t)end;
    return true;
}

INLINE uint32_t later_tag(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

// Makes the registers that a timer interrupt does not save unknown, and forgets all memory. The
// caller sets the general registers, the segment bases and `ip`.
INLINE void begin_burst(struct machine_state *machine, uint64_t flags)
{
    for (unsigned slot = 0; slot < ALL_SLOTS; slot++)
        machine->tags[slot] = slot >= SLOT_K0 && slot < SLOT_ZERO ? UNKNOWN : 0;
    for (unsigned i = 0; i < ALL_SLOTS - SLOT_VECTOR0; i++)
        machine->vectors[i].unknown = UINT64_MAX;
    const union {
        uint64_t word;
        struct {
            uint64_t carry : 1, : 5, zero : 1, sign : 1, : 3, overflow : 1;
        };
    } bits = {flags};
    machine->flags[FLAG_CARRY] = bits.carry;
    machine->flags[FLAG_OVERFLOW] = bits.overflow;
    machine->flags[FLAG_RESULT] = (uint64_t)bits.sign << 63 | !bits.zero;
    machine->flag_tags[FLAG_CARRY] = machine->flag_tags[FLAG_OVERFLOW] = 0;
    machine->flag_tags[FLAG_RESULT] = bits.sign && bits.zero ? UNKNOWN : 0;
    machine->values[SLOT_SYSTEM_FLAGS] = flags;
    machine->tags[SLOT_SYSTEM_FLAGS] = (int64_t)machine->ip < 0 ? 0 : UNKNOWN;
    machine->position = machine->steps_left = machine->line_count = machine->last_load = 0;
    machine->epoch++;
#pragma GCC unroll 8
    for (unsigned i = 0; i < LINE_SLOTS / 4; i++)
        machine->line_slot_words[i] = 0;
    machine->burst.first_ip = machine->ip;
    machine->burst.count = 0;
    machine->burst.path_length = 0;
    machine->burst.end = END_NONE;
}
