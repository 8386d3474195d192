#include "x86/effect.h"

#include <Zydis/Zydis.h>
#include <glib.h>

static enum place place_of_register(ZydisRegister name)
{
    // In the order of their encodings.
    static const enum place first_eight[] = {PLACE_AX, PLACE_CX, PLACE_DX, PLACE_BX,
                                             PLACE_SP, PLACE_BP, PLACE_SI, PLACE_DI};
    if (name == ZYDIS_REGISTER_NONE || name == ZYDIS_REGISTER_RIP)
        return PLACE_NONE;
    const unsigned code =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) - ZYDIS_REGISTER_RAX;
    return code < 8 ? first_eight[code] : code < PLACE_REGISTERS ? (enum place)code : PLACE_OTHER;
}

static enum place place_of(const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return place_of_register(operand->reg.value);
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY      ? PLACE_MEMORY
           : operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? PLACE_CONSTANT
                                                           : PLACE_OTHER;
}

static void describe_memory(const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operand, struct effect *effect)
{
    const ZydisInstructionAttributes repeats =
        ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
    const bool relative = operand->mem.base == ZYDIS_REGISTER_RIP;
    const bool prefetches = decoded->meta.category == ZYDIS_CATEGORY_PREFETCH;
    const unsigned bits = operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? 0
                          : prefetches                               ? 8
                                                                     : operand->size;
    effect->memory = (struct memory_operand){
        .displacement =
            (uint64_t)operand->mem.disp.value + (relative ? effect->address + decoded->length : 0),
        .base = place_of_register(operand->mem.base),
        .index = place_of_register(operand->mem.index),
        .second = PLACE_NONE,
        .scale = operand->mem.scale,
        .width = (uint16_t)(bits / 8),
        .relative = relative,
        .per_thread = bits && (operand->mem.segment == ZYDIS_REGISTER_FS ||
                               operand->mem.segment == ZYDIS_REGISTER_GS),
        .is_float = operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT32 ||
                    operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT64 ||
                    operand->element_type == ZYDIS_ELEMENT_TYPE_FLOAT80,
        .reads = prefetches || operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
        .writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .repeats =
            decoded->meta.category == ZYDIS_CATEGORY_STRINGOP && decoded->attributes & repeats,
    };
}

// The stack slot of a push, pop, call or return is no operand here.
static void describe_operands(const ZydisDecodedInstruction *decoded,
                              const ZydisDecodedOperand *operands, struct effect *effect)
{
    for (unsigned i = 0; i < decoded->operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        const enum place place = place_of(operand);
        if (place < PLACE_REGISTERS && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            effect->overwritten |= (uint16_t)(1U << place);
        if (place != PLACE_MEMORY || (i >= decoded->operand_count_visible &&
                                      decoded->meta.category != ZYDIS_CATEGORY_STRINGOP))
            continue;
        // Zydis 4.0 does not say that scas and cmps step their pointers.
        if (decoded->meta.category == ZYDIS_CATEGORY_STRINGOP)
            effect->overwritten |= (uint16_t)(1U << place_of_register(operand->mem.base));
        if (effect->memory.width) {
            effect->memory.second = place_of_register(operand->mem.base);
            effect->memory.reads = true;
        } else {
            describe_memory(decoded, operand, effect);
        }
    }
}

// It also rewrites the operands where one instruction is treated as another: INC as ADD of 1.
static enum effect_kind kind_of(const ZydisDecodedInstruction *decoded,
                                const ZydisDecodedOperand *operands, struct effect *effect)
{
    const bool constant = effect->source == PLACE_CONSTANT;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CDQE:
        effect->target = effect->source = PLACE_AX;
        effect->size = 4;
        return EFFECT_MOVE;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        return EFFECT_MOVE;
    case ZYDIS_MNEMONIC_XOR:
        // %ah and %al are one place, but two registers.
        if (effect->source != effect->target || operands[0].reg.value != operands[1].reg.value)
            return EFFECT_OTHER;
        effect->source = PLACE_CONSTANT;
        return EFFECT_MOVE;
    case ZYDIS_MNEMONIC_LEA:
        return EFFECT_ADDRESS;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        effect->source = PLACE_CONSTANT;
        effect->constant = decoded->mnemonic == ZYDIS_MNEMONIC_INC ? 1 : UINT64_MAX;
        return EFFECT_ADD;
    case ZYDIS_MNEMONIC_ADD:
        return EFFECT_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return EFFECT_SUBTRACT;
    case ZYDIS_MNEMONIC_NEG:
        effect->source = effect->target;
        effect->constant = UINT64_MAX;
        return EFFECT_MULTIPLY;
    case ZYDIS_MNEMONIC_SHL:
        effect->source = effect->target;
        effect->constant = UINT64_C(1) << effect->constant % 64;
        return constant ? EFFECT_MULTIPLY : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_IMUL:
        return decoded->operand_count_visible == 3 ? EFFECT_MULTIPLY : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SAR:
        return constant ? EFFECT_SHIFT_RIGHT : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_AND:
        return constant ? EFFECT_MASK : EFFECT_OTHER;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        effect->source = effect->target;
        return EFFECT_PUSH;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        return EFFECT_POP;
    case ZYDIS_MNEMONIC_CMP:
        return EFFECT_COMPARE;
    case ZYDIS_MNEMONIC_LEAVE:
        return EFFECT_LEAVE;
    case ZYDIS_MNEMONIC_UD2:
        return EFFECT_TRAP;
    case ZYDIS_MNEMONIC_INT3:
        return EFFECT_PADDING;
    case ZYDIS_MNEMONIC_XABORT: // Zydis files these two under jumps, but they name no target.
    case ZYDIS_MNEMONIC_XEND:
        return EFFECT_OTHER;
    default:
        break;
    }
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_CMOV:
        return EFFECT_CHOOSE;
    case ZYDIS_CATEGORY_CALL:
        effect->source = effect->target;
        return EFFECT_CALL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        effect->source = effect->target;
        return EFFECT_JUMP;
    case ZYDIS_CATEGORY_COND_BR:
        effect->source = effect->target;
        return EFFECT_BRANCH;
    case ZYDIS_CATEGORY_RET:
        return EFFECT_RETURN;
    default:
        return EFFECT_OTHER;
    }
}

static uint64_t bits_used(const ZydisDecodedInstruction *decoded, const struct effect *effect)
{
    if (effect->target != PLACE_MEMORY || effect->source != PLACE_CONSTANT)
        return 0;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
        return effect->constant;
    case ZYDIS_MNEMONIC_AND:
        return ~effect->constant;
    default:
        return 0;
    }
}

bool effect_decode(const uint8_t *bytes, size_t size, uint64_t address, struct effect *effect)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return false;
    *effect = (struct effect){.address = address, .length = decoded.length, .kind = EFFECT_NOP};
    if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP)
        return true;
    describe_operands(&decoded, operands, effect);
    const unsigned count = decoded.operand_count_visible;
    effect->target = count > 0 ? place_of(&operands[0]) : PLACE_OTHER;
    effect->source = count > 1 ? place_of(&operands[1]) : PLACE_OTHER;
    effect->size = count > 0 ? (uint8_t)MIN(operands[0].size / 8, UINT8_MAX) : 0;
    if (count > 1 && effect->source != PLACE_CONSTANT && decoded.mnemonic != ZYDIS_MNEMONIC_LEA)
        effect->size = (uint8_t)MIN(effect->size, operands[1].size / 8);
    if (count > 0 && place_of(&operands[count - 1]) == PLACE_CONSTANT)
        effect->constant = operands[count - 1].imm.value.u +
                           (operands[count - 1].imm.is_relative ? address + decoded.length : 0);
    effect->bits = bits_used(&decoded, effect);
    effect->kind = kind_of(&decoded, operands, effect);
    return true;
}
