#include "x86/step_operands.h"

#define VECTOR_SIZE_MAX 64

static bool is_high_byte(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH;
}

uint8_t step_slot_of_register(ZydisRegister name)
{
    if (name == ZYDIS_REGISTER_NONE)
        return SLOT_ZERO;
    if (name == ZYDIS_REGISTER_RIP)
        return SLOT_NEXT_IP;
    if (name >= ZYDIS_REGISTER_K0 && name <= ZYDIS_REGISTER_K7)
        return (uint8_t)(SLOT_K0 + name - ZYDIS_REGISTER_K0);
    const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
        return (uint8_t)(whole - ZYDIS_REGISTER_RAX);
    if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
        return (uint8_t)(SLOT_VECTOR0 + whole - ZYDIS_REGISTER_ZMM0);
    return ALL_SLOTS;
}

uint8_t step_slot_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? step_slot_of_register(operand->reg.value)
           : operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? SLOT_IMMEDIATE
                                                           : SLOT_MEMORY;
}

static uint8_t size_of(const ZydisDecodedOperand *operand)
{
    return (uint8_t)(operand->size / 8);
}

bool step_set_memory(const struct decoded *decoded, const ZydisDecodedOperand *memory,
                     struct step *step)
{
    const bool writes = memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    if (memory->mem.type == ZYDIS_MEMOP_TYPE_VSIB) // A gather has many addresses, and is not timed.
        return !writes;
    const bool used = memory->mem.type == ZYDIS_MEMOP_TYPE_MEM;
    step->displacement = (int32_t)memory->mem.disp.value;
    step->base = step_slot_of_register(memory->mem.base);
    step->index = step_slot_of_register(memory->mem.index);
    step->scale = memory->mem.scale ? (uint8_t)__builtin_ctz(memory->mem.scale) : 0;
    if (used) {
        step->segment = memory->mem.segment == ZYDIS_REGISTER_FS   ? SLOT_FS_BASE
                        : memory->mem.segment == ZYDIS_REGISTER_GS ? SLOT_GS_BASE
                                                                   : SLOT_ZERO;
        step->memory_size = size_of(memory);
        step->traits |= (memory->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? STEP_READS : 0) |
                        (writes ? STEP_WRITES : 0);
    }
    return decoded->instruction.address_width == 64 &&
           step->displacement == memory->mem.disp.value &&
           (!used || (memory->size && memory->size <= 8 * VECTOR_SIZE_MAX));
}

void step_set_operands(const struct decoded *decoded, enum form form, struct step *step)
{
    const ZydisDecodedOperand *first = decoded->shown[0];
    const ZydisDecodedOperand *right = decoded->shown[decoded->count - 1];
    const ZydisDecodedOperand *left =
        form == FORM_THREE && decoded->count > 1 ? decoded->shown[decoded->count - 2] : first;
    step->size = size_of(first);
    step->right = step_slot_of(right);
    step->right_size = step->right == SLOT_IMMEDIATE ? sizeof(uint64_t) : size_of(right);
    step->traits |= is_high_byte(right) ? STEP_HIGH_RIGHT : 0;
    if (form != FORM_ASSIGN) {
        step->left = step_slot_of(left);
        step->traits |= is_high_byte(left) ? STEP_HIGH_LEFT : 0;
    }
    if (form != FORM_COMPARE) {
        step->target = step_slot_of(first);
        step->traits |= is_high_byte(first) ? STEP_HIGH_TARGET : 0;
    }
}

void step_set_immediate(struct step *step, int64_t value)
{
    step->right = SLOT_IMMEDIATE;
    step->immediate = value;
    step->traits &= (uint8_t)~STEP_HIGH_RIGHT;
}

bool step_assign(struct step *step, enum operation operation, enum slot target, enum slot left)
{
    step->operation = (uint8_t)operation;
    step->target = (uint8_t)target;
    step->left = (uint8_t)left;
    return true;
}

bool step_pop_from(struct step *step, enum slot base)
{
    step->traits = STEP_READS;
    step->base = (uint8_t)base;
    step->right = SLOT_MEMORY;
    step->memory_size = step->right_size = sizeof(uint64_t);
    return step->size == sizeof(uint64_t);
}
