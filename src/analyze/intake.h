// Adds samples to their cells, in their order, on a thread of its own once there are many.
#pragma once

#include "analyze/profile.h"

#define INTAKE_BATCH 4096

struct intake {
    // Fill in `next`, and then keep it or not.
    struct entry *next, *end;
    bool overflowed; // Some profile has more than CELLS_MAX cells.
    struct intake_shared *shared;
};

void intake_begin(struct intake *intake);

// No profile's cells may be touched before one of these returns. After the first, more may be kept.
void intake_settle(struct intake *intake);
void intake_end(struct intake *intake);

void intake_pass_on(struct intake *intake);

static inline void intake_keep(struct intake *intake)
{
    if (++intake->next == intake->end)
        intake_pass_on(intake);
}
