// Says what one instruction accesses, from the state before it.
#pragma once

#include "symbolize/common/access.h"
#include "symbolize/types/evaluator.h"

struct answer {
    struct typed_access access; // Its text is interned.
    const struct type *type;    // The one that it names, or NULL.
};

struct answer answer_at(const struct evaluator *evaluator, uint32_t node,
                        const struct state *state);
