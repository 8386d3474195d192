#include "base/proc_files.h"

#include "base/files.h"

#include <string.h>
#include <sys/uio.h>

GBytes *proc_read_of_thread(uint32_t pid, uint32_t tid, const char *name, size_t size_max)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/%s", pid, tid, name);
    return file_read_regular(path, 0, size_max);
}

char **proc_stat_fields(const char *text)
{
    const char *name_end = text ? strrchr(text, ')') : NULL;
    return g_strsplit(name_end && name_end[1] ? name_end + 2 : "", " ", 0);
}

uint64_t proc_last_number(const char *text, const char *start)
{
    const char *line = strstr(text, start);
    if (!line)
        return 0;
    const char *digits = strchrnul(line + strlen(start), '\n');
    while (digits > line && g_ascii_isdigit(digits[-1]))
        digits--;
    return g_ascii_strtoull(digits, NULL, 10);
}

uint32_t proc_own_id(const char *status, uint32_t id)
{
    return (uint32_t)proc_last_number(status, "\nNSpid:") ?: id;
}

bool proc_read_memory(uint32_t pid, uint64_t address, void *bytes, size_t size)
{
    const struct iovec ours = {bytes, size}, theirs = {(void *)(uintptr_t)address, size};
    return process_vm_readv((pid_t)pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}
