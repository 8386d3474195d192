// The results of `memlens doctor`, and how it prints them.
#pragma once

#include "memlens/backend.h"
#include "render/style.h"

// Where several are summed up, the greatest stands for all.
enum verdict {
    VERDICT_SKIPPED, // This machine or recording cannot show it, however long it runs.
    VERDICT_PASSED,
    VERDICT_TOO_FEW_SAMPLES,
    VERDICT_FAILED,
    VERDICT_COUNT,
};

struct check {
    const char *name;
    enum verdict verdict;
    char *detail; // What was seen. Further lines, indented by two spaces, give the fix.
};

// Of struct check.
GArray *checks_create(void);
void checks_add(GArray *checks, const char *name, enum verdict verdict, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

// The greatest verdict. `checks` may be NULL.
enum verdict checks_verdict(const GArray *checks);

static inline enum verdict verdict_of(bool passed)
{
    return passed ? VERDICT_PASSED : VERDICT_FAILED;
}

struct diagnosis {
    struct machine machine;
    bool simulated;
    const struct backend *backend; // NULL if there is none.
    GArray *survey;
    GArray *self_test; // NULL if it was not run.
};

void render_diagnosis_text(GString *out, const struct style *style,
                           const struct diagnosis *diagnosis);
void render_diagnosis_json(GString *out, const struct diagnosis *diagnosis);
