// The CPU time of processes as /proc tells it, which does not depend on our events.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// In ns, though /proc counts in hundredths of a second.
struct cpu_time {
    uint64_t user, kernel;
};

// A set of processes, with the time that they and their children used since they were first read.
struct cpu_times;

struct cpu_times *cpu_times_create(void);
void cpu_times_destroy(struct cpu_times *times);

void cpu_times_add(struct cpu_times *times, uint32_t pid);
// Adds it only if it exists, and has not begun to exit.
void cpu_times_add_if_running(struct cpu_times *times, uint32_t pid);
void cpu_times_remove(struct cpu_times *times, uint32_t pid);

// Reads each process that has not ended. A child counts once it has been reaped. With
// `running_children` it counts before that too, which takes much longer to find out.
void cpu_times_read(struct cpu_times *times, bool running_children);

struct cpu_time cpu_times_total(const struct cpu_times *times);

// The different names of the processes, such as "ping, sudo". The caller frees it.
char *cpu_times_names(const struct cpu_times *times);
