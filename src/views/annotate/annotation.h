// A function's instructions, each with its source line and its samples.
#pragma once

#include "views/diff/match.h"

struct annotated_instruction {
    uint64_t offset;    // In the function.
    char *text;         // NULL where its code is not at hand.
    const char *callee; // The function that it calls or jumps to, or NULL.
    const struct location *location;
    const struct typed_access *access; // NULL unless samples tell that it made an access.
    struct part part;
    const struct cell *costliest; // NULL if it has no samples.
    enum level level;             // The memory level that served most of its cost.
    uint32_t likely;              // Of its samples, those with PRECISION_LIKELY.
};

struct annotation {
    const struct function *function;
    GArray *instructions;
    struct tally unattributed;
};

struct annotation *annotation_create(const struct view_input *input, struct site site);
void annotation_destroy(struct annotation *annotation);
DEFINE_CLEANUP(annotation)

// Of struct annotation: one for each function that the profile has samples in, the costliest first.
GPtrArray *annotations_create(const struct session *session, const struct profile *profile,
                              unsigned top);
