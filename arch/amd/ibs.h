// AMD's instruction-based sampling of ops, from Zen 2 on.
#pragma once

#include "memlens/backend.h"

#define IBS_PMU "ibs_op"

extern const struct backend ibs_backend;

bool ibs_plan(struct host *host, const struct plan_request *request, struct plan *plan,
              GError **error);
