// Writes what existed before the recording began: the machine, and the tasks with their mappings.
#pragma once

#include "record/side_jobs.h"

// The vDSO, the NUMA nodes, and `with_kernel` where the kernel and its modules are.
void synthesize_machine(struct host *host, bool with_kernel, struct writer *writer);

// The names of the recorded tasks, and the mappings of their processes. The jobs see each record.
void synthesize_tasks(const struct job_context *context, const struct side_jobs *jobs);
