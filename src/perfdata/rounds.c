#include "perfdata/rounds.h"

#include <inttypes.h>

// Some recorders mark no rounds. Past these limits the oldest records go on without waiting.
#define HELD_BYTES_MAX (192 << 20)
#define HELD_CHANGES_MAX 500000

// A virtual CPU can be stopped between taking a sample's time and publishing it, which breaks the
// rule of rounds by that long.
#define SLACK_NS UINT64_C(1000000000)

struct held_run {
    struct run run;
    uint64_t round;
};

struct held_change {
    struct change change;
    uint64_t serial; // Keeps changes of one time in file order.
    uint64_t round;
    char name[];
};

struct rounds {
    struct recording *recording;
    struct layouts *layouts;
    struct stream *stream;
    const struct visitor *visitor;
    uint64_t round;
    GQueue runs;
    GTree *changes;
    const struct held_change *first_change; // NULL if there is none.
    uint64_t serial;
    uint64_t latest;        // The latest order that was handed over.
    uint64_t latest_before; // The same, a round earlier.
    bool overflowed;
    uint64_t late_changes;
};

static int compare_changes(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct held_change *a = left, *b = right;
    if (a->change.order != b->change.order)
        return a->change.order < b->change.order ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

struct rounds *rounds_create(struct recording *recording, struct layouts *layouts,
                             struct stream *stream, const struct visitor *visitor)
{
    struct rounds *rounds = g_new(struct rounds, 1);
    *rounds = (struct rounds){
        .recording = recording,
        .layouts = layouts,
        .stream = stream,
        .visitor = visitor,
        .changes = g_tree_new_full(compare_changes, NULL, g_free, NULL),
    };
    return rounds;
}

void rounds_destroy(struct rounds *rounds)
{
    for (const GList *link = rounds->runs.head; link; link = link->next)
        stream_release(rounds->stream, &((const struct held_run *)link->data)->run);
    g_queue_clear_full(&rounds->runs, g_free);
    g_tree_unref(rounds->changes);
    g_free(rounds);
}

static void find_first_change(struct rounds *rounds)
{
    GTreeNode *node = g_tree_node_first(rounds->changes);
    rounds->first_change = node ? g_tree_node_key(node) : NULL;
}

static bool pass_change(struct rounds *rounds, GError **error)
{
    g_assert(rounds->first_change);
    const struct change *change = &rounds->first_change->change;
    rounds->latest = MAX(rounds->latest, change->order);
    const bool done = rounds->visitor->change(rounds->visitor->context, change, error);
    g_tree_remove(rounds->changes, rounds->first_change);
    find_first_change(rounds);
    return done;
}

static void note_time(struct recording *recording, uint64_t time)
{
    if (time && (time < recording->first_time || !recording->first_time))
        recording->first_time = time;
    recording->last_time = MAX(recording->last_time, time);
}

static bool pass_samples(struct rounds *rounds, const struct run *run, GError **error)
{
    const bool timed = layouts_timed(rounds->layouts);
    for (size_t at = 0; at < run->size; at += record_header(run->bytes + at).size) {
        struct raw_sample sample;
        uint32_t event;
        rounds->recording->samples++;
        __builtin_prefetch(run->bytes + MIN(at + PREFETCH_DISTANCE, run->size));
        __builtin_prefetch(run->bytes + MIN(at + PREFETCH_DISTANCE + 64, run->size));
        if (!layouts_parse_sample(rounds->layouts, run->bytes + at, &sample, &event)) {
            rounds->recording->unreadable++;
            continue;
        }
        note_time(rounds->recording, sample.time);
        sample.order = timed ? sample.time : run->position + at;
        rounds->latest = MAX(rounds->latest, sample.order);
        while (rounds->first_change && rounds->first_change->change.order <= sample.order) {
            if (!pass_change(rounds, error))
                return false;
        }
        if (!rounds->visitor->sample(rounds->visitor->context, event, &sample, error))
            return false;
    }
    return true;
}

// Filters count time from the earliest sample, which need not be the first in the file.
static void find_first_time(struct rounds *rounds)
{
    for (const GList *link = rounds->runs.head; link; link = link->next) {
        const struct run *run = &((const struct held_run *)link->data)->run;
        for (size_t at = 0; at < run->size; at += record_header(run->bytes + at).size) {
            struct raw_sample sample;
            uint32_t event;
            if (layouts_parse_sample(rounds->layouts, run->bytes + at, &sample, &event))
                note_time(rounds->recording, sample.time);
        }
    }
}

static bool pass_run(struct rounds *rounds, GError **error)
{
    if (!rounds->recording->samples)
        find_first_time(rounds);
    g_autofree struct held_run *held = g_queue_pop_head(&rounds->runs);
    const bool done = pass_samples(rounds, &held->run, error);
    stream_release(rounds->stream, &held->run);
    return done;
}

bool rounds_add_samples(struct rounds *rounds, const struct run *run, GError **error)
{
    struct held_run *held = g_new(struct held_run, 1);
    *held = (struct held_run){*run, rounds->round};
    stream_keep(run);
    g_queue_push_tail(&rounds->runs, held);
    while (stream_memory(rounds->stream) > HELD_BYTES_MAX) {
        rounds->overflowed = true;
        if (!pass_run(rounds, error))
            return false;
    }
    return true;
}

bool rounds_add_change(struct rounds *rounds, const struct change *change, GError **error)
{
    const size_t name_size = change->name ? strlen(change->name) + 1 : 0;
    struct held_change *held = g_malloc(sizeof *held + name_size);
    *held = (struct held_change){*change, rounds->serial++, rounds->round};
    if (change->name)
        held->change.name = memcpy(held->name, change->name, name_size);
    g_tree_insert(rounds->changes, held, NULL);
    find_first_change(rounds);

    rounds->late_changes += rounds->overflowed && change->order < rounds->latest;
    if (g_tree_nnodes(rounds->changes) <= HELD_CHANGES_MAX)
        return true;
    rounds->overflowed = true;
    return pass_change(rounds, error);
}

static bool pass_rounds_before(struct rounds *rounds, uint64_t round, GError **error)
{
    while (rounds->runs.head && ((struct held_run *)rounds->runs.head->data)->round < round) {
        if (!pass_run(rounds, error))
            return false;
    }
    while (rounds->first_change && rounds->first_change->round < round) {
        if (!pass_change(rounds, error))
            return false;
    }
    return true;
}

bool rounds_end_round(struct rounds *rounds, GError **error)
{
    if (!pass_rounds_before(rounds, rounds->round++, error))
        return false;
    if (rounds->latest_before > SLACK_NS && !rounds->overflowed)
        rounds->visitor->passed(rounds->visitor->context, rounds->latest_before - SLACK_NS);
    rounds->latest_before = rounds->latest;
    return true;
}

bool rounds_finish(struct rounds *rounds, GError **error)
{
    if (rounds->late_changes)
        recording_warn(rounds->recording,
                       "%" PRIu64 " mappings and process changes stand over %d MB after samples of "
                       "their time, which may be put in the wrong image.",
                       rounds->late_changes, HELD_BYTES_MAX >> 20);
    return pass_rounds_before(rounds, UINT64_MAX, error);
}
