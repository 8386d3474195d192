// The table of the instructions that map to an operation by their mnemonic alone.
#pragma once

#include "x86/step_operands.h"

bool step_has_rule(ZydisMnemonic mnemonic);

// `step` has its flags, immediate and memory operand already. False if the interpreter cannot run
// this form of the instruction exactly.
bool step_apply_rule(struct decoded *decoded, struct step *step);
