#include "perfdata/ordered_events.h"

#include "base/order.h"
#include "perfdata/deferred_chains.h"
#include "perfdata/group_counts.h"

#include <inttypes.h>

// Some recorders mark no rounds. Past these limits the oldest records go on without waiting.
#define HELD_BYTES_MAX (192 << 20)
#define HELD_RECORDS_MAX 500000

// A thread may sleep in the kernel for many rounds before its deferred chain is written, or never
// come back. Its samples wait for this many bytes of other records.
#define CHAIN_WAIT_BYTES (64 << 20)

#define FIRST_RUNS 32 // Their samples identify an event that the file does not describe.

// A virtual CPU can be stopped between taking a sample's time and publishing it, which breaks the
// rule of rounds by that long.
#define SLACK_NS UINT64_C(1000000000)

struct held_run {
    struct run run;
    uint64_t round;
    GArray *cookies;      // Of the deferred chains that it may still be waiting for, or NULL.
    uint64_t chains_from; // None of them stands before this position, a round before its own.
};

struct held_sideband {
    struct sideband record;
    uint64_t serial; // Keeps records of one time in file order.
    uint64_t round;
    char name[];
};

struct ordered_events {
    struct recording *recording;
    const struct sample_parser *parser;
    const struct visitor *visitor;
    uint64_t round, serial;
    GQueue runs;
    GTree *sideband;
    const struct held_sideband *first; // Of that tree, or NULL.
    uint64_t latest;                   // The latest timestamp that was handed over.
    uint64_t latest_before;            // The same, a round earlier.
    bool overflowed;
    uint64_t late_records;

    struct deferred_chains *chains;
    struct group_counts *counts;
    guint events_seen;
    bool has_deferred_chains, has_group_counts; // In any of those events.
    uint64_t position;                          // Of the last run or chain.
    uint64_t round_starts[2]; // Its value at the start of this round and the last.
};

static int compare_held(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct held_sideband *a = left, *b = right;
    return ORDER(a->record.timestamp, b->record.timestamp) ?: ORDER(a->serial, b->serial);
}

struct ordered_events *ordered_events_create(struct recording *recording,
                                             const struct sample_parser *parser,
                                             const struct visitor *visitor)
{
    struct ordered_events *queue = g_new(struct ordered_events, 1);
    *queue = (struct ordered_events){recording,
                                     parser,
                                     visitor,
                                     .sideband = g_tree_new_full(compare_held, NULL, g_free, NULL),
                                     .chains = deferred_chains_create(),
                                     .counts = group_counts_create(recording, parser)};
    return queue;
}

static void held_run_destroy(void *pointer)
{
    struct held_run *held = pointer;
    g_clear_pointer(&held->cookies, g_array_unref);
    g_free(held);
}

void ordered_events_destroy(struct ordered_events *queue)
{
    for (const GList *link = queue->runs.head; link; link = link->next)
        stream_release(&((const struct held_run *)link->data)->run);
    g_queue_clear_full(&queue->runs, held_run_destroy);
    deferred_chains_destroy(queue->chains);
    group_counts_destroy(queue->counts);
    g_tree_unref(queue->sideband);
    g_free(queue);
}

static void find_first(struct ordered_events *queue)
{
    GTreeNode *node = g_tree_node_first(queue->sideband);
    queue->first = node ? g_tree_node_key(node) : NULL;
}

static bool pass_sideband(struct ordered_events *queue, GError **error)
{
    g_assert(queue->first);
    const struct sideband *record = &queue->first->record;
    queue->latest = MAX(queue->latest, record->timestamp);
    const bool done = queue->visitor->sideband(queue->visitor->context, record, error);
    g_tree_remove(queue->sideband, queue->first);
    find_first(queue);
    return done;
}

static const struct held_run *oldest_run(const struct ordered_events *queue)
{
    return queue->runs.head ? queue->runs.head->data : NULL;
}

static void complete_samples(const struct ordered_events *queue, struct run *run)
{
    struct completed_samples completed = {g_array_new(false, false, sizeof(struct raw_sample)),
                                          g_ptr_array_new_with_free_func(g_free)};
    struct sample_walk walk = sample_walk_over(queue->parser, run);
    for (struct raw_sample sample; sample_walk_parse(&walk, &sample, 1);) {
        g_ptr_array_add(completed.chains, deferred_chains_join(queue->chains, &sample));
        g_array_append_val(completed.samples, sample);
        group_counts_add_members(queue->counts, run->bytes + (sample.position - run->position),
                                 &sample, completed.samples);
    }
    completed.unreadable = walk.unreadable;
    run->completed = g_memdup2(&completed, sizeof completed);
}

static bool pass_run(struct ordered_events *queue, GError **error)
{
    struct run run = oldest_run(queue)->run;
    const uint64_t latest = sample_parser_timed(queue->parser) ? run.latest : run.position;
    while (queue->first && queue->first->record.timestamp <= latest) {
        if (!pass_sideband(queue, error))
            return false;
    }
    queue->latest = MAX(queue->latest, latest);
    if (queue->has_deferred_chains || queue->has_group_counts)
        complete_samples(queue, &run);
    queue->recording->samples += run.samples;
    held_run_destroy(g_queue_pop_head(&queue->runs));
    return queue->visitor->samples(queue->visitor->context, &run, queue->parser, latest, error);
}

// Finds the run's times where the stream could not. Of the first runs, it also keeps what a back
// end needs to recognise its event where the file does not describe it.
static void look_at_samples(const struct ordered_events *queue, struct run *run)
{
    const bool early = !queue->recording->samples && queue->runs.length < FIRST_RUNS;
    if (!early && sample_parser_time_offset(queue->parser))
        return;
    struct sample_walk walk = sample_walk_over(queue->parser, run);
    for (struct raw_sample sample; sample_walk_parse(&walk, &sample, 1);) {
        run->earliest = MIN(run->earliest - 1, sample.time - 1) + 1; // A time of 0 is none.
        run->latest = MAX(run->latest, sample.time);
        struct event *event = queue->recording->events->pdata[sample.event];
        if (early) {
            event->first_raw = event->first_raw ?: g_bytes_new(sample.raw, sample.raw_size);
            event->data_sources |= sample.data_src;
        }
    }
}

static void look_at_new_events(struct ordered_events *queue)
{
    while (queue->events_seen < queue->recording->events->len) {
        const struct event *event = queue->recording->events->pdata[queue->events_seen++];
        queue->has_deferred_chains |= event_defers_chains(&event->attr);
        queue->has_group_counts |= event_reads_group(&event->attr);
    }
}

static GArray *cookies_of(const struct ordered_events *queue, const struct run *run)
{
    GArray *cookies = g_array_new(false, false, sizeof(uint64_t));
    struct sample_walk walk = sample_walk_over(queue->parser, run);
    for (struct raw_sample sample; sample_walk_parse(&walk, &sample, 1);) {
        const uint64_t cookie = sample_cookie(&sample);
        if (cookie)
            g_array_append_val(cookies, cookie);
    }
    return cookies;
}

static bool waits_for_chain(const struct ordered_events *queue, const struct held_run *held)
{
    GArray *cookies = held->cookies;
    while (cookies && cookies->len &&
           deferred_chains_have(queue->chains, g_array_index(cookies, uint64_t, cookies->len - 1)))
        g_array_set_size(cookies, cookies->len - 1);
    return cookies && cookies->len && queue->position - held->run.position < CHAIN_WAIT_BYTES;
}

void ordered_events_add_chain(struct ordered_events *queue, const struct run *run)
{
    queue->position = run->position;
    deferred_chains_add(queue->chains, run);
    // This bounds their memory where no rounds are marked.
    deferred_chains_forget_before(queue->chains,
                                  run->position - MIN(run->position, 2ULL * HELD_BYTES_MAX));
}

bool ordered_events_add_samples(struct ordered_events *queue, const struct run *run, GError **error)
{
    struct recording *recording = queue->recording;
    struct held_run *held = g_new(struct held_run, 1);
    look_at_new_events(queue);
    *held = (struct held_run){*run, queue->round,
                              queue->has_deferred_chains ? cookies_of(queue, run) : NULL,
                              queue->round_starts[1]};
    queue->position = run->position;
    look_at_samples(queue, &held->run);
    // Filters count from the earliest sample of the first rounds, which need not be first in the
    // file.
    if (!recording->samples)
        recording->first_time = MIN(recording->first_time - 1, held->run.earliest - 1) + 1;
    if (recording->first_time)
        recording->last_time = MAX(recording->last_time, held->run.latest);
    stream_keep(run);
    g_queue_push_tail(&queue->runs, held);
    while (run->position - oldest_run(queue)->run.position > HELD_BYTES_MAX ||
           queue->runs.length > HELD_RECORDS_MAX) {
        queue->overflowed = true;
        if (!pass_run(queue, error))
            return false;
    }
    return true;
}

bool ordered_events_add_sideband(struct ordered_events *queue, const struct sideband *record,
                                 GError **error)
{
    const size_t name_size = record->name ? strlen(record->name) + 1 : 0;
    struct held_sideband *held = g_malloc(sizeof *held + name_size);
    *held = (struct held_sideband){*record, queue->serial++, queue->round};
    if (record->name)
        held->record.name = memcpy(held->name, record->name, name_size);
    g_tree_insert(queue->sideband, held, NULL);
    find_first(queue);

    queue->late_records += queue->overflowed && record->timestamp < queue->latest;
    if (g_tree_nnodes(queue->sideband) <= HELD_RECORDS_MAX)
        return true;
    queue->overflowed = true;
    return pass_sideband(queue, error);
}

static bool pass_rounds_before(struct ordered_events *queue, uint64_t round, GError **error)
{
    bool done = true;
    while (done && oldest_run(queue) && oldest_run(queue)->round < round)
        done = pass_run(queue, error);
    while (done && queue->first && queue->first->round < round)
        done = pass_sideband(queue, error);
    return done;
}

bool ordered_events_end_round(struct ordered_events *queue, uint64_t *horizon, GError **error)
{
    const uint64_t round = queue->round++;
    queue->round_starts[1] = queue->round_starts[0];
    queue->round_starts[0] = queue->position;
    *horizon = 0;
    while (oldest_run(queue) && oldest_run(queue)->round < round) {
        deferred_chains_forget_before(queue->chains, oldest_run(queue)->chains_from);
        if (waits_for_chain(queue, oldest_run(queue)))
            return true;
        if (!pass_run(queue, error))
            return false;
    }
    *horizon = queue->overflowed ? 0 : MAX(queue->latest_before, SLACK_NS) - SLACK_NS;
    const bool done = pass_rounds_before(queue, round, error);
    queue->latest_before = queue->latest;
    return done;
}

bool ordered_events_finish(struct ordered_events *queue, GError **error)
{
    if (queue->late_records)
        recording_warn(queue->recording,
                       "%" PRIu64 " mappings and process changes stand over %d MB after samples of "
                       "their time, which may be put in the wrong image.",
                       queue->late_records, HELD_BYTES_MAX >> 20);
    const bool done = pass_rounds_before(queue, UINT64_MAX, error);
    deferred_chains_explain(queue->chains, queue->recording);
    return done;
}
