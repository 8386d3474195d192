// `memlens sharing` and `memlens annotate`, as a document and as JSON.
#pragma once

#include "analyze/annotation.h"
#include "analyze/sharing.h"
#include "render/document.h"

struct document *document_of_sharing(const struct study *study, const GArray *lines,
                                     const GPtrArray *warnings, const struct style *style);
void render_sharing_json(GString *out, const struct study *study, const GArray *lines,
                         const GPtrArray *warnings);

struct document *document_of_annotations(const struct study *study, const GPtrArray *annotations,
                                         const GPtrArray *warnings, const struct style *style);
void render_annotations_json(GString *out, const struct study *study, const GPtrArray *annotations,
                             const GPtrArray *warnings);
