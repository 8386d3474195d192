// Intel's precise sampling of load latency, and of stores.
#pragma once

#include "memlens/backend.h"

// The events of E-cores, from Gracemont on.
#define E_CORE_LOADS 0x05d0
#define E_CORE_STORES 0x06d0

extern const struct backend pebs_backend;

bool pebs_plan(struct host *host, const struct plan_request *request, struct plan *plan,
               GError **error);
