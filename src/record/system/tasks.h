// Lists the threads that are running.
#pragma once

#include "memlens/host.h"

struct task {
    uint32_t pid, tid;
};

// The threads of the processes in `pids`, which are ranges, and of their descendants. With NULL,
// those of all processes. Each process's threads stand together.
GArray *list_tasks(struct host *host, const GArray *pids, GError **error);

// Those in the cgroup with this folder, and in the cgroups under it.
GArray *list_tasks_in_cgroup(struct host *host, const char *path);

// Whether any of these processes has not yet ended.
bool any_process_runs(const GArray *pids);
