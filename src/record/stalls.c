#include "record/stalls.h"

#include "base/quantity.h"
#include "base/text.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>

// Time since the last call that the kernel does not explain, beyond `sleep`, goes to `otherwise`.
static void account(struct stalls *stalls, uint64_t sleep, enum stall_cause otherwise)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/thread-self/schedstat", &text, NULL, NULL))
        return;
    char *rest;
    const uint64_t time = now_in_ns(), on_cpu = g_ascii_strtoull(text, &rest, 10),
                   on_run_queue = g_ascii_strtoull(rest, NULL, 10);
    uint64_t spent[STALL_CAUSES] = {[STALL_WORKING] = on_cpu - stalls->on_cpu,
                                    [STALL_RUN_QUEUE] = on_run_queue - stalls->on_run_queue};
    const uint64_t explained = spent[STALL_WORKING] + spent[STALL_RUN_QUEUE] + sleep;
    spent[otherwise] += MAX(time - stalls->time, explained) - explained;
    for (unsigned cause = 0; stalls->time && cause < STALL_CAUSES; cause++)
        stalls->longest[cause] = MAX(stalls->longest[cause], spent[cause]);
    stalls->time = time;
    stalls->on_cpu = on_cpu;
    stalls->on_run_queue = on_run_queue;
}

void stalls_end_work(struct stalls *stalls)
{
    account(stalls, 0, STALL_BLOCKED);
}

// The kernel's count misses some waits on the run queue. A thread that overslept was waiting there,
// unless it was stopped. SIGCONT is then still pending, since the recorder blocks it.
void stalls_end_sleep(struct stalls *stalls, uint64_t timeout)
{
    sigset_t pending;
    sigpending(&pending);
    account(stalls, timeout, sigismember(&pending, SIGCONT) ? STALL_BLOCKED : STALL_RUN_QUEUE);
}

void stalls_explain_loss(struct stalls *stalls, GPtrArray *notes)
{
    stalls_end_work(stalls);
    const struct {
        const char *what, *fix;
    } texts[STALL_CAUSES] = {
        [STALL_WORKING] = {"was busy with earlier samples",
                           "Lower --freq, or with -g lower --stack-size or raise ulimit -l."},
        [STALL_RUN_QUEUE] = {"waited for a CPU",
                             getpriority(PRIO_PROCESS, 0) > PRIO_MIN
                                 ? "It may raise its own priority only as root, or with "
                                   "CAP_SYS_NICE: use sudo and --run-as."
                                 : "Keep one CPU free for it, as with taskset on the command."},
        [STALL_BLOCKED] = {"was suspended, or waited for the disk or a lock,",
                           "If it was the disk, use -z or write to another one."},
    };
    unsigned worst = 0;
    for (unsigned cause = 0; cause < STALL_CAUSES; cause++)
        worst = stalls->longest[cause] > stalls->longest[worst] ? cause : worst;
    if (stalls->longest[worst])
        sentences_add(notes,
                      "Samples were lost because memlens %s for up to %" PRIu64 " ms at a time. %s",
                      texts[worst].what, stalls->longest[worst] / NS_PER_MS, texts[worst].fix);
}
