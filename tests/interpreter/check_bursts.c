// Usage: check_bursts COUNT COMMAND...
//
// Stops a program at COUNT moments. Each time it runs a burst in the interpreter, lets the CPU run
// as many instructions, and compares registers, flags and all memory that the burst touched. Only
// the first thread is followed, and no other may write what it reads.
#include "record/system/proc_maps.h"
#include "tests/interpreter/native.h"

#include <glib.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define INSTRUCTIONS_MAX 1000
#define INSTRUCTIONS_MIN 100 // A shorter burst is compared too, but is not counted.
#define SIGN_FLAG 0x80       // BSF and its like leave it undefined.

struct totals {
    unsigned bursts, differing;
    uint64_t instructions;
};

// Lets it run for a moment. False if it has ended.
static bool run_on(pid_t child)
{
    ptrace(PTRACE_CONT, child, 0, 0);
    g_usleep((gulong)g_random_int_range(20, 300));
    ptrace(PTRACE_INTERRUPT, child, 0, 0);
    int status;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status) &&
           status >> 16 != PTRACE_EVENT_STOP) {
        ptrace(PTRACE_CONT, child, 0, WSTOPSIG(status));
        ptrace(PTRACE_INTERRUPT, child, 0, 0);
    }
    return WIFSTOPPED(status);
}

// The vDSO reads the clock's data, which the kernel changes all the time.
static bool is_in_vdso(pid_t child, uint64_t address)
{
    static struct sideband vdso;
    if (!vdso.length) {
        g_autofree char *path = g_strdup_printf("/proc/%d/maps", child), *text = NULL;
        g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
        *strstr(text, "[vdso]") = '\0';
        g_assert_true(proc_maps_parse_line(strrchr(text, '\n') + 1, &vdso));
    }
    return address - vdso.start < vdso.length;
}

// Returns how many instructions it ran, and puts the address after each in `path`.
static unsigned interpret(pid_t child, struct cpu_registers *registers, unsigned most,
                          uint64_t *path)
{
    const struct machine_state *machine = native_begin(child, registers, false);
    unsigned count = 0;
    while (count < most && !is_in_vdso(child, machine->ip) && native_run_instruction())
        path[count++] = machine->ip;
    return count;
}

// The CPU stops after each repetition of a string instruction. False if a signal came between.
static bool step_along(pid_t child, uint64_t ip, const uint64_t *path, unsigned count,
                       bool *strayed)
{
    for (unsigned i = 0; i < count && !*strayed; ip = path[i++]) {
        struct user_regs_struct now;
        do {
            if (tracee_step(child) != SIGTRAP)
                return false;
            ptrace(PTRACE_GETREGS, child, 0, &now);
        } while (now.rip == ip && path[i] != ip);
        *strayed = now.rip != path[i];
    }
    return true;
}

static void check_burst(pid_t child, struct totals *totals)
{
    struct cpu_registers registers;
    tracee_get(child, &registers);
    if ((int64_t)registers.general.orig_rax >= 0) // It may be about to repeat a system call.
        return;
    // The instruction that ends a burst is left half done, so run it again without that one.
    uint64_t path[INSTRUCTIONS_MAX];
    const unsigned count =
        interpret(child, &registers, interpret(child, &registers, INSTRUCTIONS_MAX, path), path);
    bool strayed = false;
    if (!step_along(child, registers.general.rip, path, count, &strayed))
        return;
    if (strayed || native_count_differences(SIGN_FLAG)) {
        printf("the burst of %u instructions from %llx differs\n", count, registers.general.rip);
        totals->differing++;
    }
    totals->bursts += count >= INSTRUCTIONS_MIN;
    totals->instructions += count;
}

static pid_t start(char **command)
{
    // Single steps are much quicker within one CPU.
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    GPid child;
    g_assert_true(
        g_spawn_async(NULL, command, NULL,
                      G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                      NULL, NULL, &child, NULL));
    g_assert_true(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL) == 0);
    return child;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    const unsigned wanted = (unsigned)strtoul(argv[1], NULL, 10);
    // The kernel rewrites the C library's rseq area whenever the program has been stopped.
    g_setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0", false);
    const pid_t child = start(argv + 2);
    struct totals totals = {0};
    while (totals.bursts < wanted && run_on(child))
        check_burst(child, &totals);
    printf("%u bursts of %" PRIu64 " instructions in all, and %u differ\n", totals.bursts,
           totals.instructions, totals.differing);
    return totals.differing || totals.bursts < wanted;
}
