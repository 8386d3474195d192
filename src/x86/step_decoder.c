#include "x86/step_decoder.h"

#include "x86/operand.h"
#include "x86/step_rules.h"

#include <string.h>

#define INTERRUPT_FLAG 0x200
#define PARITY_CONDITIONS 5 // JP and JNP, as half the low nibble of their opcodes.

static uint8_t flags_in(ZydisAccessedFlagsMask mask)
{
    return (uint8_t)((mask & ZYDIS_CPUFLAG_CF ? 1 << FLAG_CARRY : 0) |
                     (mask & ZYDIS_CPUFLAG_OF ? 1 << FLAG_OVERFLOW : 0) |
                     (mask & (ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF) ? 1 << FLAG_RESULT : 0));
}

static void describe_flags(const ZydisDecodedInstruction *instruction, struct step *step)
{
    const ZydisAccessedFlags *flags = instruction->cpu_flags;
    if (!flags)
        return;
    step->sets_flags = flags_in(flags->modified | flags->set_0 | flags->set_1);
    step->spoils_flags = flags_in(flags->undefined) & (uint8_t)~step->sets_flags;
}

// Jcc, CMOVcc and SETcc have their condition in the low nibble of the opcode.
static bool describe_conditional(const struct decoded *decoded, enum operation operation,
                                 struct step *step)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const unsigned row = instruction->opcode & 0xf0U;
    step_set_operands(decoded, operation == DO_MOVE_IF ? FORM_UPDATE : FORM_ASSIGN, step);
    step->operation = (uint8_t)operation;
    step->variant = instruction->opcode & 0xf;
    if (operation == DO_BRANCH)
        step->left = SLOT_NEXT_IP;
    if (operation == DO_SET_IF)
        step_set_immediate(step, 0);
    return step->variant / 2 != PARITY_CONDITIONS &&
           (operation != DO_BRANCH || row == 0x70 || row == 0x80);
}

static bool describe_string(const struct decoded *decoded, struct step *step)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const unsigned opcode = instruction->opcode & ~1U, movs = 0xa4, stos = 0xaa;
    step->operation = opcode == movs ? DO_COPY_STRING : DO_FILL_STRING;
    step->variant = (instruction->attributes & ZYDIS_ATTRIB_HAS_REP) != 0;
    return (opcode == movs || opcode == stos) && instruction->address_width == 64 &&
           !(instruction->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_REPNE));
}

// False unless the interpreter can run it exactly.
static bool describe_exactly(struct decoded *decoded, struct step *step)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    const ZydisInstructionCategory category = instruction->meta.category;
    // AMD and Intel disagree on what an operand size prefix does to a branch.
    if (instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
        (instruction->meta.branch_type && instruction->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE &&
         !instruction->raw.rex.W))
        return false;
    if (category == ZYDIS_CATEGORY_STRINGOP)
        return describe_string(decoded, step);
    if (category == ZYDIS_CATEGORY_PREFETCH)
        return step_assign(step, DO_PREFETCH, SLOT_DISCARD, SLOT_ZERO);
    if (step_has_rule(instruction->mnemonic))
        return step_apply_rule(decoded, step);
    if (category == ZYDIS_CATEGORY_COND_BR && decoded->count)
        return describe_conditional(decoded, DO_BRANCH, step);
    if (category == ZYDIS_CATEGORY_CMOV)
        return describe_conditional(decoded, DO_MOVE_IF, step);
    if (category == ZYDIS_CATEGORY_SETCC)
        return describe_conditional(decoded, DO_SET_IF, step);
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_RET:
        return step_assign(step, DO_RETURN, SLOT_DISCARD, SLOT_ZERO) &&
               step_pop_from(step, SLOT_SP);
    case ZYDIS_MNEMONIC_LEAVE:
        return step_assign(step, DO_POP, SLOT_BP, SLOT_ZERO) && step_pop_from(step, SLOT_BP);
    case ZYDIS_MNEMONIC_CBW:
    case ZYDIS_MNEMONIC_CWDE:
    case ZYDIS_MNEMONIC_CDQE:
        step->right = SLOT_AX;
        step->right_size = step->size / 2;
        return step_assign(step, DO_MOVE_SIGNED, SLOT_AX, SLOT_ZERO);
    case ZYDIS_MNEMONIC_CWD:
    case ZYDIS_MNEMONIC_CDQ:
    case ZYDIS_MNEMONIC_CQO:
        step_set_immediate(step, 8 * step->size - 1);
        return step_assign(step, DO_SHIFT_SIGNED, SLOT_DX, SLOT_AX);
    case ZYDIS_MNEMONIC_PUSHFQ:
        step->right = SLOT_SYSTEM_FLAGS;
        return step_assign(step, DO_PUSH, SLOT_DISCARD, SLOT_ZERO);
    case ZYDIS_MNEMONIC_CLI:
        step_set_immediate(step, ~INTERRUPT_FLAG);
        return step_assign(step, DO_AND, SLOT_SYSTEM_FLAGS, SLOT_SYSTEM_FLAGS);
    case ZYDIS_MNEMONIC_STI:
        step_set_immediate(step, INTERRUPT_FLAG);
        return step_assign(step, DO_OR, SLOT_SYSTEM_FLAGS, SLOT_SYSTEM_FLAGS);
    case ZYDIS_MNEMONIC_VZEROUPPER:
        return step_assign(step, DO_ZERO_UPPER, SLOT_DISCARD, SLOT_ZERO);
    default:
        return false;
    }
}

// Whether it does more than write registers and its memory operand, and go on.
static bool has_other_effects(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_STAC:
    case ZYDIS_MNEMONIC_CLAC:
    case ZYDIS_MNEMONIC_VERW:
        return false;
    case ZYDIS_MNEMONIC_STD: // String instructions are taken to go upwards.
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_VZEROALL:
    case ZYDIS_MNEMONIC_WRFSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_CLZERO:
    // A burst cannot flush a line, so it would take the miss that follows for a hit.
    case ZYDIS_MNEMONIC_CLFLUSH:
    case ZYDIS_MNEMONIC_CLFLUSHOPT:
        return true;
    default:
        return instruction->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
               instruction->meta.category == ZYDIS_CATEGORY_SYSTEM ||
               instruction->meta.category == ZYDIS_CATEGORY_INTERRUPT ||
               instruction->meta.category == ZYDIS_CATEGORY_IO ||
               instruction->meta.category == ZYDIS_CATEGORY_VTX;
    }
}

// Lists the first operands that an instruction of DO_OTHER reads.
static void describe_inputs(const struct decoded *decoded, struct step *step)
{
    uint8_t *const inputs[] = {&step->left, &step->right, &step->mask};
    for (unsigned i = 0, count = 0; i < decoded->count && count < G_N_ELEMENTS(inputs); i++) {
        const uint8_t slot = step_slot_of(decoded->shown[i]);
        if (decoded->shown[i]->actions & ZYDIS_OPERAND_ACTION_MASK_READ && slot != ALL_SLOTS)
            *inputs[count++] = slot;
    }
}

// Round figures that are near those of recent AMD and Intel cores.
static void describe_speed(const struct decoded *decoded, struct step *step)
{
    const uint8_t operation = step->operation;
    const char *name = ZydisMnemonicGetString(decoded->instruction.mnemonic);
    const bool is_float = decoded->all->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
                          decoded->all->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64;
    const bool computes = strstr(name, "mul") || strstr(name, "cvt") ||
                          (is_float && (strstr(name, "add") || strstr(name, "sub")));
    const bool moves = operation == DO_MOVE || operation == DO_VECTOR_MOVE || operation == DO_POP ||
                       (operation == DO_VECTOR_PICK && step->right == SLOT_MEMORY);
    step->is_locked = step->traits & STEP_WRITES && instruction_locks_memory(&decoded->instruction);
    step->cycles = step->is_locked                                   ? 8
                   : mnemonic_divides(decoded->instruction.mnemonic) ? 14
                   : computes                                        ? 3
                                                                     : !moves;
}

// Makes it DO_OTHER. False if that would not cover all that it does.
static bool describe_outputs(const struct decoded *decoded, struct step *step)
{
    uint64_t written = 0;
    for (unsigned i = 0; i < decoded->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->all[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
            return false;
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        const ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
        if (class == ZYDIS_REGCLASS_IP || class == ZYDIS_REGCLASS_SEGMENT || written >> 56)
            return false;
        if (step_slot_of(operand) != ALL_SLOTS)
            written = written << 8 | (step_slot_of(operand) + 1U);
    }
    step->immediate = (int64_t)written;
    describe_inputs(decoded, step);
    step->spoils_flags |= step->sets_flags;
    step->sets_flags = 0;
    return !has_other_effects(&decoded->instruction);
}

// What all operations share: the flags, the immediate, and the memory operand.
static bool describe_common(struct decoded *decoded, struct step *step)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    describe_flags(instruction, step);
    decoded->count = 0;
    if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP)
        return true;
    for (unsigned i = 0; i < instruction->operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &decoded->all[i];
        if (operand->encoding != ZYDIS_OPERAND_ENCODING_MASK)
            decoded->shown[decoded->count++] = operand;
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            step->immediate = operand->imm.value.s;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !step_set_memory(decoded, operand, step))
            return false;
    }
    return true;
}

bool step_decode(const uint8_t *bytes, size_t size, struct step *step)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct decoded decoded;
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded.instruction, decoded.all)))
        return false;
    const struct step blank = {.segment = SLOT_ZERO,
                               .base = SLOT_ZERO,
                               .index = SLOT_ZERO,
                               .length = decoded.instruction.length,
                               .size = decoded.instruction.operand_width / 8,
                               .right_size = sizeof(uint64_t),
                               .target = SLOT_DISCARD,
                               .left = SLOT_ZERO,
                               .right = SLOT_ZERO,
                               .mask = SLOT_ZERO};
    struct step common = blank;
    if (describe_common(&decoded, &common)) {
        *step = common;
        const bool is_exact = describe_exactly(&decoded, step);
        if (!is_exact)
            *step = common;
        if (is_exact || describe_outputs(&decoded, step)) {
            describe_speed(&decoded, step);
            return true;
        }
    }
    *step = blank;
    step->operation = DO_STOP;
    return true;
}
