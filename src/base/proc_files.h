// Looks into another process: its files in /proc, and its memory.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// Reads /proc/PID/task/TID/NAME. A NUL follows the bytes. NULL if the thread has ended.
GBytes *proc_read_of_thread(uint32_t pid, uint32_t tid, const char *name, size_t size_max);

// Splits the text of a `stat` file, from the field after the name, which may itself hold spaces.
// The result is for g_strfreev(), and is empty for NULL or for other text.
char **proc_stat_fields(const char *text);

// The last number on the line that begins with `start`, or 0.
uint64_t proc_last_number(const char *text, const char *start);

// A task's id in its own pid namespace, from the text of its `status` file. `id` if that has none.
uint32_t proc_own_id(const char *status, uint32_t id);

// False unless all `size` bytes could be read.
bool proc_read_memory(uint32_t pid, uint64_t address, void *bytes, size_t size);
