// Intel's precise sampling of load latency, and of stores.
#pragma once

#include "memlens/backend.h"

extern const struct backend pebs_backend;

bool pebs_plan(struct host *host, const struct plan_request *request, struct plan *plan,
               GError **error);
