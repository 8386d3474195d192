// The results of `memlens doctor`.
#pragma once

#include <glib.h>
#include <stdbool.h>

enum verdict {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_SKIPPED,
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

static inline enum verdict verdict_of(bool passed)
{
    return passed ? VERDICT_PASSED : VERDICT_FAILED;
}
