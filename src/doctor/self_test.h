// Records the planted workload, and checks the figures against what must be true of it.
#pragma once

#include "doctor/checks.h"
#include "memlens/backend.h"
#include "memlens/host.h"

#define PLANTED_OPTION "planted-workload" // Of `memlens doctor`, which then runs it.

// With a NULL back end, it tells why nothing can be recorded.
void self_test(struct host *host, const struct backend *backend, GArray *checks);
