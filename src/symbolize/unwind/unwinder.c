#include "symbolize/unwind/unwinder.h"

#include "base/intern_table.h"
#include "base/order.h"
#include "symbolize/common/numbers.h"

#define CACHED_RULES_MAX 100000
#define WORD 8
#define FRAME_SIZE_MAX (8 << 20) // A frame pointer further up than this is some other number.
#define EXPRESSION_SIZE_MAX 64   // An operation pushes at most one value, so this bounds the stack.

// The offsets of uc_stack.ss_sp and uc_stack.ss_size in x86-64's ucontext_t.
#define UCONTEXT_STACK_START 16
#define UCONTEXT_STACK_SIZE 32

// Evaluates the DWARF expressions of unwind rules. PLT stubs, signal frames and functions that
// realign their stack have them.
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

// Returns the value that the operation pushes.
static uint64_t operate(struct evaluation *evaluation, uint8_t operation)
{
    struct cursor *cursor = &evaluation->cursor;
    uint64_t value = 0;
    if (take_constant(cursor, operation, &value))
        return value;
    switch (operation) {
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

// `offset` is that of the expression's length in `section`. `cfa` is pushed first, unless it is
// NULL. False if the expression is damaged, branches, or needs a value that is not known.
static bool unwind_expression_evaluate(struct span section, size_t offset,
                                       const struct unwind_state *state, const uint64_t *cfa,
                                       uint64_t *result)
{
    struct cursor outer = span_cursor(section, offset);
    const uint64_t size = take_leb128(&outer, false);
    if (size > EXPRESSION_SIZE_MAX)
        return false;
    struct evaluation evaluation = {state, take_block(&outer, size), {cfa ? *cfa : 0}, cfa != NULL};
    while (cursor_left(&evaluation.cursor) && !evaluation.failed) {
        const uint8_t operation = take_byte(&evaluation.cursor);
        const uint64_t value =
            operation == DW_OP_drop ? pop(&evaluation) : operate(&evaluation, operation);
        if (operation != DW_OP_drop)
            evaluation.values[evaluation.count++] = value;
    }
    *result = pop(&evaluation);
    return !evaluation.failed && !evaluation.cursor.overrun;
}

struct cached_rule {
    bool looked_up, found;
    struct unwind_rule rule;
};

struct unwinder {
    struct intern_table *rules; // Of struct cached_rule, by table and offset.
};

static const struct unwind_rule frame_pointer_rule = {
    .cfa = {RECOVER_REGISTER, UNWIND_BP, 2 * WORD},
    .registers = {[UNWIND_BP] = {RECOVER_AT_CFA, .number = -2 * WORD},
                  [UNWIND_IP] = {RECOVER_AT_CFA, .number = -WORD}},
    .changed = 1U << UNWIND_BP | 1U << UNWIND_IP,
};

bool unwind_state_of_sample(const struct raw_sample *sample, uint64_t mask,
                            struct unwind_state *state)
{
    // DWARF's number for each of perf's: ax, bx, cx, dx, si, di, bp, sp and ip, then the flags and
    // six segment registers, then r8 to r15.
    static const int8_t numbers[] = {0,  3,  2,  1,  4, 5, 6,  7,  16, -1, -1, -1,
                                     -1, -1, -1, -1, 8, 9, 10, 11, 12, 13, 14, 15};
    if (sample->registers_abi != PERF_SAMPLE_REGS_ABI_64 || !sample->registers)
        return false;
    *state = (struct unwind_state){.stack = {sample->stack, (size_t)sample->stack_size}};
    const uint8_t *next = sample->registers;
    for (unsigned bit = 0; bit < G_N_ELEMENTS(numbers); bit++) {
        if (!(mask >> bit & 1))
            continue;
        if (numbers[bit] >= 0) {
            memcpy(&state->registers[numbers[bit]], next, WORD);
            state->known |= 1U << numbers[bit];
        }
        next += WORD;
    }
    return unwind_state_register(state, UNWIND_SP, &state->stack_address) &&
           state->known >> UNWIND_IP & 1;
}

struct unwinder *unwinder_create(void)
{
    struct unwinder *unwinder = g_new(struct unwinder, 1);
    unwinder->rules = intern_table_create_with_values(2, sizeof(struct cached_rule));
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    intern_table_destroy(unwinder->rules);
    g_free(unwinder);
}

// Valid until the next call.
static const struct unwind_rule *rule_at(struct unwinder *unwinder, struct unwind_place place)
{
    if (!place.table)
        return &frame_pointer_rule;
    if (unwinder->rules->count == CACHED_RULES_MAX)
        intern_table_empty(unwinder->rules);
    struct cached_rule *cached =
        intern_table_at(unwinder->rules, (uint64_t[]){(uintptr_t)place.table, place.offset});
    if (!cached->looked_up)
        cached->found = unwind_table_find(place.table, place.offset, &cached->rule);
    cached->looked_up = true;
    return cached->found ? &cached->rule : &frame_pointer_rule;
}

// The value that a recovery gives, or the address that it is stored at. `cfa` is NULL while the CFA
// itself is computed.
static bool compute(const struct unwind_rule *rule, struct recovery recovery,
                    const struct unwind_state *state, const uint64_t *cfa, uint64_t *result)
{
    if (recovery.kind == RECOVER_EXPRESSION || recovery.kind == RECOVER_AT_EXPRESSION)
        return unwind_expression_evaluate(rule->section, (size_t)recovery.number, state, cfa,
                                          result);
    uint64_t base = cfa ? *cfa : 0;
    if (recovery.kind == RECOVER_UNDEFINED ||
        (recovery.kind == RECOVER_REGISTER && !unwind_state_register(state, recovery.base, &base)))
        return false;
    *result = base + (uint64_t)recovery.number;
    return true;
}

static bool recover(const struct unwind_rule *rule, unsigned number,
                    const struct unwind_state *state, uint64_t cfa, uint64_t *value)
{
    const struct recovery recovery = rule->registers[number];
    if (!compute(rule, recovery, state, &cfa, value))
        return false;
    if (recovery.kind != RECOVER_AT_CFA && recovery.kind != RECOVER_AT_EXPRESSION)
        return true;
    // In an epilogue, compilers do not say that a register has been popped. Its slot is then below
    // the stack pointer.
    if (*value < state->stack_address && number != UNWIND_IP)
        return unwind_state_register(state, number, value);
    return unwind_state_load(state, *value, value);
}

// Turns a frame's state into its caller's. Otherwise returns false, and says why in `end`.
static bool step(const struct unwind_rule *rule, struct unwind_state *state, enum unwind_end *end)
{
    const uint64_t stack_pointer = state->registers[UNWIND_SP];
    uint64_t cfa;
    *end = rule->registers[UNWIND_IP].kind == RECOVER_UNDEFINED ? UNWIND_COMPLETE : UNWIND_BROKEN;
    if (*end == UNWIND_COMPLETE || !compute(rule, rule->cfa, state, NULL, &cfa))
        return false;
    // Stacks grow down, but a signal handler may have a stack of its own.
    if ((cfa < stack_pointer && !rule->signal) ||
        (rule == &frame_pointer_rule &&
         (cfa % WORD || cfa - 2 * WORD - stack_pointer > FRAME_SIZE_MAX)))
        return false;
    struct unwind_state caller = *state;
    caller.registers[UNWIND_SP] = cfa;
    for (uint32_t left = rule->changed; left; left &= left - 1) {
        const unsigned number = (unsigned)__builtin_ctz(left);
        uint64_t value = 0;
        const bool known = recover(rule, number, state, cfa, &value);
        caller.registers[number] = known ? value : 0;
        caller.known = (caller.known & ~(1U << number)) | (uint32_t)known << number;
    }
    if (!(caller.known >> UNWIND_IP & 1)) {
        *end = UNWIND_CUT;
        return false;
    }
    if (caller.registers[UNWIND_SP] == stack_pointer &&
        caller.registers[UNWIND_IP] == state->registers[UNWIND_IP])
        return false;
    *state = caller;
    return true;
}

static struct unwind_frame frame_of(const struct unwind_state *state, uint64_t address)
{
    uint64_t fingerprint =
        state->registers[UNWIND_BX] * HASH_MULTIPLIER + state->registers[UNWIND_BP];
    for (unsigned number = UNWIND_R12; number <= UNWIND_R15; number++)
        fingerprint = fingerprint * HASH_MULTIPLIER + state->registers[number];
    return (struct unwind_frame){address, state->registers[UNWIND_SP], fingerprint};
}

// `context` is the address of the ucontext_t in a signal frame, which says where the alternate
// stack is. `interrupted` is the stack pointer of the code that the signal interrupted.
static bool leaves_alternate_stack(const struct unwind_state *state, uint64_t context,
                                   uint64_t interrupted)
{
    uint64_t start, size;
    return unwind_state_load(state, context + UCONTEXT_STACK_START, &start) &&
           unwind_state_load(state, context + UCONTEXT_STACK_SIZE, &size) &&
           context - start < size && interrupted - start >= size;
}

void unwinder_run(struct unwinder *unwinder, const struct unwind_state *state,
                  unwind_locate *locate, void *context, struct unwind_chain *chain)
{
    struct unwind_state frame = *state;
    struct unwind_place place;
    chain->frames[0] = frame_of(&frame, frame.registers[UNWIND_IP]);
    chain->count = 1;
    chain->end = UNWIND_BROKEN;
    chain->has_frame_pointer = false;
    if (!locate(context, frame.registers[UNWIND_IP], &place))
        return;
    for (bool on_other_stack = false;;) {
        const struct unwind_rule *rule = rule_at(unwinder, place);
        chain->has_frame_pointer = rule->cfa.kind == RECOVER_REGISTER &&
                                   rule->cfa.base == UNWIND_BP && rule->cfa.number == 2 * WORD;
        const uint64_t stack_pointer = frame.registers[UNWIND_SP];
        if (!step(rule, &frame, &chain->end)) {
            if (chain->end == UNWIND_CUT && on_other_stack)
                chain->end = UNWIND_OTHER_STACK;
            return;
        }
        on_other_stack |= rule->signal &&
                          leaves_alternate_stack(&frame, stack_pointer, frame.registers[UNWIND_SP]);
        // A call may be the last instruction of its function, so look up the byte before the return
        // address.
        const uint64_t address = frame.registers[UNWIND_IP] + rule->signal;
        if (!locate(context, address - 1, &place))
            return;
        if (chain->count == chain->room) {
            chain->end = UNWIND_TOO_DEEP;
            return;
        }
        chain->frames[chain->count++] = frame_of(&frame, address);
    }
}

// The stack is always copied at the interrupt, which comes some instructions after the sampled one.
// Which moment the registers are of depends on the CPU and the kernel, and no sample says:
// - IBS, and PEBS before Ice Lake: the interrupt's, but the kernel puts the sampled address into
//   the instruction pointer (perf_ibs_handle_irq, setup_pebs_fixed_sample_data). Only its own chain
//   has the address that belongs to them.
// - Adaptive PEBS: they may be those just after the sampled instruction (adaptive_pebs_save_regs).
// The wrong pairing reads return addresses from the wrong slots, and so hardly ever gets far.
void unwinder_run_skidded(struct unwinder *unwinder, const struct unwind_state *state,
                          uint64_t interrupted, unwind_locate *locate, void *context,
                          struct unwind_chain *chain)
{
    struct unwind_state at_interrupt = *state;
    at_interrupt.registers[UNWIND_IP] = interrupted ?: state->registers[UNWIND_IP];
    unwinder_run(unwinder, &at_interrupt, locate, context, chain);
    if (chain->end == UNWIND_COMPLETE ||
        at_interrupt.registers[UNWIND_IP] == state->registers[UNWIND_IP])
        return;
    const unsigned count = chain->count;
    unwinder_run(unwinder, state, locate, context, chain);
    if (chain->end == UNWIND_BROKEN || (chain->end != UNWIND_COMPLETE && chain->count <= count))
        unwinder_run(unwinder, &at_interrupt, locate, context, chain);
}
