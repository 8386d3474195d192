// Decodes instructions for the interpreter.
#pragma once

#include "x86/step.h"

// Fails unless the first `size` bytes hold a whole, valid instruction.
bool step_decode(const uint8_t *bytes, size_t size, struct step *step);
