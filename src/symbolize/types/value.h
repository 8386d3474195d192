// What is known of the number in a register or stack slot, and the arithmetic on it. A state
// has all of these at one point of a function.
#pragma once

#include "symbolize/types/type.h"
#include "x86/effect.h"

// A value is a start, which its kind gives, plus `offset`, plus any multiple of `stride`. For
// example, &items[i].price is a VALUE_POINTER to an item, with the offset of `price` and the item's
// size.
enum __attribute__((packed)) value_kind {
    VALUE_NUMBER,   // From 0. With a stride of 1 nothing is known.
    VALUE_STATIC,   // From 0 too, and it is an address in the image.
    VALUE_FRAME,    // From a place in the stack frame, which `anchor` identifies.
    VALUE_THREAD,   // From the base of thread-local or per-CPU data.
    VALUE_POINTER,  // From the start of a `type`.
    VALUE_TABLE,    // An entry of `stride` bytes, of the table at `offset`, plus `anchor`.
    VALUE_CONFLICT, // Variables give it types that do not agree.
    VALUE_BARRIER,  // The buffer of Go's write barrier. No variable can change that.
    VALUE_UNSET,    // The stack pointer, in code that nothing is seen to reach.
};

// A value equals `factor` times some unknown, plus `delta`. Copies share the unknown, so a type
// that one of them gains holds for all. It also shows that x + 8x is a multiple of 9.
struct identity {
    uint32_t unknown; // 0 if there is none.
    uint64_t factor, delta;
};

// Offsets wrap around, so they may stand for negative numbers.
struct value {
    enum value_kind kind;
    uint64_t offset, stride, anchor;
    const struct type *type;
    const char *object; // What a pointer points to, such as "symbol.name[]". Interned, or NULL.
    struct identity identity;
    // It was loaded from the links of a circular list, and has not been compared since. So it may
    // lead to the list's head, which is in no element, whatever a variable says.
    bool may_be_head;
    // For a `void *` that stands for several pointers in a union: it was loaded from this offset of
    // this type. Otherwise `origin` is NULL. See union_pointer.h.
    uint32_t origin_offset;
    const struct type *origin;
};

static inline struct value value_unknown(void)
{
    return (struct value){VALUE_NUMBER, .stride = 1};
}

static inline struct value value_constant(uint64_t number)
{
    return (struct value){VALUE_NUMBER, .offset = number};
}

static inline struct value value_pointer(const struct type *type, uint64_t offset)
{
    return (struct value){VALUE_POINTER, .offset = offset, .type = type};
}

static inline bool value_is_constant(const struct value *value)
{
    return value->kind == VALUE_NUMBER && !value->stride;
}

static inline bool value_is_typed(const struct value *value)
{
    return value->kind == VALUE_POINTER && value->type->kind != TYPE_VOID;
}

bool value_equal(const struct value *a, const struct value *b);

// Gives it an identity of its own, unless it has one.
void value_identify(struct value *value, uint32_t unknown);

struct value value_add(struct value a, struct value b);
struct value value_subtract(struct value a, struct value b);
struct value value_multiply(struct value value, uint64_t factor);

// What is known where two paths join, with one value from each.
struct value value_merge(const struct value *a, const struct value *b);

// Two variables may describe one register, such as a `struct job *` and a pointer to its `queue`.
// Whether the object that the first points to contains that of the second.
bool value_covers(const struct value *outer, const struct value *inner);

// For the same: whether the objects that they point to lie apart, so that both can be true.
bool value_lies_apart(const struct value *a, const struct value *b);

// What is known of a pointer, once a variable says that it is `claim`. The variable wins, unless
// `known` already points into a larger object that contains it.
struct value value_claim(const struct value *known, const struct value *claim);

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
