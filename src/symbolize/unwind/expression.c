#include "symbolize/unwind/expression.h"

#include "symbolize/common/numbers.h"

#include <dwarf.h>

#define EXPRESSION_SIZE_MAX 64 // An operation pushes at most one value, so this bounds the stack.

struct evaluation {
    const struct unwind_state *state;
    struct cursor cursor;
    uint64_t values[EXPRESSION_SIZE_MAX + 1];
    unsigned count;
    bool failed;
};

static uint64_t pop(struct evaluation *evaluation)
{
    evaluation->failed |= !evaluation->count;
    return evaluation->count ? evaluation->values[--evaluation->count] : 0;
}

static uint64_t peek(struct evaluation *evaluation, unsigned depth)
{
    evaluation->failed |= depth >= evaluation->count;
    return evaluation->failed ? 0 : evaluation->values[evaluation->count - 1 - depth];
}

static uint64_t combine(struct evaluation *evaluation, uint8_t operation)
{
    const uint64_t right = pop(evaluation), left = pop(evaluation);
    switch (operation) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    case DW_OP_gt:
        return (int64_t)left > (int64_t)right;
    case DW_OP_le:
        return (int64_t)left <= (int64_t)right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    default:
        evaluation->failed = true;
        return 0;
    }
}

// The constants come in pairs, unsigned and signed, of 1, 2, 4 and 8 bytes.
static uint64_t take_constant(struct cursor *cursor, uint8_t operation)
{
    const unsigned index = (unsigned)operation - DW_OP_const1u, size = 1U << index / 2;
    const uint64_t value = take_number(cursor, size), sign = UINT64_C(1) << (8 * size - 1);
    return index % 2 ? (value ^ sign) - sign : value;
}

// Returns the value that the operation pushes.
static uint64_t operate(struct evaluation *evaluation, uint8_t operation)
{
    struct cursor *cursor = &evaluation->cursor;
    uint64_t value = 0;
    switch (operation) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return (uint64_t)operation - DW_OP_lit0;
    case DW_OP_const1u ... DW_OP_const8s:
        return take_constant(cursor, operation);
    case DW_OP_constu:
    case DW_OP_consts:
        return take_leb128(cursor, operation == DW_OP_consts);
    case DW_OP_breg0 ... DW_OP_breg31:
        evaluation->failed |=
            !unwind_state_register(evaluation->state, (uint64_t)operation - DW_OP_breg0, &value);
        return value + take_leb128(cursor, true);
    case DW_OP_deref:
        value = pop(evaluation);
        evaluation->failed |= !unwind_state_load(evaluation->state, value, &value);
        return value;
    case DW_OP_plus_uconst:
        return pop(evaluation) + take_leb128(cursor, false);
    case DW_OP_dup:
    case DW_OP_over:
        return peek(evaluation, operation == DW_OP_over);
    default:
        return combine(evaluation, operation);
    }
}

bool unwind_expression_evaluate(struct span section, size_t offset,
                                const struct unwind_state *state, const uint64_t *cfa,
                                uint64_t *result)
{
    struct cursor outer = cursor_over(section.bytes, section.size);
    cursor_take(&outer, offset);
    const uint64_t size = take_leb128(&outer, false);
    if (size > EXPRESSION_SIZE_MAX)
        return false;
    struct evaluation evaluation = {
        state, cursor_over(cursor_take(&outer, size), (size_t)size), {cfa ? *cfa : 0}, cfa != NULL};
    while (cursor_left(&evaluation.cursor) && !evaluation.failed) {
        const uint8_t operation = take_byte(&evaluation.cursor);
        const uint64_t value =
            operation == DW_OP_drop ? pop(&evaluation) : operate(&evaluation, operation);
        if (operation != DW_OP_drop)
            evaluation.values[evaluation.count++] = value;
    }
    *result = pop(&evaluation);
    return !evaluation.failed && !evaluation.cursor.overrun && !outer.overrun;
}
