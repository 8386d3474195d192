// The JSON of one struct in `memlens layout`. docs/json.md describes it.
#pragma once

#include "views/layout/proposal.h"

#include <jansson.h>

json_t *json_of_layout(const struct layout_evidence *evidence, const struct proposal *proposal);
