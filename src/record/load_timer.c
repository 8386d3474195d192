#include "record/load_timer.h"

#include "base/quantity.h"
#include "base/text.h"
#include "perfdata/format.h"
#include "record/latency/window.h"
#include "record/load_sites.h"
#include "record/task_filter.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define EVENT_ID (UINT64_C(1) << 62) // The kernel's ids count up from 1.
#define PAUSE_PER_WINDOW 15          // So windows take at most a 16th of the time.

enum {
    // Closing a probe blocks for longer than a pause, so several threads take turns.
    THREADS = 8,
    CANDIDATES = 64,
    WINDOWS_KEPT = 256, // A sample is drained long before so many more have passed.

    // In ns.
    CANDIDATE_AGE_MAX = 300000000,
    ROUND_MIN = 20000000, // Rings with stacks are drained too often for each time to be a round.
    RETRY = 2000000,
    WATCH = 1000000, // For how long before a window, at least, its thread must have kept its CPU.
    PAUSE_MIN = 8000000, // Placing a probe has a cost even if its window is dropped.
    ATTACHING_MAX = 12000000,
    WINDOW_MAX = 3000000,
    POLL = 100000,
    FIRST_TRAP = 30000, // How long a probe may be in place before probe_attach() returns.
    LAST_TRAP = 30000,  // How long a trap may go on after the probe has noted it.
};

struct span_of_window {
    uint32_t pid;
    uint64_t start, end;
};

struct load_timer {
    struct probe *probe;
    pthread_t threads[THREADS];
    unsigned thread_count;
    cpu_set_t cpus; // Those that we may run on.

    pthread_rwlock_t probing; // Held for reading while a probe may be in the target.
    pthread_mutex_t turn;     // Guards the members down to `lock`.
    struct site_finder *finder;
    uint64_t results[SITE_RESULTS], windows, disturbed;
    uint64_t
        attaching; // How long placing the last probe took. The next pause is that much shorter.

    pthread_mutex_t lock; // Guards the members below it.
    pthread_cond_t stopping;
    bool stopped;
    GRand *random;
    GBytes *candidates[CANDIDATES]; // A fair choice of the last round's samples, or NULL.
    uint32_t offered;               // In this round.
    uint64_t round_began;
    struct span_of_window spans[WINDOWS_KEPT]; // A ring.
    uint64_t span_count;
    bool last_is_open; // Its probe may still be in place.
    GArray *loads;
};

// False if the recording has stopped.
static bool pause_until(struct load_timer *timer, uint64_t time)
{
    const struct timespec end = {(time_t)(time / NS_PER_SECOND), (long)(time % NS_PER_SECOND)};
    pthread_mutex_lock(&timer->lock);
    while (!timer->stopped &&
           pthread_cond_clockwait(&timer->stopping, &timer->lock, CLOCK_MONOTONIC, &end) == 0)
        ;
    const bool goes_on = !timer->stopped;
    pthread_mutex_unlock(&timer->lock);
    return goes_on;
}

static struct span_of_window *span_before(struct load_timer *timer, uint64_t back)
{
    return &timer->spans[(timer->span_count - 1 - back) % WINDOWS_KEPT];
}

// With the lock held. Traps go on until the probe is removed, which is a little after its window.
static uint64_t extend_last_span(struct load_timer *timer)
{
    struct span_of_window *last = span_before(timer, 0);
    if (timer->last_is_open)
        last->end = MAX(last->end, probe_last_trap(timer->probe) + LAST_TRAP);
    return last->end;
}

static void begin_span(struct load_timer *timer, uint32_t pid)
{
    pthread_mutex_lock(&timer->lock);
    timer->span_count++;
    *span_before(timer, 0) = (struct span_of_window){pid, now_in_ns() - FIRST_TRAP, UINT64_MAX};
    timer->last_is_open = true;
    pthread_mutex_unlock(&timer->lock);
}

// The pause is of random length, so that windows do not keep step with the program.
static bool pause_after_window(struct load_timer *timer)
{
    if (!pause_until(timer, now_in_ns() + RETRY))
        return false;
    pthread_mutex_lock(&timer->lock);
    const uint64_t start = timer->last_is_open ? span_before(timer, 0)->start : 0;
    const uint64_t end = timer->last_is_open ? extend_last_span(timer) : 0;
    const double pause =
        (double)(end - start) * PAUSE_PER_WINDOW * g_rand_double_range(timer->random, 0.5, 1.5);
    pthread_mutex_unlock(&timer->lock);
    const bool goes_on = pause_until(
        timer, end + (uint64_t)CLAMP(pause - (double)timer->attaching, PAUSE_MIN, NS_PER_SECOND));
    pthread_mutex_lock(&timer->lock);
    extend_last_span(timer);
    timer->last_is_open = false;
    pthread_mutex_unlock(&timer->lock);
    return goes_on;
}

// Each candidate is tried once.
static GBytes *take_candidate(struct load_timer *timer)
{
    GBytes *found = NULL;
    pthread_mutex_lock(&timer->lock);
    for (int32_t first = g_rand_int_range(timer->random, 0, CANDIDATES), i = 0;
         !found && i < CANDIDATES; i++)
        found = g_steal_pointer(&timer->candidates[(first + i) % CANDIDATES]);
    pthread_mutex_unlock(&timer->lock);
    return found;
}

// On the thread's own CPU, we would disturb every window.
static void avoid_cpu(const struct load_timer *timer, int cpu)
{
    cpu_set_t others = timer->cpus;
    CPU_CLR((size_t)cpu, &others);
    sched_setaffinity(0, sizeof others, &others);
}

// Returns the probe's descriptor, or -1.
static int run_window(struct load_timer *timer, struct sample_start sample,
                      const struct load_site *site)
{
    g_autofree char *namespace_path =
        g_strdup_printf("/proc/%u/task/%u/ns/pid", sample.pid, sample.tid);
    struct stat namespace;
    struct thread_state before, after;
    if (stat(namespace_path, &namespace) != 0 ||
        !window_read_thread(sample.pid, sample.tid, &before))
        return -1;
    avoid_cpu(timer, before.cpu);
    // Read again: until we left its CPU, the thread may have been waiting because of us.
    if (!window_read_thread(sample.pid, sample.tid, &before) || !before.runs ||
        !pause_until(timer, now_in_ns() + WATCH))
        return -1;
    // This mostly waits for an RCU grace period, some 10 ms, before the first trap.
    const uint64_t asked = now_in_ns();
    const int link = probe_attach(
        timer->probe,
        &(struct probe_request){namespace.st_dev, namespace.st_ino, before.own_tid, site->formula},
        site->file, site->offset, sample.pid);
    timer->results[SITE_UNSAFE] += link < 0;
    if (link < 0)
        return -1;
    timer->attaching = MIN(now_in_ns() - asked, ATTACHING_MAX);
    begin_span(timer, sample.pid);
    // A window on a thread that sleeps would always begin where it wakes.
    const bool runs = window_read_thread(sample.pid, sample.tid, &after) && after.runs;
    const bool usable = runs && after.cpu == before.cpu && !window_was_disturbed(&before, &after);
    for (const uint64_t end = now_in_ns() + WINDOW_MAX;
         usable && probe_count(timer->probe) < PROBE_HITS && now_in_ns() < end;)
        g_usleep(POLL / 1000);
    probe_stop(timer->probe);
    const unsigned count = probe_count(timer->probe);
    const bool disturbed = !usable || !window_read_thread(sample.pid, sample.tid, &after) ||
                           window_was_disturbed(&before, &after);
    timer->windows += runs;
    timer->disturbed += runs && disturbed;

    pthread_mutex_lock(&timer->lock);
    span_before(timer, 0)->end = now_in_ns();
    if (!disturbed)
        window_add_loads(
            probe_hits(timer->probe), count,
            (struct timed_load_record){
                .id = EVENT_ID, .pid = sample.pid, .tid = sample.tid, .raw.size = site->size},
            timer->loads);
    pthread_mutex_unlock(&timer->lock);
    return link;
}

static int try_candidate(struct load_timer *timer)
{
    g_autoptr(GBytes) record = take_candidate(timer);
    if (!record)
        return -1;
    struct sample_start sample;
    memcpy(&sample, g_bytes_get_data(record, NULL), sizeof sample);
    struct load_site site;
    const enum site_result result =
        now_in_ns() - sample.time < CANDIDATE_AGE_MAX
            ? site_finder_find(timer->finder, g_bytes_get_data(record, NULL), &site)
            : SITE_NONE;
    timer->results[result]++;
    return result == SITE_FOUND ? run_window(timer, sample, &site) : -1;
}

static void *take_turns(void *context)
{
    struct load_timer *timer = context;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int link = 0; link >= 0;) {
        pthread_mutex_lock(&timer->turn);
        for (link = -1; link < 0 && pause_after_window(timer);) {
            pthread_rwlock_rdlock(&timer->probing);
            if ((link = try_candidate(timer)) < 0)
                pthread_rwlock_unlock(&timer->probing);
        }
        pthread_mutex_unlock(&timer->turn);
        if (link >= 0) {
            close(link);
            pthread_rwlock_unlock(&timer->probing);
        }
    }
    return NULL;
}

struct load_timer *load_timer_create(const struct setup *setup, struct recording *recording)
{
    const struct event *sampled = recording->events->pdata[0];
    const struct perf_event_attr attr = timed_loads_attr(&sampled->attr, setup->scale);
    g_autofree char *name =
        g_strdup_printf("loads-timed-alone/miss_ns=%u/", setup->scale.threshold);
    g_array_append_val(recording_add_event(recording, &attr, name, sampled->pmu)->ids,
                       (uint64_t){EVENT_ID});
    struct load_timer *timer = g_new(struct load_timer, 1);
    *timer = (struct load_timer){
        .probe = setup->probe,
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .probing = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .finder = site_finder_create(setup->backend, recording, sampled),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stopping = PTHREAD_COND_INITIALIZER,
        .random = g_rand_new(),
        .loads = g_array_new(false, false, sizeof(struct timed_load_record)),
    };
    sched_getaffinity(0, sizeof timer->cpus, &timer->cpus);
    while (timer->thread_count < THREADS &&
           pthread_create(&timer->threads[timer->thread_count], NULL, take_turns, timer) == 0)
        timer->thread_count++;
    return timer;
}

static void join_threads(struct load_timer *timer)
{
    pthread_mutex_lock(&timer->lock);
    timer->stopped = true;
    pthread_cond_broadcast(&timer->stopping);
    pthread_mutex_unlock(&timer->lock);
    while (timer->thread_count)
        pthread_join(timer->threads[--timer->thread_count], NULL);
}

void load_timer_destroy(struct load_timer *timer)
{
    join_threads(timer);
    site_finder_destroy(timer->finder);
    for (size_t i = 0; i < CANDIDATES; i++)
        g_clear_pointer(&timer->candidates[i], g_bytes_unref);
    g_rand_free(timer->random);
    g_array_unref(timer->loads);
    g_free(timer);
}

static bool is_in_window(struct load_timer *timer, struct sample_start sample)
{
    extend_last_span(timer);
    for (uint64_t back = 0; back < MIN(timer->span_count, WINDOWS_KEPT); back++) {
        const struct span_of_window *span = span_before(timer, back);
        if (sample.time >= span->start)
            return sample.time <= span->end && sample.pid == span->pid;
    }
    return false;
}

bool load_timer_take_sample(struct load_timer *timer, const uint8_t *record)
{
    struct sample_start sample;
    memcpy(&sample, record, sizeof sample);
    pthread_mutex_lock(&timer->lock);
    const bool kept = !is_in_window(timer, sample);
    if (kept && (sample.header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER) {
        // Reservoir sampling: each sample of the round has the same chance to stay.
        const uint32_t slot = timer->offered < CANDIDATES
                                  ? timer->offered
                                  : g_rand_int(timer->random) % (timer->offered + 1);
        timer->offered++;
        if (slot < CANDIDATES) {
            g_clear_pointer(&timer->candidates[slot], g_bytes_unref);
            timer->candidates[slot] = g_bytes_new(record, sample.header.size);
        }
    }
    pthread_mutex_unlock(&timer->lock);
    return kept;
}

unsigned load_timer_drain(struct load_timer *timer, struct writer *writer)
{
    pthread_mutex_lock(&timer->lock);
    gsize count;
    g_autofree struct timed_load_record *loads = g_array_steal(timer->loads, &count);
    if (now_in_ns() - timer->round_began >= ROUND_MIN) {
        timer->offered = 0;
        timer->round_began = now_in_ns();
    }
    pthread_mutex_unlock(&timer->lock);
    for (gsize i = 0; i < count; i++)
        writer_add_records(writer, &loads[i], sizeof *loads);
    return (unsigned)count;
}

void load_timer_pause(struct load_timer *timer)
{
    pthread_rwlock_wrlock(&timer->probing);
}

void load_timer_resume(struct load_timer *timer)
{
    pthread_rwlock_unlock(&timer->probing);
}

void load_timer_stop(struct load_timer *timer, GPtrArray *notes)
{
    join_threads(timer);
    const uint64_t *results = timer->results, loads = results[SITE_FOUND] + results[SITE_UNSAFE];
    if (2 * timer->disturbed > timer->windows)
        sentences_add(
            notes,
            "Loads could not be timed in %" PRIu64 " of %" PRIu64
            " tries, because their thread lost its CPU to other work. Record with a CPU to spare.",
            timer->disturbed, timer->windows);
    if (4 * results[SITE_UNSAFE] > loads)
        sentences_add(
            notes,
            "%.0f%% of the hot loads cannot be probed safely, and were not timed. Such are atomic, "
            "string and some vector instructions, calls, and thread-local variables.",
            100 * (double)results[SITE_UNSAFE] / (double)loads);
    if (results[SITE_DEVICE])
        sentences_add(notes, "No loads were timed in a process that maps a device, where an extra "
                             "read may have effects.");
}
