// Writes the result of `memlens annotate`.
#pragma once

#include "render/printout.h"
#include "symbolize/source.h"
#include "views/annotate/annotation.h"

// It adds the warnings of annotation_check_sources().
void annotations_write(struct printout *output, const struct session *session,
                       const GPtrArray *annotations, GPtrArray *warnings);

#define INSTRUCTION_OFFSET "  %4" PRIx64 "  " // The start of an instruction's row.

struct grid *grid_of_annotation(const struct annotation *annotation, const struct profile *profile,
                                struct source_files *sources, const struct style *style);

// Warns of each file whose lines are shown, and which has changed since it was compiled.
void annotation_check_sources(const struct annotation *annotation, struct resolver *resolver,
                              struct source_files *sources, GPtrArray *warnings);
