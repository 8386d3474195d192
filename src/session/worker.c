#include "session/worker.h"

#include "memlens/error.h"
#include "session/code_cache.h"

// Samples of one profile for one collector, as a range of the arrays of struct deferred.
struct deferred_batch {
    guint profile, collection;
    guint first, count;
};

struct deferred {
    GArray *batches, *raws, *samples, *sites, *callchains, *hidden;
    GPtrArray *unwound; // The memory of the run's chains that were unwound here.
};

// What a filter has said of a site or an object.
enum verdict {
    NOT_ASKED,
    PASSES,
    FAILS,
};

struct worker {
    struct workers *shared;
    struct locator *locator;
    struct callchain_reader *callchain_reader;
    struct stack_reader *stack_reader; // Or NULL.
    struct code_cache *code;
    struct under *under;
    struct name_filter *names;
    GPtrArray *decoders, *profiles; // By event, and as in `shared`. NULL until they are needed.
    struct collections collections; // Those that span profiles.
    struct intern_table *verdicts;  // Of the filter on names, by cell.
    GArray *object_verdicts;        // Of the filter on objects, by their ids.
    uint64_t recorder_samples;      // That it has dropped since it last merged.

    struct raw_sample raws[BATCH_SIZE];
    struct sample samples[BATCH_SIZE];
    struct site sites[BATCH_SIZE];
    uint32_t callchains[BATCH_SIZE];
    bool hidden[BATCH_SIZE];
};

struct deferred *deferred_create(void)
{
    struct deferred *deferred = g_new(struct deferred, 1);
    *deferred = (struct deferred){g_array_new(false, false, sizeof(struct deferred_batch)),
                                  g_array_new(false, false, sizeof(struct raw_sample)),
                                  g_array_new(false, false, sizeof(struct sample)),
                                  g_array_new(false, false, sizeof(struct site)),
                                  g_array_new(false, false, sizeof(uint32_t)),
                                  g_array_new(false, false, sizeof(bool)),
                                  g_ptr_array_new_with_free_func(g_free)};
    return deferred;
}

static void deferred_resize(const struct deferred *deferred, guint samples)
{
    GArray *const arrays[] = {deferred->raws, deferred->samples, deferred->sites,
                              deferred->callchains, deferred->hidden};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_set_size(arrays[i], samples);
}

void deferred_destroy(struct deferred *deferred)
{
    GArray *const arrays[] = {deferred->batches, deferred->raws,       deferred->samples,
                              deferred->sites,   deferred->callchains, deferred->hidden};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    g_ptr_array_unref(deferred->unwound);
    g_free(deferred);
}

struct worker *worker_create(struct workers *workers)
{
    const struct session *session = workers->session;
    struct worker *worker = g_new0(struct worker, 1);
    worker->shared = workers;
    worker->locator = locator_create(workers->history);
    worker->callchain_reader =
        callchain_reader_create(session->catalog.callchains, worker->locator);
    if (workers->stacks)
        worker->stack_reader = stack_reader_create(workers->stacks, worker->locator);
    worker->code = code_cache_create(worker->locator, session->catalog.resolver, workers->listings);
    worker->under = under_create(&session->request->filter, &session->catalog);
    worker->names = session_name_filter(session);
    worker->decoders = g_ptr_array_new();
    worker->profiles = g_ptr_array_new();
    worker->verdicts = intern_table_create_with_values(2, sizeof(uint64_t));
    worker->object_verdicts = g_array_new(false, true, sizeof(uint8_t));
    collections_init(&worker->collections, &session->collections, true);
    return worker;
}

void worker_destroy(struct worker *worker)
{
    for (guint i = 0; i < worker->decoders->len; i++)
        g_clear_pointer(&worker->decoders->pdata[i], worker->shared->session->backend->destroy);
    for (guint i = 0; i < worker->profiles->len; i++)
        g_clear_pointer(&worker->profiles->pdata[i], profile_destroy);
    g_ptr_array_unref(worker->decoders);
    g_ptr_array_unref(worker->profiles);
    collections_clear(&worker->collections);
    intern_table_destroy(worker->verdicts);
    g_array_unref(worker->object_verdicts);
    under_destroy(worker->under);
    name_filter_destroy(worker->names);
    g_clear_pointer(&worker->stack_reader, stack_reader_destroy);
    code_cache_destroy(worker->code);
    callchain_reader_destroy(worker->callchain_reader);
    locator_destroy(worker->locator);
    g_free(worker);
}

static const struct route *route_of(const struct worker *worker, uint32_t event)
{
    return &g_array_index(worker->shared->routes, struct route, event);
}

static void **slot_of(GPtrArray *array, guint index)
{
    if (index >= array->len)
        g_ptr_array_set_size(array, (gint)index + 1);
    return &array->pdata[index];
}

static struct profile *own_profile(const struct worker *worker, guint index)
{
    const struct session *session = worker->shared->session;
    void **own = slot_of(worker->profiles, index);
    return *own =
               *own
                   ?: profile_create(
                          &((const struct profile *)worker->shared->profiles->pdata[index])->traits,
                          &session->collections);
}

static struct decoder *own_decoder(const struct worker *worker, uint32_t event)
{
    const struct session *session = worker->shared->session;
    const struct recording *recording = worker->shared->history->recording;
    struct decoder **own = (struct decoder **)slot_of(worker->decoders, event);
    if (!*own) {
        *own = session->backend->create(recording->events->pdata[event], &recording->machine,
                                        code_cache_source(worker->code));
        (*own)->keeps_other_work = session->needs & NEEDS_OTHER_WORK;
    }
    return *own;
}

// Moves the samples that pass the filter on objects to the front, and returns how many.
static unsigned apply_object_filter(const struct worker *worker, struct sample *samples,
                                    unsigned count, uint64_t *outcomes)
{
    const struct session *session = worker->shared->session;
    struct data_objects *objects = session->catalog.objects;
    uint32_t ids[BATCH_SIZE];
    data_objects_find(objects, worker->locator, samples, NULL, count, DETAIL_OBJECT, ids);
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        const uint32_t id = ids[i];
        if (id >= worker->object_verdicts->len)
            g_array_set_size(worker->object_verdicts, id + 1);
        uint8_t *verdict = &g_array_index(worker->object_verdicts, uint8_t, id);
        if (*verdict == NOT_ASKED)
            *verdict =
                filter_matches_object(&session->request->filter, data_objects_name(objects, id))
                    ? PASSES
                    : FAILS;
        if (*verdict == PASSES) {
            samples[passed++] = samples[i];
        } else {
            outcomes[OUTCOME_USED]--;
            outcomes[OUTCOME_FILTERED]++;
        }
    }
    return passed;
}

// Counts the time of a timer's samples, whatever their instructions are.
static void add_ticks(const struct worker *worker, struct profile *profile,
                      const struct raw_sample *raws, unsigned count)
{
    for (unsigned i = 0; i < count; i++) // Process 0 is the idle task.
        profile->sampled_time += raws[i].pid ? raws[i].period : 0;
    const struct batch batch = {count, .raws = raws, .locator = worker->locator};
    for (const struct collection *each = profile->collections.list; each->collector; each++) {
        if (each->collector->add_ticks && profile->traits.infers_access)
            each->collector->add_ticks(each->result, &batch);
    }
}

// Moves the samples of other processes to the front, and returns how many.
static unsigned drop_process(uint64_t pid, struct raw_sample *raws, unsigned count)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < count; i++) {
        if (raws[i].pid != pid)
            raws[kept++] = raws[i];
    }
    return kept;
}

// Filters and decodes samples of one event. Returns how many it has put in `samples`.
static unsigned decode(struct worker *worker, struct raw_sample *raws, unsigned count,
                       struct sample *samples)
{
    const struct session *session = worker->shared->session;
    const struct route *route = route_of(worker, raws->event);
    struct decoder *decoder = own_decoder(worker, raws->event);
    struct profile *profile = own_profile(worker, route->profile);
    const uint64_t omitted_pid = worker->shared->omitted_pid;
    const unsigned others = omitted_pid ? drop_process(omitted_pid, raws, count) : count;
    if (!decoder->traits.joins) // Timed loads are not counted as samples.
        worker->recorder_samples += count - others;
    const unsigned passed =
        route->filtered ? 0
                        : filter_samples(&session->request->filter, worker->locator, raws, others);
    profile->outcomes[OUTCOME_FILTERED] += count - passed;
    if (decoder->traits.cost_unit == COST_NANOSECONDS && decoder->traits.can_have & HAS_COST)
        add_ticks(worker, profile, raws, passed);
    unsigned used = session->backend->decode(decoder, raws, passed, samples, profile->outcomes);
    if (session->request->filter.objects)
        used = apply_object_filter(worker, samples, used, profile->outcomes);
    if (traits_are_converted(&route->decoder->traits))
        clock_rate_convert(route->decoder->traits.clock.lowest, samples, used);
    uint32_t least = profile->least_weight, greatest = profile->greatest_weight;
    // An event of stores has a period of its own, and adds nothing to the cost.
    for (unsigned i = 0; decoder->traits.op != OP_STORE && i < used; i++) {
        least = MIN(least, samples[i].weight);
        greatest = MAX(greatest, samples[i].weight);
    }
    profile->least_weight = least;
    profile->greatest_weight = greatest;
    return used;
}

static uint64_t *verdict_on(const struct worker *worker, unsigned index, struct cell *cell)
{
    const struct sample *sample = &worker->samples[index];
    *cell = (struct cell){worker->sites[index], sample->precision, sample->op, sample->level};
    return intern_table_at(worker->verdicts, (uint64_t[]){(uint64_t)cell->site.image->id << 24 |
                                                              (uint64_t)cell->precision << 16 |
                                                              (uint64_t)cell->op << 8 | cell->level,
                                                          cell->site.offset});
}

static void apply_name_filter(struct worker *worker, unsigned count)
{
    const struct session *session = worker->shared->session;
    struct cell cell;
    for (unsigned i = 0; (session->request->filter.types || session->matches_inlined) && i < count;
         i++) {
        if (*verdict_on(worker, i, &cell) == NOT_ASKED)
            name_filter_expect(worker->names, &cell);
    }
    for (unsigned i = 0; i < count; i++) {
        uint64_t *verdict = verdict_on(worker, i, &cell);
        if (*verdict == NOT_ASKED)
            *verdict = name_filter_hides(worker->names, &cell) ? FAILS : PASSES;
        worker->hidden[i] = *verdict == FAILS;
    }
}

// Moves the samples that pass --under to the front, and returns how many.
static unsigned apply_under_filter(struct worker *worker, unsigned count, uint64_t *outcomes)
{
    const bool keeps_chains = worker->shared->session->needs & NEEDS_CALLCHAINS;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct sample *sample = &worker->samples[i];
        if (under_holds(worker->under, &(struct cell){worker->sites[i], sample->precision},
                        worker->callchains[i])) {
            worker->callchains[passed] = keeps_chains ? worker->callchains[i] : NO_CALLER;
            worker->sites[passed] = worker->sites[i];
            worker->samples[passed++] = *sample;
        } else {
            outcomes[OUTCOME_USED]--;
            outcomes[OUTCOME_FILTERED]++;
        }
    }
    return passed;
}

// Returns how many samples are left.
static unsigned locate(struct worker *worker, guint profile, unsigned count)
{
    const struct session *session = worker->shared->session;
    const bool under = session->request->filter.under;
    locator_sites(worker->locator, worker->samples, count, worker->sites);
    for (unsigned i = 0; (under || session->needs & NEEDS_CALLCHAINS) && i < count; i++)
        worker->callchains[i] = callchain_read(worker->callchain_reader, worker->samples[i].raw,
                                               worker->sites[i], false);
    if (under && count)
        count = apply_under_filter(worker, count, own_profile(worker, profile)->outcomes);
    if (session->needs & NEEDS_NAME_FILTER && filter_tests_names(&session->request->filter))
        apply_name_filter(worker, count);
    return count;
}

static void defer(const struct batch *batch, const struct collection *collection,
                  struct deferred_batch range, struct deferred *deferred)
{
    uint8_t picked[BATCH_SIZE];
    const unsigned count = collection->collector->pick_in_order(collection->options, batch, picked);
    if (!count)
        return;
    range.first = deferred->samples->len;
    struct deferred_batch *last =
        deferred->batches->len
            ? &g_array_index(deferred->batches, struct deferred_batch, deferred->batches->len - 1)
            : NULL;
    if (last && last->profile == range.profile && last->collection == range.collection &&
        last->count + count <= BATCH_SIZE) {
        last->count += count;
    } else {
        range.count = count;
        g_array_append_val(deferred->batches, range);
    }
    deferred_resize(deferred, range.first + count);
    for (unsigned i = 0, at = range.first; i < count; i++, at++) {
        g_array_index(deferred->raws, struct raw_sample, at) = *batch->samples[picked[i]].raw;
        g_array_index(deferred->samples, struct sample, at) = batch->samples[picked[i]];
        g_array_index(deferred->sites, struct site, at) = batch->sites[picked[i]];
        g_array_index(deferred->callchains, uint32_t, at) = batch->callchains[picked[i]];
        g_array_index(deferred->hidden, bool, at) = batch->hidden[picked[i]];
    }
}

static void *result_in(const struct collections *spanning, const struct profile *profile,
                       guint index)
{
    return spanning->list[index].result ?: profile->collections.list[index].result;
}

static bool collect(struct worker *worker, guint profile, unsigned count, struct deferred *deferred,
                    GError **error)
{
    struct session *session = worker->shared->session;
    const struct profile *merged = worker->shared->profiles->pdata[profile];
    const struct batch batch = {
        count, worker->samples, worker->sites,     worker->callchains, worker->hidden,
        NULL,  &merged->traits, &session->catalog, worker->locator,    worker->callchain_reader};
    bool done = true;
    for (guint i = 0; done && worker->collections.list[i].collector; i++) {
        const struct collector *collector = worker->collections.list[i].collector;
        if (!collector_takes(collector, merged->traits.kind))
            continue;
        void *own = result_in(&worker->collections, own_profile(worker, profile), i);
        if (collector->pick_in_order)
            defer(&batch, &worker->collections.list[i], (struct deferred_batch){profile, i},
                  deferred);
        else if (!(collector->needs & NEEDS_RAW))
            done = collector->add_batch(own, &batch, error);
        if (done && collector->is_large && collector->is_large(own)) {
            pthread_mutex_lock(&worker->shared->hand_over);
            void *result = result_in(&session->collections, merged, i);
            collector->merge(result, own);
            // Adding an empty batch makes the collector check its limits.
            done = collector->add_batch(result, &(struct batch){0}, error);
            pthread_mutex_unlock(&worker->shared->hand_over);
        }
    }
    return done;
}

static bool collect_raw(const struct worker *worker, unsigned count, GError **error)
{
    const struct batch batch = {count, .raws = worker->raws,
                                .catalog = &worker->shared->session->catalog,
                                .locator = worker->locator};
    bool done = true;
    for (const struct collection *each = worker->collections.list; done && each->collector; each++)
        done = !(each->collector->needs & NEEDS_RAW) ||
               each->collector->add_batch(each->result, &batch, error);
    return done;
}

// Events may alternate. Neighbours of one profile are still located and collected together.
static bool take_parsed(struct worker *worker, unsigned count, struct deferred *deferred,
                        GError **error)
{
    for (unsigned next = 0; next < count;) {
        guint profile = G_MAXUINT;
        unsigned used = 0;
        for (unsigned end; next < count; next = end) {
            const struct route *route = route_of(worker, worker->raws[next].event);
            if (route->decoder && used && route->profile != profile)
                break;
            for (end = next + 1;
                 end < count && worker->raws[end].event == worker->raws[next].event;)
                end++;
            if (route->decoder) {
                profile = route->profile;
                used += decode(worker, worker->raws + next, end - next, worker->samples + used);
            }
        }
        used = locate(worker, profile, used);
        if (used && !collect(worker, profile, used, deferred, error))
            return false;
    }
    return true;
}

bool worker_read(struct worker *worker, struct sample_walk *walk, struct deferred *deferred,
                 GError **error)
{
    const struct session *session = worker->shared->session;
    locator_refresh(worker->locator);
    bool done = true;
    for (unsigned count; done && (count = sample_walk_parse(walk, worker->raws, BATCH_SIZE));) {
        if (worker->stack_reader)
            stack_reader_unwind(worker->stack_reader, worker->raws, count, deferred->unwound);
        done = collect_raw(worker, count, error) &&
               (session->needs & NEEDS_NO_DECODING || take_parsed(worker, count, deferred, error));
    }
    return done && (callchains_count(session->catalog.callchains) <= CALLCHAINS_MAX ||
                    FAIL(error, ERROR_LIMIT, "it has more than %d distinct calls in its chains",
                         CALLCHAINS_MAX));
}

bool worker_collect_deferred(struct worker *worker, struct deferred *deferred,
                             struct locator *locator, GError **error)
{
    const struct session *session = worker->shared->session;
    locator_refresh(locator);
    locator_refresh(worker->locator);
    for (guint i = 0; i < deferred->samples->len; i++)
        g_array_index(deferred->samples, struct sample, i).raw =
            &g_array_index(deferred->raws, struct raw_sample, i);
    bool done = true;
    for (guint i = 0; done && i < deferred->batches->len; i++) {
        const struct deferred_batch range =
            g_array_index(deferred->batches, struct deferred_batch, i);
        const struct profile *profile = worker->shared->profiles->pdata[range.profile];
        const struct batch batch = {range.count,
                                    &g_array_index(deferred->samples, struct sample, range.first),
                                    &g_array_index(deferred->sites, struct site, range.first),
                                    &g_array_index(deferred->callchains, uint32_t, range.first),
                                    &g_array_index(deferred->hidden, bool, range.first),
                                    NULL,
                                    &profile->traits,
                                    &session->catalog,
                                    locator,
                                    worker->callchain_reader};
        done = session->collections.list[range.collection].collector->add_batch(
            result_in(&session->collections, profile, range.collection), &batch, error);
    }
    g_array_set_size(deferred->batches, 0);
    deferred_resize(deferred, 0);
    g_ptr_array_set_size(deferred->unwound, 0);
    return done;
}

void worker_merge(struct worker *worker)
{
    struct session *session = worker->shared->session;
    collections_merge(&session->collections, &worker->collections);
    session->recorder_samples += worker->recorder_samples;
    worker->recorder_samples = 0;
    for (guint i = 0; i < worker->profiles->len; i++) {
        if (worker->profiles->pdata[i])
            profile_absorb(worker->shared->profiles->pdata[i], worker->profiles->pdata[i]);
    }
    for (guint i = 0; i < worker->decoders->len; i++) {
        if (worker->decoders->pdata[i])
            route_of(worker, i)->decoder->seen |=
                ((const struct decoder *)worker->decoders->pdata[i])->seen;
    }
}
