// Turns the operands that Zydis has decoded into those of a step.
#pragma once

#include "x86/step.h"

#include <Zydis/Zydis.h>

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand all[ZYDIS_MAX_OPERAND_COUNT];
    // Those that assembly shows, in Intel's order, without an AVX-512 mask.
    const ZydisDecodedOperand *shown[ZYDIS_MAX_OPERAND_COUNT];
    unsigned count;
};

// Where a step's operands come from.
enum form {
    FORM_UPDATE,  // The first is the target and `left`, as in ADD. The last is `right`.
    FORM_THREE,   // The first is the target, and the last two are `left` and `right`.
    FORM_COMPARE, // `left` and `right`, with no target.
    FORM_ASSIGN,  // The target and `right`.
};

// ALL_SLOTS for a register that the interpreter does not keep.
uint8_t step_slot_of_register(ZydisRegister name);

uint8_t step_slot_of(const ZydisDecodedOperand *operand);

// False for an operand whose address or extent the interpreter cannot work out.
bool step_set_memory(const struct decoded *decoded, const ZydisDecodedOperand *memory,
                     struct step *step);

void step_set_operands(const struct decoded *decoded, enum form form, struct step *step);

void step_set_immediate(struct step *step, int64_t value);

// Makes it an operation on fixed registers.
bool step_assign(struct step *step, enum operation operation, enum slot target, enum slot left);

bool step_pop_from(struct step *step, enum slot base);
