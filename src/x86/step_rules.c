#include "x86/step_rules.h"

// Truth tables in the form that VPTERNLOG takes. Its first input is the target.
enum {
    TRUTH_LEFT = 0xcc,
    TRUTH_RIGHT = 0xaa,
};

static const struct rule {
    uint8_t operation, form, variant;
    uint16_t picks; // As in the `immediate` of DO_VECTOR_PICK, so the last digit is the first lane.
} rules[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
#define RULE(name, ...) [ZYDIS_MNEMONIC_##name] = {__VA_ARGS__}
#define SSE_AND_AVX(name, ...) RULE(name, __VA_ARGS__), RULE(V##name, __VA_ARGS__)
#define LOGIC(name, truth)                                                                         \
    SSE_AND_AVX(P##name, DO_VECTOR_LOGIC, FORM_THREE, truth),                                      \
        SSE_AND_AVX(name##PS, DO_VECTOR_LOGIC, FORM_THREE, truth),                                 \
        SSE_AND_AVX(name##PD, DO_VECTOR_LOGIC, FORM_THREE, truth),                                 \
        RULE(VP##name##D, DO_VECTOR_LOGIC, FORM_THREE, truth),                                     \
        RULE(VP##name##Q, DO_VECTOR_LOGIC, FORM_THREE, truth)
#define PICK(picks) DO_VECTOR_PICK, FORM_THREE, 0, picks
    RULE(MOV, DO_MOVE, FORM_ASSIGN),
    RULE(MOVZX, DO_MOVE, FORM_ASSIGN),
    RULE(MOVNTI, DO_MOVE, FORM_ASSIGN),
    RULE(KMOVD, DO_MOVE, FORM_ASSIGN),
    RULE(KMOVQ, DO_MOVE, FORM_ASSIGN),
    RULE(MOVSX, DO_MOVE_SIGNED, FORM_ASSIGN),
    RULE(MOVSXD, DO_MOVE_SIGNED, FORM_ASSIGN),
    RULE(LEA, DO_LEA, FORM_ASSIGN),
    RULE(ADD, DO_ADD),
    RULE(INC, DO_ADD),
    RULE(ADC, DO_ADD_CARRY),
    RULE(SUB, DO_SUBTRACT),
    RULE(DEC, DO_SUBTRACT),
    RULE(NEG, DO_SUBTRACT, FORM_ASSIGN),
    RULE(CMP, DO_SUBTRACT, FORM_COMPARE),
    RULE(SBB, DO_SUBTRACT_BORROW),
    RULE(AND, DO_AND),
    RULE(TEST, DO_AND, FORM_COMPARE),
    RULE(ANDN, DO_AND_NOT, FORM_THREE),
    RULE(OR, DO_OR),
    RULE(XOR, DO_XOR),
    RULE(NOT, DO_XOR),
    RULE(SHL, DO_SHIFT_LEFT),
    RULE(SHLX, DO_SHIFT_LEFT, FORM_THREE),
    RULE(SHR, DO_SHIFT_RIGHT),
    RULE(SHRX, DO_SHIFT_RIGHT, FORM_THREE),
    RULE(SAR, DO_SHIFT_SIGNED),
    RULE(SARX, DO_SHIFT_SIGNED, FORM_THREE),
    RULE(ROL, DO_ROTATE_LEFT),
    RULE(ROR, DO_ROTATE_RIGHT),
    RULE(RORX, DO_ROTATE_RIGHT, FORM_THREE),
    RULE(SHLD, DO_SHIFT_IN_LEFT),
    RULE(SHRD, DO_SHIFT_IN_RIGHT),
    RULE(IMUL, DO_MULTIPLY, FORM_THREE),
    RULE(MUL, DO_MULTIPLY_WIDE, FORM_ASSIGN),
    RULE(MULX, DO_MULTIPLY_WIDE, FORM_ASSIGN),
    RULE(DIV, DO_DIVIDE, FORM_ASSIGN),
    RULE(IDIV, DO_DIVIDE_SIGNED, FORM_ASSIGN),
    RULE(BT, DO_BIT_TEST, FORM_COMPARE),
    RULE(BTS, DO_BIT_SET),
    RULE(BTR, DO_BIT_CLEAR),
    RULE(BTC, DO_BIT_FLIP),
    RULE(BSF, DO_LOWEST_BIT, FORM_ASSIGN),
    RULE(BSR, DO_HIGHEST_BIT, FORM_ASSIGN),
    RULE(TZCNT, DO_TRAILING_ZEROS, FORM_ASSIGN),
    RULE(LZCNT, DO_LEADING_ZEROS, FORM_ASSIGN),
    RULE(POPCNT, DO_COUNT_ONES, FORM_ASSIGN),
    RULE(BZHI, DO_KEEP_LOW_BITS, FORM_THREE),
    RULE(BLSR, DO_CLEAR_LOWEST_BIT, FORM_ASSIGN),
    RULE(BLSMSK, DO_MASK_LOWEST_BIT, FORM_ASSIGN),
    RULE(KORTESTD, DO_TEST_MASKS, FORM_COMPARE),
    RULE(KORTESTQ, DO_TEST_MASKS, FORM_COMPARE),
    RULE(BSWAP, DO_SWAP_BYTES, FORM_ASSIGN),
    RULE(MOVBE, DO_SWAP_BYTES, FORM_ASSIGN),
    RULE(XCHG, DO_EXCHANGE),
    RULE(XADD, DO_EXCHANGE_ADD),
    RULE(CMPXCHG, DO_COMPARE_EXCHANGE),
    RULE(CMPXCHG16B, DO_COMPARE_EXCHANGE_16, FORM_ASSIGN),
    RULE(PUSH, DO_PUSH, FORM_ASSIGN),
    RULE(POP, DO_POP, FORM_ASSIGN),
    RULE(JMP, DO_JUMP, FORM_ASSIGN),
    RULE(CALL, DO_CALL, FORM_ASSIGN),

    SSE_AND_AVX(MOVAPS, DO_VECTOR_MOVE, FORM_ASSIGN),
    SSE_AND_AVX(MOVAPD, DO_VECTOR_MOVE, FORM_ASSIGN),
    SSE_AND_AVX(MOVUPS, DO_VECTOR_MOVE, FORM_ASSIGN),
    SSE_AND_AVX(MOVUPD, DO_VECTOR_MOVE, FORM_ASSIGN),
    SSE_AND_AVX(MOVDQA, DO_VECTOR_MOVE, FORM_ASSIGN),
    SSE_AND_AVX(MOVDQU, DO_VECTOR_MOVE, FORM_ASSIGN),
    RULE(VMOVDQA32, DO_VECTOR_MOVE, FORM_ASSIGN),
    RULE(VMOVDQA64, DO_VECTOR_MOVE, FORM_ASSIGN),
    RULE(VMOVDQU8, DO_VECTOR_MOVE, FORM_ASSIGN),
    RULE(VMOVDQU16, DO_VECTOR_MOVE, FORM_ASSIGN),
    RULE(VMOVDQU32, DO_VECTOR_MOVE, FORM_ASSIGN),
    RULE(VMOVDQU64, DO_VECTOR_MOVE, FORM_ASSIGN),
    SSE_AND_AVX(MOVD, PICK(0x8884)),
    SSE_AND_AVX(MOVQ, PICK(0x8854)),
    SSE_AND_AVX(MOVSS, PICK(0x3214)),
    SSE_AND_AVX(MOVSD, PICK(0x3254)),
    SSE_AND_AVX(MOVLPS, PICK(0x3254)),
    SSE_AND_AVX(MOVLPD, PICK(0x3254)),
    SSE_AND_AVX(MOVHPS, PICK(0x5410)),
    SSE_AND_AVX(MOVHPD, PICK(0x5410)),
    SSE_AND_AVX(MOVLHPS, PICK(0x5410)),
    SSE_AND_AVX(MOVHLPS, PICK(0x3276)),
    SSE_AND_AVX(MOVDDUP, PICK(0x5454)),
    SSE_AND_AVX(PUNPCKLDQ, PICK(0x5140)),
    SSE_AND_AVX(PUNPCKHDQ, PICK(0x7362)),
    SSE_AND_AVX(PUNPCKLQDQ, PICK(0x5410)),
    SSE_AND_AVX(PUNPCKHQDQ, PICK(0x7632)),
    SSE_AND_AVX(PINSRD, PICK(0x3210)),
    SSE_AND_AVX(PINSRQ, PICK(0x3210)),
    SSE_AND_AVX(PEXTRD, PICK(0)),
    SSE_AND_AVX(PEXTRQ, PICK(0)),
    SSE_AND_AVX(PSHUFD, PICK(0x4444)),
    SSE_AND_AVX(SHUFPS, PICK(0x4400)),
    SSE_AND_AVX(SHUFPD, PICK(0x5410)),
    RULE(VPBROADCASTB, DO_VECTOR_BROADCAST, FORM_ASSIGN, 1),
    RULE(VPBROADCASTD, DO_VECTOR_BROADCAST, FORM_ASSIGN, 4),
    RULE(VPBROADCASTQ, DO_VECTOR_BROADCAST, FORM_ASSIGN, 8),
    LOGIC(AND, (TRUTH_LEFT & TRUTH_RIGHT)),
    LOGIC(ANDN, (~TRUTH_LEFT & TRUTH_RIGHT)),
    LOGIC(OR, TRUTH_LEFT | TRUTH_RIGHT),
    LOGIC(XOR, TRUTH_LEFT ^ TRUTH_RIGHT),
    RULE(VPTERNLOGD, DO_VECTOR_LOGIC, FORM_THREE),
    RULE(VPTERNLOGQ, DO_VECTOR_LOGIC, FORM_THREE),
    SSE_AND_AVX(PADDD, DO_VECTOR_ADD, FORM_THREE, 4),
    SSE_AND_AVX(PADDQ, DO_VECTOR_ADD, FORM_THREE, 8),
    SSE_AND_AVX(PMINUB, DO_VECTOR_MINIMUM, FORM_THREE),
    SSE_AND_AVX(PCMPEQB, DO_VECTOR_EQUAL, FORM_THREE),
    RULE(VPCMPB, DO_VECTOR_EQUAL, FORM_THREE),
    RULE(VPCMPUB, DO_VECTOR_EQUAL, FORM_THREE),
    RULE(VPTESTNMB, DO_VECTOR_DISJOINT, FORM_THREE),
    RULE(VPTESTMB, DO_VECTOR_DISJOINT, FORM_THREE, 1),
    SSE_AND_AVX(PMOVMSKB, DO_VECTOR_SIGNS, FORM_ASSIGN),
};

// Completes what an entry of `rules` has begun. False if it cannot be run exactly.
static bool complete_scalar(const struct decoded *decoded, struct step *step)
{
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        step_set_immediate(step, 1);
        return true;
    case ZYDIS_MNEMONIC_NOT:
        step_set_immediate(step, -1);
        return true;
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_SBB:
        // With the same register twice, its value does not matter, and so need not be known.
        if (step->left == step->right && !(step->traits & (STEP_HIGH_LEFT | STEP_HIGH_RIGHT)))
            step->left = step->right = SLOT_ZERO;
        return true;
    case ZYDIS_MNEMONIC_KMOVD:
        step->size = step->right_size = sizeof(uint32_t);
        return true;
    case ZYDIS_MNEMONIC_KORTESTD:
        step->size = sizeof(uint32_t);
        return true;
    case ZYDIS_MNEMONIC_SHLD:
    case ZYDIS_MNEMONIC_SHRD:
        step->variant = step_slot_of(decoded->shown[1]);
        return step->size >= sizeof(uint32_t);
    case ZYDIS_MNEMONIC_BSWAP:
        return step->size >= sizeof(uint32_t);
    case ZYDIS_MNEMONIC_MULX:
        step->variant = step_slot_of(decoded->shown[1]);
        step->left = SLOT_DX;
        return true;
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_MUL:
        if (decoded->count > 1)
            return true;
        step->variant = SLOT_AX;
        step_assign(step,
                    step->operation == DO_MULTIPLY ? DO_MULTIPLY_WIDE_SIGNED : DO_MULTIPLY_WIDE,
                    SLOT_DX, SLOT_AX);
        return step->size > 1;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        return step_assign(step, step->operation, SLOT_AX, SLOT_AX) &&
               step->size >= sizeof(uint32_t);
    case ZYDIS_MNEMONIC_PUSH:
        step->target = SLOT_DISCARD;
        step->size = decoded->instruction.operand_width / 8;
        return step->size == sizeof(uint64_t);
    case ZYDIS_MNEMONIC_POP:
        return step->target != SLOT_MEMORY && step_pop_from(step, SLOT_SP);
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL:
        step->left = step->right == SLOT_IMMEDIATE ? SLOT_NEXT_IP : SLOT_ZERO;
        return true;
    default:
        return true;
    }
}

// The picks of an instruction that writes a vector register.
static uint64_t picks_of(const struct decoded *decoded, const struct step *step)
{
    const uint64_t picks = rules[decoded->instruction.mnemonic].picks;
    const uint64_t chosen = (uint64_t)step->immediate;
    switch (decoded->instruction.mnemonic) {
#define CASES(name)                                                                                \
    case ZYDIS_MNEMONIC_##name:                                                                    \
    case ZYDIS_MNEMONIC_V##name
        CASES(MOVSS) : return step->right == SLOT_MEMORY ? rules[ZYDIS_MNEMONIC_MOVD].picks : picks;
        CASES(MOVSD) : return step->right == SLOT_MEMORY ? rules[ZYDIS_MNEMONIC_MOVQ].picks : picks;
        CASES(PINSRD)
            : return (picks & ~(UINT64_C(0xf) << chosen % 4 * 4)) |
              (uint64_t)PICK_RIGHT << chosen % 4 * 4;
        CASES(PINSRQ)
            : return rules[chosen % 2 ? ZYDIS_MNEMONIC_MOVHPS : ZYDIS_MNEMONIC_MOVLPS].picks;
        CASES(PSHUFD)
            : CASES(SHUFPS)
            : // Two bits for each lane.
              return picks + (chosen & 3) + ((chosen >> 2 & 3) << 4) + ((chosen >> 4 & 3) << 8) +
              ((chosen >> 6 & 3) << 12);
        CASES(SHUFPD)
            : // A bit for each pair of lanes.
              return picks + (chosen & 1) * 0x22 + (chosen >> 1 & 1) * 0x2200;
    default:
        return picks;
    }
}

static bool complete_pick(const struct decoded *decoded, struct step *step)
{
    if (step->target >= SLOT_VECTOR0) {
        step->immediate = (int64_t)picks_of(decoded, step);
        step->size = 2 * sizeof(uint64_t);
        return ZydisRegisterGetClass(decoded->shown[0]->reg.value) == ZYDIS_REGCLASS_XMM;
    }
    // It stores or extracts 4 or 8 bytes. An immediate says which.
    const bool high =
        rules[decoded->instruction.mnemonic].picks == rules[ZYDIS_MNEMONIC_MOVHPS].picks;
    const uint64_t lane = high ? 2 : (uint64_t)step->immediate * step->size / 4 % 4;
    step->immediate = (int64_t)((PICK_RIGHT + lane) * 0x11 + 0x10);
    return true;
}

static bool complete_vector(const struct decoded *decoded, struct step *step)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const bool has_immediate = instruction->raw.imm[0].size;
    const bool compares = step->operation >= DO_VECTOR_EQUAL;
    if (instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        step->traits |= STEP_ZEROES_UPPER;
    if (instruction->avx.mask.mode == ZYDIS_MASK_MODE_ZEROING)
        step->traits |= STEP_ZEROES_MASKED;
    // Only masks that select single bytes are understood.
    if (instruction->avx.mask.reg > ZYDIS_REGISTER_K0) {
        step->mask = step_slot_of_register(instruction->avx.mask.reg);
        if (!compares && step->operation != DO_VECTOR_MINIMUM &&
            instruction->mnemonic != ZYDIS_MNEMONIC_VMOVDQU8)
            return false;
    }
    if (step->operation == DO_VECTOR_BROADCAST)
        return true;
    if (instruction->avx.broadcast.mode && !instruction->avx.broadcast.is_static)
        return false;
    if (step->operation == DO_VECTOR_PICK)
        return complete_pick(decoded, step);
    step->size = step->right_size;
    if (step->operation == DO_VECTOR_LOGIC && has_immediate)
        step->variant = (uint8_t)step->immediate;
    // XOR or PCMPEQB of a register with itself makes a constant.
    if (step->left == step->right && !has_immediate &&
        (step->operation == DO_VECTOR_EQUAL ||
         (step->operation == DO_VECTOR_LOGIC && step->variant == (TRUTH_LEFT ^ TRUTH_RIGHT))))
        step->left = step->right = SLOT_ZERO;
    if (compares && has_immediate) { // Of VPCMPB's eight comparisons, 0 is equal and 4 is not.
        step->variant = step->immediate == 4;
        return !(step->immediate & ~4);
    }
    return true;
}

bool step_has_rule(ZydisMnemonic mnemonic)
{
    return rules[mnemonic].operation != DO_OTHER;
}

bool step_apply_rule(struct decoded *decoded, struct step *step)
{
    const struct rule rule = rules[decoded->instruction.mnemonic];
    const bool vector = rule.operation >= DO_VECTOR_MOVE;
    for (unsigned i = 0; i < decoded->count; i++) {
        const uint8_t slot = step_slot_of(decoded->shown[i]);
        if (slot == ALL_SLOTS || (slot >= SLOT_VECTOR0 && !vector))
            return false;
    }
    // The immediate of a vector instruction is no operand: it chooses among its forms.
    if (vector && step_slot_of(decoded->shown[decoded->count - 1]) == SLOT_IMMEDIATE)
        decoded->count--;
    step->operation = rule.operation;
    step->variant = rule.variant;
    step_set_operands(decoded, rule.form, step);
    if (rule.operation >= DO_BIT_TEST && rule.operation <= DO_BIT_FLIP &&
        step->left == SLOT_MEMORY && step->right != SLOT_IMMEDIATE)
        step->traits |= STEP_BIT_STRING;
    return vector ? complete_vector(decoded, step) : complete_scalar(decoded, step);
}
