// Shows structs with their members' figures, and the orders that are proposed for them.
#pragma once

#include "render/printout.h"
#include "views/layout/proposal.h"

struct layout_view {
    struct layout_evidence evidence;
    const GPtrArray *usages;    // Of every struct that has samples.
    GPtrArray *chosen;          // Those to show.
    const GPtrArray *proposals; // One for each of those.
    const GPtrArray *warnings;
};

void layout_write(struct printout *output, const struct session *session,
                  const struct layout_view *view);

// The part of it that is in json.c.
json_t *json_of_layout(const struct layout_evidence *evidence, const struct proposal *proposal);
