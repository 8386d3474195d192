// What a report opens with: how much of the CPU time memory costs, and in which ways.
#pragma once

#include "views/report/gains.h"

#include <jansson.h>

// Appends the answer, and what it rests on, as sentences. There are none with BASIS_NONE.
void answer_describe(const struct time_split *split, const struct profile *profile,
                     GPtrArray *sentences);

// null with BASIS_NONE.
json_t *json_of_answer(const struct time_split *split);
