// What is known of the registers and the stack at one point of a function.
#pragma once

#include "symbolize/types/value.h"
#include "x86/effect.h"

#define SLOTS_MAX 32
#define CALL_FRAME 0 // As an anchor: the stack pointer before the call of the function.

// A word on the stack, at a VALUE_FRAME's anchor and offset.
struct slot {
    uint64_t anchor, offset;
    struct value value;
};

static inline bool slot_overlaps(const struct slot *slot, uint64_t anchor, uint64_t offset,
                                 uint64_t size)
{
    const uint64_t last = sizeof(uint64_t) - 1;
    return slot->anchor == anchor && slot->offset + last - offset < size + last;
}

struct state {
    struct value registers[PLACE_REGISTERS];
    uint32_t slot_count;
    struct slot slots[SLOTS_MAX]; // Oldest first.
};

// Nothing is known but the stack pointer.
void state_init(struct state *state, struct value stack_pointer);

// Forgets all but the pointers into the frame.
void state_forget(struct state *state);

// These take a VALUE_FRAME. The first gives NULL where nothing is known.
const struct value *state_load(const struct state *state, const struct value *address);
void state_store(struct state *state, const struct value *address, const struct value *value);
void state_clobber(struct state *state, const struct value *address, uint64_t size);
