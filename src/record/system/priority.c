#include "record/system/priority.h"

#include "base/quantity.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

// The thread's share of a CPU is checked each time that it has used this much CPU time.
#define CHECK_NS (50 * NS_PER_MS)
#define CHECK_SIGNAL SIGRTMIN

static volatile uint64_t last_check;

// On Linux, the scheduler's calls take 0 to mean the calling thread, and not its whole process.
static bool set_policy(int policy)
{
    const struct sched_param parameters = {.sched_priority = policy == SCHED_FIFO};
    return sched_setscheduler(0, policy | SCHED_RESET_ON_FORK, &parameters) == 0;
}

static int current_policy(void)
{
    return sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
}

// A real-time policy was chosen by the user, and needs no help.
static bool is_ordinary(int policy)
{
    return policy == SCHED_OTHER || policy == SCHED_BATCH || policy == SCHED_IDLE;
}

void priority_lower_nice(void)
{
    const int old = getpriority(PRIO_PROCESS, 0), policy = current_policy();
    if (!is_ordinary(policy) || !set_policy(policy))
        return;
    // Without CAP_SYS_NICE, `ulimit -e` may still allow part of the way.
    for (int value = PRIO_MIN; value < old && setpriority(PRIO_PROCESS, 0, value) < 0;)
        value++;
}

static void check_share(G_GNUC_UNUSED int number)
{
    const int saved_errno = errno;
    const uint64_t now = now_in_ns();
    set_policy(now - last_check > 2 * CHECK_NS ? SCHED_FIFO : SCHED_OTHER);
    last_check = now;
    errno = saved_errno;
}

void priority_raise(struct priority *old)
{
    *old = (struct priority){getpriority(PRIO_PROCESS, 0), current_policy(),
                             sched_getscheduler(0) & SCHED_RESET_ON_FORK};
    priority_lower_nice();
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = CHECK_SIGNAL, ._sigev_un._tid = gettid()};
    old->has_timer =
        is_ordinary(old->policy) && timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &old->timer) == 0;
    if (!old->has_timer)
        return;
    sigaction(CHECK_SIGNAL, &(struct sigaction){.sa_handler = check_share, .sa_flags = SA_RESTART},
              &old->old_action);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, CHECK_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    last_check = now_in_ns();
    const struct timespec interval = {.tv_nsec = CHECK_NS};
    if (timer_settime(old->timer, 0, &(struct itimerspec){interval, interval}, NULL) == 0)
        set_policy(SCHED_FIFO);
}

void priority_restore(const struct priority *old)
{
    if (old->has_timer) {
        timer_delete(old->timer);
        sigaction(CHECK_SIGNAL, &old->old_action, NULL);
        set_policy(old->policy);
    }
    // While SCHED_RESET_ON_FORK is set, a later command would not inherit a negative nice value.
    // Clearing it takes CAP_SYS_NICE.
    if (is_ordinary(old->policy) && !old->resets_on_fork)
        sched_setscheduler(0, old->policy, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, old->nice);
}

bool priority_is_real_time(void)
{
    return !is_ordinary(current_policy());
}

void priority_raise_above_recorder(void)
{
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 2});
}
