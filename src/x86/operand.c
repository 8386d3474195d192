#include "x86/operand.h"

#include <string.h>

#define CACHE_LINE 64

enum {
    REGISTER_R8 = 16,
    REGISTER_NONE = 32,
    REGISTER_UNSAMPLED,
};

static uint8_t number_of(ZydisRegister name)
{
    // perf's numbers for the first eight registers, in the order of their encodings.
    static const uint8_t first_eight[] = {0, 2, 3, 1, 7, 6, 4, 5};
    if (name == ZYDIS_REGISTER_NONE)
        return REGISTER_NONE;
    if (name == ZYDIS_REGISTER_RIP)
        return REGISTER_IP;
    const unsigned code =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) - ZYDIS_REGISTER_RAX;
    return code < 8    ? first_eight[code]
           : code < 16 ? (uint8_t)(REGISTER_R8 + code - 8)
                       : REGISTER_UNSAMPLED;
}

bool mnemonic_divides(ZydisMnemonic mnemonic)
{
    const char *name = ZydisMnemonicGetString(mnemonic);
    return strstr(name, "div") || strstr(name, "sqrt");
}

struct operand operand_describe(const ZydisDecodedInstruction *decoded,
                                const ZydisDecodedOperand *operands,
                                const ZydisDecodedOperand *memory)
{
    struct operand operand = {
        .displacement = memory->mem.disp.value,
        .base = number_of(memory->mem.base),
        .index = number_of(memory->mem.index),
        .scale = memory->mem.scale,
        .size = (uint8_t)MIN(memory->size / 8, CACHE_LINE),
        .overwritten = REGISTER_NONE,
        .narrow = decoded->address_width < 64,
        .writes = memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .locked = instruction_locks_memory(decoded),
        .divides = mnemonic_divides(decoded->mnemonic),
    };
    // Zydis gives the slot that a push writes as (%rsp), which it is only afterwards.
    if (decoded->meta.category == ZYDIS_CATEGORY_PUSH &&
        memory->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        operand.displacement -= operand.size;
    // Zydis 4.0 does not say that scas and cmps step their pointers.
    if (decoded->meta.category == ZYDIS_CATEGORY_STRINGOP)
        operand.overwritten = operand.base;
    // The bases of fs and gs are not sampled, and xlat adds a register that its operand does not
    // name.
    operand.computable =
        operand.base != REGISTER_UNSAMPLED && operand.index != REGISTER_UNSAMPLED &&
        memory->mem.segment != ZYDIS_REGISTER_FS && memory->mem.segment != ZYDIS_REGISTER_GS &&
        decoded->mnemonic != ZYDIS_MNEMONIC_XLAT &&
        decoded->meta.category != ZYDIS_CATEGORY_BITBYTE;
    for (const ZydisDecodedOperand *each = operands; each < operands + decoded->operand_count;
         each++) {
        if (each->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        const uint8_t number = number_of(each->reg.value);
        if (number != REGISTER_IP && number < REGISTER_NONE &&
            (number == operand.base || number == operand.index)) {
            operand.overwritten = number;
            operand.chases = decoded->meta.category == ZYDIS_CATEGORY_DATAXFER;
        }
    }
    return operand;
}

static uint32_t bit_of(uint8_t number)
{
    return number < REGISTER_NONE && number != REGISTER_IP ? 1U << number : 0;
}

uint32_t operand_registers_written(const ZydisDecodedInstruction *decoded,
                                   const ZydisDecodedOperand *operands)
{
    uint32_t written = 0;
    for (const ZydisDecodedOperand *each = operands; each < operands + decoded->operand_count;
         each++) {
        if (each->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            written |= bit_of(number_of(each->reg.value));
    }
    return written;
}

bool operand_has_same_address(const struct operand *first, const struct operand *second,
                              uint32_t changed, int64_t distance)
{
    return first->computable && second->computable && first->base == second->base &&
           first->index == second->index && first->scale == second->scale &&
           !(changed & (bit_of(first->base) | bit_of(first->index))) &&
           first->displacement == (int64_t)((uint64_t)second->displacement +
                                            (uint64_t)(first->base == REGISTER_IP ? distance : 0));
}

static uint64_t value_of(const struct raw_sample *raw, unsigned number)
{
    uint64_t value = 0;
    if (number < REGISTER_NONE)
        memcpy(&value,
               raw->registers + sizeof value * (size_t)__builtin_popcount(TIMER_REGISTERS &
                                                                          ((1U << number) - 1)),
               sizeof value);
    return value;
}

bool sample_flags(const struct perf_event_attr *attr, const struct raw_sample *raw, uint64_t *flags)
{
    if (attr->sample_regs_user == TIMER_REGISTERS && raw->registers &&
        (raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
        *flags = value_of(raw, REGISTER_FLAGS);
    else if (attr->sample_regs_intr == 1U << REGISTER_FLAGS && raw->interrupt_registers)
        memcpy(flags, raw->interrupt_registers, sizeof *flags);
    else
        return false;
    return true;
}

bool operand_is_overwritten(const struct operand *operand, bool done)
{
    return done && operand->overwritten != REGISTER_NONE;
}

uint64_t operand_evaluate(const struct operand *operand, const struct raw_sample *raw,
                          uint64_t next, bool done)
{
    if (operand_is_overwritten(operand, done))
        return value_of(raw, operand->overwritten);
    const uint64_t address = (operand->base == REGISTER_IP ? next : value_of(raw, operand->base)) +
                             value_of(raw, operand->index) * operand->scale +
                             (uint64_t)operand->displacement;
    return operand->narrow ? (uint32_t)address : address;
}

void operand_apply(const struct operand *operand, const uint64_t *evaluated, bool done,
                   struct sample *sample)
{
    sample->size = operand->size;
    sample->writes = operand->writes;
    sample->locked = operand->locked;
    sample->divides = operand->divides;
    const bool overwritten = operand_is_overwritten(operand, done);
    if (!evaluated || !(overwritten ? operand->chases : operand->computable))
        return;
    sample->has |= overwritten ? HAS_VALUE : HAS_ADDRESS;
    sample->address = *evaluated;
    sample->misaligned = !overwritten && *evaluated % CACHE_LINE + operand->size > CACHE_LINE;
}
