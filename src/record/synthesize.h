// Synthesizes records for the tasks and mappings that existed before the recording began.
#pragma once

#include "memlens/host.h"
#include "perfdata/writer.h"
#include "record/jobs/symbol_capture.h"

struct task {
    uint32_t pid, tid;
};

// The threads of the processes in `pids`, which are ranges, and of their descendants. With NULL,
// those of all processes. Each process's threads stand together.
GArray *list_tasks(struct host *host, const GArray *pids, GError **error);

// Those in the cgroup with this folder, and in the cgroups under it.
GArray *list_tasks_in_cgroup(struct host *host, const char *path);

// Whether any of these processes has not yet ended.
bool any_process_runs(struct host *host, const GArray *pids);

typedef void sideband_sink(void *context, const struct sideband *record);

// Gives `add` the names of the tasks, and the mappings of their processes.
void synthesize_tasks(struct host *host, const GArray *tasks, struct symbol_capture *symbol_capture,
                      sideband_sink *add, void *context);

// Writes where the kernel and its modules are.
void synthesize_kernel(struct host *host, struct writer *writer);
