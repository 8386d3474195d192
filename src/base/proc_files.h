// Looks into another process: its files in /proc, and its memory.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// What /proc/PID/stat tells of a process. Times are in ns, though it counts hundredths of a second.
struct proc_stat {
    pid_t pid, parent, session;
    char name[16];
    bool stopped, exiting;
    bool ended; // All its threads have. The main one may end before the others.
    uint64_t user_time, kernel_time; // With those of the children that it has reaped.
    uint64_t started; // Since boot. It tells a process from a later one with its pid.
};

// False for other text, or if there is no such process.
bool proc_stat_parse(const char *text, struct proc_stat *process);
bool proc_stat_read(pid_t pid, struct proc_stat *process);

// The times in /proc are in ticks.
uint64_t proc_ticks_to_ns(uint64_t ticks);

// False unless all `size` bytes could be read.
bool proc_read_memory(uint32_t pid, uint64_t address, void *bytes, size_t size);
