// A command's process, and all that it has started. They are found from fork records and /proc.
// A process group of their own would change their job control, and being their subreaper all along
// would change the parent that a daemon sees.
#pragma once

#include "base/proc_files.h"
#include "perfdata/sideband.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct descendants;

struct descendants *descendants_create(pid_t command);
void descendants_destroy(struct descendants *descendants);

// For each record of events that follow the command. Returns at once unless it is a fork.
void descendants_see(struct descendants *descendants, const struct sideband *record);

// How many forks of processes it has seen.
uint64_t descendants_forks(const struct descendants *descendants);

// Whether any of the known ones still runs. It is quick.
bool descendants_run(struct descendants *descendants);

// Those that still run, as struct proc_stat, by pid. It reads all of /proc, unless none does.
GArray *descendants_list(struct descendants *descendants);
