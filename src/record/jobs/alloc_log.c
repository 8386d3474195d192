// The recorder's end of `record --allocs`. A busy program fills the rings in a few hundredths of a
// second, so a thread empties them between the recorder's rounds.
#include "base/order.h"
#include "base/quantity.h"
#include "base/text.h"
#include "memlens/error.h"
#include "perfdata/alloc_events.h"
#include "record/jobs/alloc_reach.h"
#include "record/jobs/side_job.h"
#include "record/system/priority.h"
#include "record/system/shared_log.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define BUSY_PAUSE_US 2000
#define IDLE_PAUSE_US 5000
#define BUSY_FROM 256    // Events in one pass.
#define WAITING_MAX 1024 // Payloads. While the disk is that far behind, the rings fill up.
// The time that a program has to load its libraries, before it is called not followed.
#define LOADING_NS (NS_PER_SECOND / 2)
#define TICK_ANCHORS 256
#define ANCHOR_TRIES 3

struct tick_anchor {
    uint64_t ticks, time;
    double rate; // In ns a tick, since the anchor before.
};

// Turns readings of the time-stamp counter into CLOCK_MONOTONIC, by interpolating between moments
// at which both were read. A later reading never gives an earlier time.
struct tick_clock {
    uint64_t count;
    struct tick_anchor anchors[TICK_ANCHORS];
};

struct alloc_log {
    struct job_context *context;
    char *library;
    struct shared_log memory;
    struct alloc_shared *shared; // The same. The program can write anything there.
    GThread *thread;
    bool stopping;           // Atomic.
    uint64_t round_times[2]; // Of the last round, and of the one before it.
    uint64_t warned_time;    // When `warnings` was last brought up to date.
    char *warnings;          // As last written, one to a line.

    pthread_mutex_t lock; // For all that follows.
    struct {
        uint32_t tail, pid;
    } rings[ALLOC_RINGS];
    uint64_t pass_time; // When the last pass over the rings began.
    uint64_t dropped;
    uint64_t blocks, unsampled_blocks;
    bool uses_ticks;
    struct tick_clock clock;
    struct alloc_encoder *encoder;
    GPtrArray *payloads;
    GHashTable *callers;
    GArray *sorted_callers; // Of uint64_t. It is filled at the end.
    struct alloc_reach_table *reach;
};

// Whether the kernel keeps time by that counter, and so knows that all CPUs agree on it.
static bool tick_clock_is_usable(void)
{
    g_autofree char *source = NULL;
    return alloc_read_ticks() &&
           g_file_get_contents("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                               &source, NULL, NULL) &&
           g_str_equal(source, "tsc\n");
}

// Call it before the first reading is taken, and between taking any reading and converting it.
static void tick_clock_update(struct tick_clock *clock)
{
    // The quickest try was not interrupted.
    struct tick_anchor anchor = {0};
    uint64_t quickest = UINT64_MAX;
    for (unsigned i = 0; i < ANCHOR_TRIES; i++) {
        const uint64_t before = alloc_read_ticks(), time = now_in_ns(), after = alloc_read_ticks();
        if (after - before <= quickest) {
            quickest = after - before;
            anchor = (struct tick_anchor){before + quickest / 2, time};
        }
    }
    const struct tick_anchor *last = &clock->anchors[(clock->count - 1) % TICK_ANCHORS];
    if (clock->count && anchor.ticks > last->ticks)
        anchor.rate = (double)(anchor.time - last->time) / (double)(anchor.ticks - last->ticks);
    clock->anchors[clock->count++ % TICK_ANCHORS] = anchor;
}

static uint64_t tick_clock_convert(const struct tick_clock *clock, uint64_t ticks)
{
    uint64_t index = clock->count - 1;
    while (index > 0 && clock->count - index < TICK_ANCHORS &&
           clock->anchors[(index - 1) % TICK_ANCHORS].ticks >= ticks)
        index--;
    const struct tick_anchor *after = &clock->anchors[index % TICK_ANCHORS];
    const double before = (double)(int64_t)(after->ticks - ticks) * after->rate;
    return before > 0 && before < 1e18 ? after->time - (uint64_t)(int64_t)before : after->time;
}

// Beside the program in a build tree, or else where it was installed, even if that has moved.
static char *find_library(void)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *directory = g_path_get_dirname(program ?: "/");
    const char *const places[] = {".", "../lib/memlens", PACKAGE_LIBRARY_DIRECTORY};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *folder = g_canonicalize_filename(places[i], directory);
        g_autofree char *path = g_build_filename(folder, ALLOC_LIBRARY, NULL);
        if (access(path, R_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

static void *create_early(struct job_context *context, GError **error)
{
    if (!context->request->allocs)
        return NULL;
    g_autofree char *library = find_library();
    if (!library || strpbrk(library, ": ")) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM,
                    "--allocs needs " ALLOC_LIBRARY
                    ", beside memlens or in " PACKAGE_LIBRARY_DIRECTORY
                    ", and at a path with no space or colon");
        return NULL;
    }
    struct shared_log memory;
    if (!shared_log_open(&memory, sizeof(struct alloc_shared))) {
        g_set_error(error, MEMLENS_ERROR, ERROR_SYSTEM, "cannot make the log for --allocs: %s",
                    g_strerror(errno));
        return NULL;
    }
    GPtrArray *payloads = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    struct alloc_log *log = g_new(struct alloc_log, 1);
    *log = (struct alloc_log){context,
                              g_steal_pointer(&library),
                              memory,
                              memory.bytes,
                              .warnings = g_strdup(""),
                              .pass_time = now_in_ns(),
                              .encoder = alloc_encoder_create(payloads),
                              .payloads = payloads,
                              .callers = g_hash_table_new(NULL, NULL),
                              .sorted_callers = g_array_new(false, false, sizeof(uint64_t)),
                              .reach = alloc_reach_create()};
    pthread_mutex_init(&log->lock, NULL);
    log->shared->threshold = context->request->alloc_threshold;
    log->shared->passes = 1;
    log->shared->uses_ticks = log->uses_ticks = tick_clock_is_usable();
    tick_clock_update(&log->clock);
    return log;
}

static void stop(struct alloc_log *log)
{
    __atomic_store_n(&log->shared->closed, true, __ATOMIC_RELAXED);
    __atomic_store_n(&log->stopping, true, __ATOMIC_RELAXED);
    if (log->thread)
        g_thread_join(g_steal_pointer(&log->thread));
}

static void destroy(void *self)
{
    struct alloc_log *log = self;
    stop(log);
    pthread_mutex_destroy(&log->lock);
    alloc_reach_destroy(log->reach);
    g_hash_table_unref(log->callers);
    g_array_unref(log->sorted_callers);
    alloc_encoder_destroy(log->encoder);
    g_ptr_array_unref(log->payloads);
    shared_log_close(&log->memory);
    g_free(log->warnings);
    g_free(log->library);
    g_free(log);
}

static char **prepend(char **environment, const char *variable, const char *item)
{
    g_autofree char *list = g_strjoin(":", item, g_environ_getenv(environment, variable), NULL);
    return g_environ_setenv(environment, variable, list, true);
}

static char **offer(const void *self, pid_t holder, char **environment)
{
    const struct alloc_log *log = self;
    environment = shared_log_offer(&log->memory, holder, ALLOC_LOG_VARIABLE, environment);
    environment = prepend(environment, "ASAN_OPTIONS", ALLOC_ASAN_OPTION);
    return prepend(environment, "LD_PRELOAD", log->library);
}

// Returns the number of events.
static uint32_t empty_ring(struct alloc_log *log, unsigned index, uint32_t head)
{
    struct alloc_ring *ring = &log->shared->rings[index];
    uint32_t *tail = &log->rings[index].tail, *pid = &log->rings[index].pid;
    const uint32_t written = head - *tail;
    const uint32_t count = MIN(written, ALLOC_RING_EVENTS);
    for (uint32_t i = 0; i < count; i++) {
        struct alloc_event event = ring->events[(*tail + i) % ALLOC_RING_EVENTS];
        __builtin_prefetch(&ring->events[(*tail + i + 16) % ALLOC_RING_EVENTS]);
        if (log->uses_ticks && event.time)
            event.time = tick_clock_convert(&log->clock, event.time);
        if (event.kind == ALLOC_OWNER)
            *pid = (uint32_t)event.size;
        if (event.kind == ALLOC_FRAME)
            g_hash_table_add(log->callers, GSIZE_TO_POINTER(event.address));
        if (event.kind == ALLOC_BLOCK) {
            log->blocks++;
            log->unsampled_blocks += !event.stack;
        }
        if (event.kind == ALLOC_BEGIN)
            alloc_reach_see_begin(log->reach, *pid, &event);
        if (event.kind >= ALLOC_BEGIN && event.kind <= ALLOC_FREE)
            alloc_encoder_add(log->encoder, *pid, &event);
    }
    if (count)
        __atomic_store_n(&ring->tail, *tail += written, __ATOMIC_RELEASE);
    return count;
}

// The program sets the bits before it counts the drop, and before it uses the block. So no sample
// from before the last pass can be affected.
static void take_losses(struct alloc_log *log)
{
    g_autofree uint64_t *words = g_new(uint64_t, ALLOC_LOSS_WORDS);
    for (unsigned i = 0; i < ALLOC_LOSS_WORDS; i++)
        words[i] = __atomic_exchange_n(&log->shared->losses[i], 0, __ATOMIC_RELAXED);
    struct alloc_event event = {log->pass_time, .kind = ALLOC_LOSS,
                                .size = (now_in_ns() - log->pass_time) & ALLOC_SIZE_MASK};
    for (uint64_t i = 0; i < ALLOC_LOSS_WORDS; i++) {
        for (uint64_t word = words[i]; word; word &= word - 1) {
            event.address = i * 64 + (unsigned)__builtin_ctzll(word);
            alloc_encoder_add(log->encoder, 0, &event);
        }
    }
}

// With the lock held. Returns the number of events.
static uint32_t empty_rings(struct alloc_log *log)
{
    const uint64_t time = now_in_ns();
    uint32_t heads[ALLOC_RINGS];
    for (unsigned i = 0; i < ALLOC_RINGS; i++)
        heads[i] = __atomic_load_n(&log->shared->rings[i].head, __ATOMIC_ACQUIRE);
    tick_clock_update(&log->clock);
    uint32_t count = 0;
    uint64_t dropped = 0;
    for (unsigned i = 0; i < ALLOC_RINGS; i++) {
        count += empty_ring(log, i, heads[i]);
        dropped += __atomic_load_n(&log->shared->rings[i].dropped, __ATOMIC_ACQUIRE);
    }
    __atomic_store_n(&log->shared->passes, (log->shared->passes + 1) ?: 1, __ATOMIC_RELEASE);
    if (dropped != log->dropped)
        take_losses(log);
    log->dropped = dropped;
    log->pass_time = time;
    return count;
}

static void *keep_emptying(void *pointer)
{
    struct alloc_log *log = pointer;
    priority_lower_nice();
    while (!__atomic_load_n(&log->stopping, __ATOMIC_RELAXED)) {
        pthread_mutex_lock(&log->lock);
        const uint32_t count = log->payloads->len < WAITING_MAX ? empty_rings(log) : 0;
        pthread_mutex_unlock(&log->lock);
        g_usleep(count > ALLOC_RINGS * ALLOC_RING_EVENTS / 4 ? 1
                 : count > BUSY_FROM                         ? BUSY_PAUSE_US
                                                             : IDLE_PAUSE_US);
    }
    return NULL;
}

static void see_moment(void *self, enum moment moment)
{
    struct alloc_log *log = self;
    if (moment == MOMENT_START) // If there is no thread, the rings are still emptied once a round.
        log->thread = g_thread_try_new("allocs", keep_emptying, log, NULL);
}

// Takes note of a new process, or an exec.
static void see_sideband(void *self, const struct sideband *task)
{
    struct alloc_log *log = self;
    const bool is_fork = task->kind == SIDEBAND_FORK && task->pid != task->parent_pid;
    if (!is_fork && task->kind != SIDEBAND_EXEC)
        return;
    const struct alloc_event begin = {task->timestamp, .size = is_fork ? task->parent_pid : 0,
                                      .kind = ALLOC_BEGIN};
    pthread_mutex_lock(&log->lock);
    alloc_encoder_add(log->encoder, task->pid, &begin);
    if (!is_fork)
        alloc_reach_see_exec(log->reach, task);
    pthread_mutex_unlock(&log->lock);
}

// A process that was killed while it wrote would hold its ring for ever.
static void release_rings_of_the_dead(struct alloc_shared *shared)
{
    for (unsigned i = 0; i < ALLOC_RINGS; i++) {
        uint32_t holder = __atomic_load_n(&shared->rings[i].holder, __ATOMIC_RELAXED);
        if ((pid_t)holder > 0 && kill((pid_t)holder, 0) != 0 && errno == ESRCH)
            __atomic_compare_exchange_n(&shared->rings[i].holder, &holder, 0, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    }
}

// Writes the warnings about what began before `time`, if they have changed, and returns them.
static GPtrArray *update_warnings(struct alloc_log *log, uint64_t time)
{
    GPtrArray *warnings = g_ptr_array_new_with_free_func(g_free);
    pthread_mutex_lock(&log->lock);
    alloc_reach_describe(log->reach, time, warnings);
    if (log->dropped)
        sentences_add(warnings,
                      "%" PRIu64 " allocations and frees were dropped, because the recorder fell "
                      "behind. The memory near them has no name, so the shares of heap objects are "
                      "lower bounds. --alloc-min 4K logs far fewer.",
                      log->dropped);
    if (log->unsampled_blocks)
        sentences_add(warnings,
                      "Heap blocks under 4 KB were sampled by size, to keep the program's speed. "
                      "%" PRIu64 " of %" PRIu64 " blocks have no name, and count under their "
                      "mapping, such as [heap]. So the shares of heap objects are lower bounds. "
                      "--alloc-min 1 names every block.",
                      log->unsampled_blocks, log->blocks);
    pthread_mutex_unlock(&log->lock);
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < warnings->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)warnings->pdata[i]);
    if (!g_str_equal(text->str, log->warnings))
        writer_add_alloc_warnings(log->context->writer, warnings);
    g_free(log->warnings);
    log->warnings = g_string_free(text, false);
    return warnings;
}

// Writes all events up to now.
static void drain(struct alloc_log *log)
{
    pthread_mutex_lock(&log->lock);
    empty_rings(log);
    alloc_encoder_flush(log->encoder);
    gsize count;
    g_autofree GBytes **payloads = (GBytes **)g_ptr_array_steal(log->payloads, &count);
    // Each exec from before the last round has been shown by now.
    alloc_reach_settle(log->reach, log->round_times[1]);
    log->round_times[1] = log->round_times[0];
    const uint64_t time = log->round_times[0] = log->pass_time;
    pthread_mutex_unlock(&log->lock);
    for (gsize i = 0; i < count; i++) {
        writer_add_extension(log->context->writer, EXTENSION_ALLOCATIONS,
                             g_bytes_get_data(payloads[i], NULL), g_bytes_get_size(payloads[i]));
        g_bytes_unref(payloads[i]);
    }
    if (time - log->warned_time < LOADING_NS / 2)
        return;
    log->warned_time = time;
    release_rings_of_the_dead(log->shared);
    g_ptr_array_unref(update_warnings(log, time - LOADING_NS));
}

static void begin_round(void *self, G_GNUC_UNUSED const struct round *round)
{
    struct alloc_log *log = self;
    if (!log->context->full)
        drain(log);
}

static void finish(void *self)
{
    struct alloc_log *log = self;
    stop(log);
    drain(log);
    alloc_reach_settle(log->reach, UINT64_MAX);
    g_autoptr(GPtrArray) warnings = update_warnings(log, UINT64_MAX);
    sentences_add_all(log->context->messages, warnings);
    GHashTableIter each;
    void *caller;
    for (g_hash_table_iter_init(&each, log->callers); g_hash_table_iter_next(&each, &caller, NULL);)
        g_array_append_val(log->sorted_callers, (uint64_t){GPOINTER_TO_SIZE(caller)});
    g_array_sort(log->sorted_callers, order_u64);
    log->context->callers = log->sorted_callers;
}

const struct side_job alloc_log_job = {
    .create_early = create_early,
    .destroy = destroy,
    .offer = offer,
    .see_moment = see_moment,
    .begin_round = begin_round,
    .see_sideband = see_sideband,
    .finish = finish,
};
