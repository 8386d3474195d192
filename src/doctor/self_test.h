// Records the planted workload, and checks the figures against what must be true of it.
#pragma once

#include "doctor/diagnosis.h"
#include "record/events/setup.h"

#define PLANTED_OPTION "planted-workload" // Of `memlens doctor`, which then runs it.

// `request` says how to record, and lacks only the command. The recording stays at its `output`, or
// goes to a temporary file if that is NULL. With no back end, this tells why nothing can be
// recorded.
void self_test(struct host *host, const struct record_request *request, GArray *checks);
