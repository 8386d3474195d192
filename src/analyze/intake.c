#include "analyze/intake.h"

#define BATCHES 4

// The resolver may fork while the thread runs, so the thread takes no lock of GLib's own.
struct intake_shared {
    GThread *thread; // NULL until it is needed, or if none can be had.
    GMutex lock;
    GCond changed;
    uint64_t filled, emptied; // In batches.
    bool ending, overflowed;
    struct entry batches[BATCHES][INTAKE_BATCH];
};

static void *add_batches(void *context)
{
    struct intake_shared *shared = context;
    g_mutex_lock(&shared->lock);
    while (shared->emptied < shared->filled || !shared->ending) {
        if (shared->emptied == shared->filled) {
            g_cond_wait(&shared->changed, &shared->lock);
            continue;
        }
        g_mutex_unlock(&shared->lock);
        const bool fitted = profiles_add(shared->batches[shared->emptied % BATCHES], INTAKE_BATCH);
        g_mutex_lock(&shared->lock);
        shared->overflowed |= !fitted;
        shared->emptied++;
        g_cond_signal(&shared->changed);
    }
    g_mutex_unlock(&shared->lock);
    return NULL;
}

static void open_batch(struct intake *intake)
{
    intake->next = intake->shared->batches[intake->shared->filled % BATCHES];
    intake->end = intake->next + INTAKE_BATCH;
}

void intake_begin(struct intake *intake)
{
    *intake = (struct intake){.shared = g_new0(struct intake_shared, 1)};
    g_mutex_init(&intake->shared->lock);
    g_cond_init(&intake->shared->changed);
    open_batch(intake);
}

void intake_pass_on(struct intake *intake)
{
    struct intake_shared *shared = intake->shared;
    if (!shared->thread)
        shared->thread = g_thread_try_new("intake", add_batches, shared, NULL);
    if (shared->thread) {
        g_mutex_lock(&shared->lock);
        shared->filled++;
        g_cond_signal(&shared->changed);
        while (shared->filled - shared->emptied == BATCHES)
            g_cond_wait(&shared->changed, &shared->lock);
        intake->overflowed = shared->overflowed;
        g_mutex_unlock(&shared->lock);
    } else {
        intake->overflowed = !profiles_add(intake->end - INTAKE_BATCH, INTAKE_BATCH);
    }
    open_batch(intake);
}

void intake_settle(struct intake *intake)
{
    struct intake_shared *shared = intake->shared;
    g_mutex_lock(&shared->lock);
    while (shared->emptied < shared->filled)
        g_cond_wait(&shared->changed, &shared->lock);
    g_mutex_unlock(&shared->lock);
    struct entry *first = intake->end - INTAKE_BATCH;
    profiles_add(first, (size_t)(intake->next - first));
    intake->next = first;
}

void intake_end(struct intake *intake)
{
    struct intake_shared *shared = intake->shared;
    intake_settle(intake);
    g_mutex_lock(&shared->lock);
    shared->ending = true;
    g_cond_signal(&shared->changed);
    g_mutex_unlock(&shared->lock);
    if (shared->thread)
        g_thread_join(shared->thread);
    g_mutex_clear(&shared->lock);
    g_cond_clear(&shared->changed);
    g_free(shared);
}
