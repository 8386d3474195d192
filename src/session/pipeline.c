#include "session/pipeline.h"

#include "base/text.h"
#include "base/workqueue.h"
#include "memlens/error.h"
#include "perfdata/reader.h"
#include "session/pooling.h"
#include "session/worker.h"
#include "symbolize/jit_files.h"
#include "x86/listing.h"

#include <malloc.h>
#include <sys/mman.h>

#define THREADS_BY_DEFAULT 4
#define LARGE_FILE (32 << 20) // A smaller one is read too soon for preparations to pay.
// Forgetting what has ended stops all threads, so it waits for this many side-band records or
// marks.
#define RECORDS_BETWEEN_FORGETTING 2048

struct job {
    struct run run;
    struct sample_walk walk;
    struct deferred *deferred;
    GError *error;
};

struct pipeline {
    struct workers shared;
    struct session_input *input;
    struct workqueue *workqueue; // NULL before the first samples.
    struct worker *workers[WORKERS_MAX];
    struct job jobs[WORKQUEUE_SLOTS];
    uint64_t latest; // Of the samples that were handed out.
    unsigned records_to_forget;
    enum next_round next_round;
    GHashTable *tried_jit_files;
    GError *failure; // The first of a job.
    GError *refusal; // It is about the request, and is no failure to read.
};

uint64_t pipeline_fields(const struct session_request *request)
{
    uint64_t fields = filter_fields(&request->filter);
    for (unsigned i = 0; i < request->keys.count; i++)
        fields |= request->keys.list[i]->fields;
    return fields;
}

// It is made at the first record, when the recording's closing attachments have been read.
static struct history *history_of(struct pipeline *pipeline)
{
    const struct session *session = pipeline->shared.session;
    struct session_input *input = pipeline->input;
    if (!input->history) {
        input->history = pipeline->shared.history =
            history_create(input->recording, session->images, session->catalog.threads,
                           session->needs & NEEDS_VMAS ? session->vmas : NULL);
        input->locator = locator_create(input->history);
    }
    return input->history;
}

static void run_job(void *context, unsigned index, unsigned slot)
{
    struct pipeline *pipeline = context;
    struct job *job = &pipeline->jobs[slot];
    struct worker **worker = &pipeline->workers[index];
    *worker = *worker ?: worker_create(&pipeline->shared);
    worker_read(*worker, &job->walk, job->deferred, &job->error);
}

static void finish_job(void *context, unsigned slot)
{
    struct pipeline *pipeline = context;
    struct job *job = &pipeline->jobs[slot];
    if (!job->error && !pipeline->failure)
        worker_collect_deferred(pipeline->workers[0], job->deferred, pipeline->input->locator,
                                &job->error);
    pipeline->input->recording->unreadable += job->walk.unreadable;
    stream_release(&job->run);
    pipeline->failure = pipeline->failure ?: g_steal_pointer(&job->error);
    g_clear_error(&job->error);
}

static bool check_jobs(const struct pipeline *pipeline, GError **error)
{
    if (pipeline->failure)
        g_propagate_error(error, g_error_copy(pipeline->failure));
    return !pipeline->failure;
}

static bool wait_for_jobs(void *context, GError **error)
{
    const struct pipeline *pipeline = context;
    if (pipeline->workqueue)
        workqueue_wait(pipeline->workqueue);
    return check_jobs(pipeline, error);
}

// Before the samples, one profile in the right unit will do. On a hybrid CPU, the other may be of
// cores that the workload never ran on, and that have no measured rate.
static bool check_unit(const struct session *session, GError **error)
{
    const GPtrArray *profiles = session->profiles;
    for (guint i = 0; i < profiles->len; i++) {
        if (clock_rate_check(session->request->unit,
                             &((const struct profile *)profiles->pdata[i])->traits,
                             i + 1 == profiles->len ? error : NULL))
            return true;
    }
    return false;
}

// Gives each event that has no route yet a decoder and a profile.
static bool route_events(struct pipeline *pipeline, GError **error)
{
    struct session *session = pipeline->shared.session;
    const struct session_request *request = session->request;
    const struct recording *recording = history_of(pipeline)->recording;
    GArray *routes = pipeline->shared.routes;
    const bool first = !session->backend;
    if (first &&
        !(session->backend = pooling_choose_backend(recording, request->filter.event, error)))
        return false;
    pipeline->shared.omitted_pid = filter_omitted_recorder(&request->filter, recording).pid;
    uint64_t fields = 0;
    while (routes->len < recording->events->len) {
        struct event *event = recording->events->pdata[routes->len];
        struct route route = {.filtered =
                                  filter_fields(&request->filter) & ~event->attr.sample_type};
        if (pooling_claims(session->backend, recording, event, request->filter.event)) {
            route.decoder = session->backend->create(event, &recording->machine, NULL);
            struct traits *traits = &route.decoder->traits;
            traits->clock = clock_rate_choose(request->unit, recording, event, traits);
            traits->rate_bias = filter_rate_bias(&request->filter, traits);
            struct profile *profile = pooling_join(session->profiles, session->backend, event,
                                                   traits, &session->collections);
            if (!g_ptr_array_find(pipeline->shared.profiles, profile, &route.profile)) {
                route.profile = pipeline->shared.profiles->len;
                g_ptr_array_add(pipeline->shared.profiles, profile);
            }
            fields |= event->attr.sample_type;
        }
        g_array_append_val(routes, route);
    }
    if (first && (!filter_require_fields(fields, pipeline_fields(request), &pipeline->refusal) ||
                  !check_unit(session, &pipeline->refusal)))
        return FAIL(error, ERROR_FORMAT, "%s", pipeline->refusal->message);
    if (first && request->begin)
        request->begin(request->context, session);
    return true;
}

// Puts what is allocated next, by any thread, on huge pages where the system gives them on request.
// Tallies are updated at random, and on small pages a tenth of a report's time is TLB misses.
//
// glibc.malloc.hugetlb would do this, but can be set only before the program starts. So grow the
// heap by one large block, advise huge pages for it, and free it for malloc to hand out again.
static void prefer_huge_pages(void)
{
    enum {
        HUGE_PAGE = 2 << 20,
        STRETCH = 64 << 20, // Only what is touched takes memory.
        USUAL_MMAP_MAX = 65536,
    };
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, 2 * STRETCH);
    mallopt(M_MMAP_MAX, 0);
    void *stretch = aligned_alloc(HUGE_PAGE, STRETCH);
    mallopt(M_MMAP_MAX, USUAL_MMAP_MAX);
    if (stretch)
        madvise(stretch, STRETCH, MADV_HUGEPAGE);
    free(stretch);
}

static void start_workers(struct pipeline *pipeline)
{
    const struct session *session = pipeline->shared.session;
    const struct session_request *request = session->request;
    const struct recording *recording = pipeline->input->recording;
    const unsigned threads = request->round ? 1 : request->threads ?: MIN(g_get_num_processors(), THREADS_BY_DEFAULT);
    if (threads > 1)
        resolver_start_helpers(session->catalog.resolver);
    if (recording->size > LARGE_FILE && !(session->needs & NEEDS_NO_DECODING)) {
        // Of all images, only the kernel takes long to open.
        const struct image *kernel = images_kernel(session->images, recording);
        const bool by_line = keys_read_lines(&request->keys);
        if (kernel && !((const struct event *)recording->events->pdata[0])->attr.exclude_kernel &&
            (session->needs & NEEDS_LINES || by_line))
            resolver_warm_up(session->catalog.resolver, kernel, !by_line);
        prefer_huge_pages();
        // Each process's allocations take the memory of an earlier one's, and not fresh pages.
        if (recording_has_allocations(recording) && session->needs & NEEDS_VMAS)
            mallopt(M_MMAP_THRESHOLD, 32 << 20);
    }
    if (session->needs & NEEDS_CALLCHAINS || pipeline_fields(request) & PERF_SAMPLE_CALLCHAIN)
        pipeline->shared.stacks =
            user_stacks_create(pipeline->input->recording, session->catalog.resolver);
    pipeline->workers[0] = worker_create(&pipeline->shared);
    pipeline->workqueue =
        workqueue_create(threads, (struct workqueue_work){pipeline, run_job, finish_job});
}

static bool on_samples(void *context, const struct run *run, const struct sample_parser *parser,
                       uint64_t latest, GError **error)
{
    struct pipeline *pipeline = context;
    const struct session_request *request = pipeline->shared.session->request;
    const struct recording *recording = pipeline->input->recording;
    const bool done = (pipeline->shared.routes->len == recording->events->len ||
                       (wait_for_jobs(pipeline, error) && route_events(pipeline, error))) &&
                      (request->round || recording->samples <= SAMPLES_MAX ||
                       FAIL(error, ERROR_LIMIT, "it has more than %u samples", SAMPLES_MAX));
    if (!done || pipeline->next_round == ROUND_SKIP) {
        stream_release(run);
        return done;
    }
    if (!pipeline->workqueue)
        start_workers(pipeline);
    struct job *job = &pipeline->jobs[workqueue_free_slot(pipeline->workqueue)];
    *job = (struct job){*run, sample_walk_over(parser, run), job->deferred ?: deferred_create()};
    pipeline->latest = MAX(pipeline->latest, latest);
    workqueue_submit(pipeline->workqueue);
    return check_jobs(pipeline, error);
}

static bool attach_jit_code(struct pipeline *pipeline, const struct sideband *map, GError **error)
{
    struct recording *recording = pipeline->input->recording;
    g_autoptr(GBytes) code = jit_files_find(&pipeline->shared.session->request->symbols, recording,
                                            map, pipeline->tried_jit_files);
    if (!code)
        return true;
    if (!wait_for_jobs(pipeline, error))
        return false;
    g_hash_table_insert(recording->attachments, g_strdup_printf(ATTACHMENT_JITDUMP, map->pid),
                        g_steal_pointer(&code));
    return true;
}

static bool on_sideband(void *context, const struct sideband *record, GError **error)
{
    struct pipeline *pipeline = context;
    struct history *history = history_of(pipeline);
    // A record changes nothing for earlier samples, so the workers go on. But one that comes late
    // would, and so would a new kernel image.
    if ((record->timestamp <= pipeline->latest || record->kernel) &&
        !wait_for_jobs(pipeline, error))
        return false;
    if (record->kind == SIDEBAND_MAP && record->executable &&
        !attach_jit_code(pipeline, record, error))
        return false;
    pipeline->records_to_forget++;
    if (!history_apply(history, record, error))
        return false;
    if (!processes_have_too_much_data(history->processes))
        return true;
    const bool done = wait_for_jobs(pipeline, error);
    history_drop_data(history);
    pipeline->shared.session->dropped_data = true;
    return done;
}

static void on_mark(void *context, const struct mark *mark)
{
    struct pipeline *pipeline = context;
    if (pipeline->shared.session->needs & NEEDS_REGIONS) {
        history_mark(history_of(pipeline), mark);
        pipeline->records_to_forget++;
    }
}

static bool on_round(void *context, uint64_t horizon)
{
    struct pipeline *pipeline = context;
    struct session *session = pipeline->shared.session;
    const struct session_request *request = session->request;
    if (horizon && !(session->needs & NEEDS_LOOKUPS) &&
        pipeline->records_to_forget >= RECORDS_BETWEEN_FORGETTING) {
        wait_for_jobs(pipeline, NULL);
        history_forget_before(history_of(pipeline), horizon);
        pipeline->records_to_forget = 0;
    }
    if (!request->round || !wait_for_jobs(pipeline, NULL) || !route_events(pipeline, NULL))
        return true;
    if (pipeline->workers[0])
        worker_merge(pipeline->workers[0]);
    pipeline->next_round = request->round(request->context, session);
    return pipeline->next_round != ROUND_NONE;
}

static void on_progress(void *context, uint64_t bytes, uint64_t total)
{
    progress_show(&((const struct pipeline *)context)->shared.session->request->progress, "Reading",
                  bytes, total);
}

static void pipeline_clear(struct pipeline *pipeline)
{
    const struct session *session = pipeline->shared.session;
    g_clear_pointer(&pipeline->workqueue, workqueue_destroy);
    for (unsigned i = 0; i < WORKERS_MAX; i++) {
        if (pipeline->workers[i])
            worker_merge(pipeline->workers[i]);
        g_clear_pointer(&pipeline->workers[i], worker_destroy);
    }
    if (pipeline->shared.stacks)
        user_stacks_explain(pipeline->shared.stacks, session->chain_warnings);
    sentences_add_all(pipeline->input->recording->warnings, session->chain_warnings);
    g_clear_pointer(&pipeline->shared.stacks, user_stacks_destroy);
    for (unsigned slot = 0; slot < WORKQUEUE_SLOTS; slot++)
        g_clear_pointer(&pipeline->jobs[slot].deferred, deferred_destroy);
    for (guint i = 0; i < pipeline->shared.routes->len; i++) {
        const struct route route = g_array_index(pipeline->shared.routes, struct route, i);
        if (route.decoder) {
            session->backend->explain(
                route.decoder,
                ((struct profile *)pipeline->shared.profiles->pdata[route.profile])->notes);
            session->backend->destroy(route.decoder);
        }
    }
    g_array_unref(pipeline->shared.routes);
    g_ptr_array_unref(pipeline->shared.profiles);
    listings_destroy(pipeline->shared.listings);
    g_hash_table_unref(pipeline->tried_jit_files);
    g_clear_error(&pipeline->failure);
}

bool pipeline_run(struct session *session, const char *path, GError **error)
{
    struct pipeline pipeline = {
        {session, NULL, g_array_new(false, false, sizeof(struct route)), g_ptr_array_new(),
         PTHREAD_MUTEX_INITIALIZER, listings_create()},
        &g_array_index(session->inputs, struct session_input, session->inputs->len - 1),
        .tried_jit_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    const struct visitor visitor = {&pipeline, on_sideband, on_samples, wait_for_jobs,
                                    on_mark,   on_round,    on_progress};
    const bool done = reader_read(path, pipeline.input->recording, &visitor, error) &&
                      route_events(&pipeline, error);
    pipeline_clear(&pipeline);
    if (pipeline.refusal) {
        g_clear_error(error);
        g_propagate_error(error, pipeline.refusal);
    }
    return done && !pipeline.refusal;
}
