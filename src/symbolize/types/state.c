#include "symbolize/types/state.h"

#include <string.h>

#define WORD sizeof(uint64_t)

void state_init(struct state *state, struct value stack_pointer)
{
    for (unsigned i = 0; i < PLACE_REGISTERS; i++)
        state->registers[i] = value_unknown();
    state->registers[PLACE_SP] = stack_pointer;
    state->slot_count = 0;
}

void state_forget(struct state *state)
{
    const struct value frame_pointer = state->registers[PLACE_BP];
    state_init(state, state->registers[PLACE_SP]);
    if (frame_pointer.kind == VALUE_FRAME)
        state->registers[PLACE_BP] = frame_pointer;
}

const struct value *state_load(const struct state *state, const struct value *address)
{
    for (uint32_t i = 0; !address->stride && i < state->slot_count; i++) {
        if (state->slots[i].offset == address->offset && state->slots[i].anchor == address->anchor)
            return &state->slots[i].value;
    }
    return NULL;
}

void state_clobber(struct state *state, const struct value *address, uint64_t size)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < state->slot_count; i++) {
        if (!slot_overlaps(&state->slots[i], address->anchor, address->offset, size))
            state->slots[kept++] = state->slots[i];
    }
    state->slot_count = kept;
}

void state_store(struct state *state, const struct value *address, const struct value *value)
{
    const struct slot slot = {address->anchor, address->offset, *value};
    state_clobber(state, address, WORD);
    if (address->stride)
        return;
    if (state->slot_count == SLOTS_MAX) {
        // The oldest that holds no pointer makes room, or else the oldest.
        uint32_t victim = 0;
        while (victim < SLOTS_MAX && state->slots[victim].value.kind != VALUE_NUMBER)
            victim++;
        victim %= SLOTS_MAX;
        memmove(&state->slots[victim], &state->slots[victim + 1],
                (--state->slot_count - victim) * sizeof slot);
    }
    state->slots[state->slot_count++] = slot;
}
