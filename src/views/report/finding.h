// One problem that a report names, with its evidence and what to do.
#pragma once

#include "process/image.h"

struct finding {
    const char *kind;
    char *title, *evidence, *advice;
    char *command;        // One that tries the advice, or NULL.
    double gain;          // The share of the CPU time that would go with it. NAN if not known.
    double share;         // How much of the total it concerns.
    const char *share_of; // "cost", "load latency" or "CPU time".
    struct site site;     // Of the row that it is about. The image is NULL if there is none.

    // For ranking and merging.
    double rank;
    const char *subject; // How its title begins.
    unsigned places;     // That have been merged into it.
};

static inline void finding_clear(void *pointer)
{
    struct finding *finding = pointer;
    g_free(finding->title);
    g_free(finding->evidence);
    g_free(finding->advice);
    g_free(finding->command);
}
