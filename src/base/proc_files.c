#include "base/proc_files.h"

#include "base/quantity.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define PF_EXITING 4 // In a task's flags.

// Fields of /proc/PID/stat, from the one after the name.
enum {
    STAT_STATE,
    STAT_PARENT,
    STAT_SESSION = 3,
    STAT_FLAGS = 6,
    STAT_USER_TIME = 11,
    STAT_KERNEL_TIME,
    STAT_CHILDREN_USER_TIME,
    STAT_CHILDREN_KERNEL_TIME,
    STAT_THREADS = 17,
    STAT_START = 19,
};

uint64_t proc_ticks_to_ns(uint64_t ticks)
{
    return ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool proc_stat_parse(const char *text, struct proc_stat *process)
{
    // The name may itself hold spaces and parentheses.
    const char *name = strchr(text, '('), *name_end = name ? strrchr(name, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end && name_end[1] ? name_end + 2 : "", " ", 0);
    if (g_strv_length(fields) <= STAT_START)
        return false;
    uint64_t numbers[STAT_START + 1];
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        numbers[i] = g_ascii_strtoull(fields[i], NULL, 10);
    *process = (struct proc_stat){
        .pid = (pid_t)g_ascii_strtoll(text, NULL, 10),
        .parent = (pid_t)numbers[STAT_PARENT],
        .session = (pid_t)numbers[STAT_SESSION],
        .stopped = fields[STAT_STATE][0] == 'T',
        .exiting = numbers[STAT_FLAGS] & PF_EXITING,
        .ended = fields[STAT_STATE][0] == 'Z' && numbers[STAT_THREADS] <= 1,
        .user_time = proc_ticks_to_ns(numbers[STAT_USER_TIME] + numbers[STAT_CHILDREN_USER_TIME]),
        .kernel_time =
            proc_ticks_to_ns(numbers[STAT_KERNEL_TIME] + numbers[STAT_CHILDREN_KERNEL_TIME]),
        .started = proc_ticks_to_ns(numbers[STAT_START]),
    };
    g_strlcpy(process->name, name + 1, MIN(sizeof process->name, (size_t)(name_end - name)));
    return true;
}

bool proc_stat_read(pid_t pid, struct proc_stat *process)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid), *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) && proc_stat_parse(text, process);
}

bool proc_read_memory(uint32_t pid, uint64_t address, void *bytes, size_t size)
{
    const struct iovec ours = {bytes, size}, theirs = {(void *)(uintptr_t)address, size};
    return process_vm_readv((pid_t)pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}
