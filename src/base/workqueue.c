#include "base/workqueue.h"

#include <glib.h>
#include <pthread.h>
#include <stdint.h>

struct worker {
    struct workqueue *workqueue;
    pthread_t thread;
    bool runs;
};

struct workqueue {
    struct workqueue_work work;
    unsigned size, started;
    struct worker workers[WORKERS_MAX];

    pthread_mutex_t lock;
    pthread_cond_t submitted_more, ran_one;
    uint64_t submitted, taken, finished;
    bool ran[WORKQUEUE_SLOTS];
    bool ending;
};

struct workqueue *workqueue_create(unsigned size, struct workqueue_work work)
{
    struct workqueue *workqueue = g_new(struct workqueue, 1);
    *workqueue = (struct workqueue){work,
                                    CLAMP(size, 1, WORKERS_MAX),
                                    1,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .submitted_more = PTHREAD_COND_INITIALIZER,
                                    .ran_one = PTHREAD_COND_INITIALIZER};
    return workqueue;
}

// Call this and finish_until() with the lock held.
static void run_next(struct workqueue *workqueue, unsigned worker)
{
    const unsigned slot = workqueue->taken++ % WORKQUEUE_SLOTS;
    pthread_mutex_unlock(&workqueue->lock);
    workqueue->work.run(workqueue->work.context, worker, slot);
    pthread_mutex_lock(&workqueue->lock);
    workqueue->ran[slot] = true;
    pthread_cond_signal(&workqueue->ran_one);
}

static void finish_until(struct workqueue *workqueue, uint64_t unfinished)
{
    while (workqueue->submitted - workqueue->finished > unfinished) {
        const unsigned slot = workqueue->finished % WORKQUEUE_SLOTS;
        if (workqueue->ran[slot]) {
            workqueue->ran[slot] = false;
            pthread_mutex_unlock(&workqueue->lock);
            workqueue->work.finish(workqueue->work.context, slot);
            pthread_mutex_lock(&workqueue->lock);
            workqueue->finished++;
        } else if (workqueue->taken < workqueue->submitted) {
            run_next(workqueue, 0);
        } else {
            pthread_cond_wait(&workqueue->ran_one, &workqueue->lock);
        }
    }
}

static void *serve(void *pointer)
{
    const struct worker *worker = pointer;
    struct workqueue *workqueue = worker->workqueue;
    pthread_mutex_lock(&workqueue->lock);
    while (!workqueue->ending) {
        if (workqueue->taken < workqueue->submitted)
            run_next(workqueue, (unsigned)(worker - workqueue->workers));
        else
            pthread_cond_wait(&workqueue->submitted_more, &workqueue->lock);
    }
    pthread_mutex_unlock(&workqueue->lock);
    return NULL;
}

unsigned workqueue_free_slot(struct workqueue *workqueue)
{
    pthread_mutex_lock(&workqueue->lock);
    finish_until(workqueue, workqueue->size > 1 ? WORKQUEUE_SLOTS - 1 : 0);
    pthread_mutex_unlock(&workqueue->lock);
    return workqueue->submitted % WORKQUEUE_SLOTS;
}

void workqueue_submit(struct workqueue *workqueue)
{
    pthread_mutex_lock(&workqueue->lock);
    const bool backlog = ++workqueue->submitted - workqueue->taken > 1;
    pthread_mutex_unlock(&workqueue->lock);
    if (!backlog)
        return;
    pthread_cond_signal(&workqueue->submitted_more);
    if (workqueue->started < workqueue->size) {
        struct worker *worker = &workqueue->workers[workqueue->started++];
        worker->workqueue = workqueue;
        worker->runs = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    }
}

void workqueue_wait(struct workqueue *workqueue)
{
    pthread_mutex_lock(&workqueue->lock);
    finish_until(workqueue, 0);
    pthread_mutex_unlock(&workqueue->lock);
}

void workqueue_destroy(struct workqueue *workqueue)
{
    workqueue_wait(workqueue);
    pthread_mutex_lock(&workqueue->lock);
    workqueue->ending = true;
    pthread_cond_broadcast(&workqueue->submitted_more);
    pthread_mutex_unlock(&workqueue->lock);
    for (unsigned i = 1; i < workqueue->started; i++) {
        if (workqueue->workers[i].runs)
            pthread_join(workqueue->workers[i].thread, NULL);
    }
    g_free(workqueue);
}
