// Finds what each instruction of a function accesses, by following the types of its variables
// through its code until nothing changes. docs/types.md describes the method.
#pragma once

#include "symbolize/types/answer.h"

struct analysis;

struct analysis *analysis_create(const struct function_info *function);
void analysis_destroy(struct analysis *analysis);

struct answer analysis_answer(const struct analysis *analysis, uint64_t address);
