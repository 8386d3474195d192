#include "analyze/study.h"

#include "analyze/intake.h"
#include "analyze/key.h"
#include "base/text.h"
#include "memlens/error.h"
#include "perfdata/reader.h"
#include "resolve/processes.h"

#include <string.h>

// Where the samples of one event go. Both are NULL for an event that is left out.
struct route {
    struct decoder *decoder;
    struct profile *profile;
};

struct pipeline {
    struct study *study;
    const struct filter *filter;
    bool filters_samples;
    struct keys sample_keys;

    struct code_source code;
    struct intake intake;
    GArray *routes; // By event.
};

static bool find_code(void *context, const struct raw_sample *sample, uint64_t address,
                      struct code *code)
{
    const struct pipeline *pipeline = context;
    const struct site site = processes_locate(pipeline->study->processes, sample, address);
    if (!resolver_code(pipeline->study->resolver, site, code))
        return false;

    code->start += address - site.offset;
    return true;
}

static const struct location *locate_line(const struct pipeline *pipeline,
                                          const struct raw_sample *sample, uint64_t address)
{
    const struct site site = processes_locate(pipeline->study->processes, sample, address);

    return resolver_location(pipeline->study->resolver, site);
}

static bool same_line(void *context, const struct raw_sample *sample, uint64_t first,
                      uint64_t second)
{
    const struct location *location = locate_line(context, sample, first);
    return location && location == locate_line(context, sample, second);
}

static bool claims(const struct pipeline *pipeline, const struct backend *backend,
                   const struct event *event)
{
    const struct recording *recording = pipeline->study->recording;
    const bool declared = g_strcmp0(recording->backend, backend->name) == 0;
    return (!pipeline->filter->event || strstr(event->name, pipeline->filter->event)) &&
           backend->claims(event, &recording->machine, declared);
}

static bool choose_backend(struct pipeline *pipeline, GError **error)
{
    const GPtrArray *events = pipeline->study->recording->events;
    for (const struct backend *const *backend = backends; *backend; backend++) {
        for (guint i = 0; i < events->len; i++) {
            if (claims(pipeline, *backend, events->pdata[i])) {
                pipeline->study->backend = *backend;
                return true;
            }
        }
    }
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < events->len; i++)
        g_string_append_printf(names, "\n  %s", ((const struct event *)events->pdata[i])->name);
    return FAIL(error, ERROR_FORMAT, "no event's name holds '%s'. It has:%s",
                pipeline->filter->event, names->str);
}

// Stores have no threshold, so they may stand beside any loads of their PMU.
static bool may_pool(const struct profile *profile, const struct event *event,
                     const struct traits *traits)
{
    const struct event *first = profile->events->pdata[0];
    const struct traits *own = &profile->traits;
    if (first->attr.type != event->attr.type)
        return false;
    if (own->op == OP_STORE || traits->op == OP_STORE)
        return true;
    return own->threshold == traits->threshold && own->l3_miss_only == traits->l3_miss_only &&
           g_str_equal(own->period_unit, traits->period_unit);
}

static struct profile *join_profile(struct pipeline *pipeline, struct event *event,
                                    const struct traits *traits)
{
    struct study *study = pipeline->study;
    struct profile *profile = NULL;
    for (guint i = 0; i < study->profiles->len && !profile && !study->backend->one_event; i++) {
        if (may_pool(study->profiles->pdata[i], event, traits))
            profile = study->profiles->pdata[i];
    }
    if (!profile) {
        profile = profile_create(traits, pipeline->sample_keys.count);
        g_ptr_array_add(study->profiles, profile);
    }
    const uint32_t can_have = profile->traits.can_have | traits->can_have;
    if (profile->traits.op == OP_STORE)
        profile->traits = *traits;
    profile->traits.can_have = can_have;
    g_ptr_array_add(profile->events, event);
    g_ptr_array_add(profile->units, UNCONST(traits->period_unit));
    return profile;
}

static bool add_routes(struct pipeline *pipeline, GError **error)
{
    struct study *study = pipeline->study;
    if (!study->backend && !choose_backend(pipeline, error))
        return false;
    g_assert(study->backend);
    while (pipeline->routes->len < study->recording->events->len) {
        struct event *event = study->recording->events->pdata[pipeline->routes->len];
        struct route route = {0};
        if (claims(pipeline, study->backend, event)) {
            route.decoder =
                study->backend->create(event, &study->recording->machine, &pipeline->code);
            route.profile = join_profile(pipeline, event, &route.decoder->traits);
        }
        g_array_append_val(pipeline->routes, route);
    }
    return true;
}

static bool passes(const struct pipeline *pipeline, const struct raw_sample *raw)
{
    const struct filter *filter = pipeline->filter;
    const struct study *study = pipeline->study;
    const unsigned mode = raw->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (filter->user != filter->kernel &&
        mode != (filter->user ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL))
        return false;
    if ((filter->pids && !ranges_hold(filter->pids, raw->pid)) ||
        (filter->cpus && !ranges_hold(filter->cpus, raw->cpu)) ||
        (filter->times && !ranges_hold(filter->times, raw->time - study->recording->first_time)))
        return false;
    if (!filter->comms)
        return true;
    const struct threads *threads = study->threads;
    return filter_matches(filter->comms,
                          threads_name(threads, threads_name_id(threads, raw->tid, raw->order))) ||
           filter_matches(filter->comms,
                          threads_name(threads, threads_name_id(threads, raw->pid, raw->order)));
}

static void ask_of_sample(const struct study *study, const struct raw_sample *raw,
                          const struct entry *entry)
{
    resolver_note(study->resolver, (struct question){ASKED_SITE, entry->site});
    if (!sample_has(&entry->sample, HAS_ADDRESS))
        return;
    data_object(study->data, data_datum(study->data, raw, &entry->sample, DETAIL_MEMBER));
}

static void add_to_cell(struct pipeline *pipeline, struct profile *profile,
                        const struct raw_sample *raw, struct entry *entry)
{
    const struct study *study = pipeline->study;
    const struct sample *sample = &entry->sample;
    entry->site = sample->precision == PRECISION_NONE
                      ? (struct site){images_unknown(study->images, false), 0}
                      : processes_locate(pipeline->study->processes, raw, sample->ip);
    if (G_UNLIKELY(study->questions))
        ask_of_sample(study, raw, entry);
    for (unsigned i = 0; i < pipeline->sample_keys.count; i++)
        entry->words[i] = pipeline->sample_keys.list[i]->of_sample(study, raw, sample);
    // Where the cost is the period, it is scaled already.
    entry->weight = profile->traits.cost_unit == COST_CYCLES ? raw->period : 1;
    if (sample->op != OP_STORE) { // Stores may be an event of their own, and add little to a cost.
        profile->least_period = MIN(profile->least_period, raw->period);
        profile->greatest_period = MAX(profile->greatest_period, raw->period);
    }
    if (observer_wants(study->observer, sample))
        observer_see(
            study->observer, study->data, study->threads,
            &(struct observation){raw, sample, &profile->traits, entry->site, entry->weight});
    entry->profile = profile;
    intake_keep(&pipeline->intake);
}

static bool on_sample(void *context, uint32_t event, const struct raw_sample *raw, GError **error)
{
    struct pipeline *pipeline = context;
    const struct study *study = pipeline->study;
    if (G_UNLIKELY(event >= pipeline->routes->len) && !add_routes(pipeline, error))
        return false;
    const struct route route = g_array_index(pipeline->routes, struct route, event);
    if (G_UNLIKELY(study->questions))
        resolver_note(
            study->resolver,
            (struct question){ASKED_SITE, processes_locate(study->processes, raw, raw->ip)});
    if (!route.profile)
        return true;
    struct entry *entry = pipeline->intake.next;
    entry->sample = (struct sample){.ip = raw->ip, .level = LEVEL_UNKNOWN};
    const enum outcome outcome = pipeline->filters_samples && !passes(pipeline, raw)
                                     ? OUTCOME_FILTERED
                                     : study->backend->decode(route.decoder, raw, &entry->sample);
    route.profile->outcomes[outcome]++;
    if (outcome != OUTCOME_USED)
        return true;
    if (G_UNLIKELY(study->recording->samples > SAMPLES_MAX))
        return FAIL(error, ERROR_LIMIT, "it has more than %u samples", SAMPLES_MAX);
    if (G_UNLIKELY(pipeline->intake.overflowed))
        return FAIL(error, ERROR_LIMIT, "it has more than %d distinct keys\n  group by fewer",
                    CELLS_MAX);
    add_to_cell(pipeline, route.profile, raw, entry);
    return true;
}

static bool on_change(void *context, const struct change *change, GError **error)
{
    struct pipeline *pipeline = context;
    threads_apply(pipeline->study->threads, change);
    return processes_apply(pipeline->study->processes, change, error);
}

static void on_passed(void *context, uint64_t order)
{
    processes_forget_before(((struct pipeline *)context)->study->processes, order);
}

void study_show_progress(const struct study *study, const char *stage, uint64_t done,
                         uint64_t total)
{
    if (study->request->progress)
        study->request->progress(study->request->context, stage, done, total);
}

static void on_progress(void *context, uint64_t bytes, uint64_t total)
{
    study_show_progress(((struct pipeline *)context)->study, "Reading", bytes, total);
}

static bool cell_passes(const struct study *study, const struct cell *cell)
{
    const struct filter *filter = &study->request->filter;
    const struct image *image = cell->site.image;
    return (!filter->ops || filter->ops & 1U << cell->op) &&
           (!filter->levels || filter->levels & 1U << cell->level) &&
           (filter_matches(filter->images, image->name) ||
            filter_matches(filter->images, image->path)) &&
           (!filter->functions ||
            filter_matches_function(filter->functions,
                                    resolver_function(study->resolver, cell->site)->name));
}

static void total_profile(const struct study *study, struct profile *profile)
{
    for (guint i = 0; i < profile->cells->len; i++) {
        struct cell *cell = &g_array_index(profile->cells, struct cell, i);
        cell->hidden = !cell_passes(study, cell);
        if (cell->hidden) {
            profile->outcomes[OUTCOME_USED] -= cell->tally.counts[COUNT_SAMPLES];
            profile->outcomes[OUTCOME_FILTERED] += cell->tally.counts[COUNT_SAMPLES];
        } else {
            tally_merge(&profile->levels[cell->level], &cell->tally);
        }
    }
    for (unsigned level = 0; level < LEVEL_COUNT; level++)
        tally_merge(&profile->total, &profile->levels[level]);
}

static uint64_t samples_of(const struct profile *profile)
{
    uint64_t samples = 0;
    for (unsigned outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        samples += profile->outcomes[outcome];
    return samples;
}

static int larger_first(const void *left, const void *right)
{
    const uint64_t a = samples_of(*(struct profile *const *)left);
    const uint64_t b = samples_of(*(struct profile *const *)right);
    return (a < b) - (a > b);
}

static void finish_profiles(struct study *study)
{
    GPtrArray *profiles = study->profiles;
    g_ptr_array_sort(profiles, larger_first);
    while (profiles->len > 1 &&
           (study->backend->one_event || !samples_of(profiles->pdata[profiles->len - 1])))
        g_ptr_array_remove_index(profiles, profiles->len - 1);
    for (guint i = 0; i < profiles->len; i++)
        total_profile(study, profiles->pdata[i]);
}

// A figure by something that the samples do not hold would be a figure for CPU 0, or process 0.
static bool check_fields(const struct study *study, GError **error)
{
    const struct filter *filter = &study->request->filter;
    uint64_t wanted = (filter->pids || filter->comms ? PERF_SAMPLE_TID : 0U) |
                      (filter->cpus ? PERF_SAMPLE_CPU : 0U) |
                      (filter->times ? PERF_SAMPLE_TIME : 0U);
    for (unsigned i = 0; i < study->request->keys.count; i++)
        wanted |= study->request->keys.list[i]->needs;
    const struct profile *profile = study->profiles->pdata[0];
    const uint64_t missing =
        wanted & ~((struct event *)profile->events->pdata[0])->attr.sample_type;
    if (missing & PERF_SAMPLE_CPU)
        return FAIL(error, ERROR_FORMAT,
                    "the samples do not tell their CPU\n"
                    "  record with memlens, or with perf record --sample-cpu");
    if (missing)
        return FAIL(error, ERROR_FORMAT, "the samples do not tell their %s",
                    missing & PERF_SAMPLE_TID ? "process" : "time");
    return true;
}

static bool run_pipeline(struct study *study, const char *path, GError **error)
{
    const struct filter *filter = &study->request->filter;

    struct pipeline pipeline = {

        .study = study,
        .filter = filter,
        .filters_samples = filter->user != filter->kernel || filter->pids || filter->cpus ||
                           filter->times || filter->comms,
        .sample_keys = keys_of_samples(&study->request->keys),

        .code = {find_code, same_line, &pipeline},
        .routes = g_array_new(false, false, sizeof(struct route)),
    };
    const struct visitor visitor = {&pipeline, on_change, on_sample, on_passed, on_progress};
    intake_begin(&pipeline.intake);
    const bool done =
        reader_read(path, study->recording, &visitor, error) && add_routes(&pipeline, error);
    intake_end(&pipeline.intake);
    for (guint i = 0; i < pipeline.routes->len; i++) {
        const struct route *route = &g_array_index(pipeline.routes, struct route, i);
        if (route->decoder) {
            study->backend->explain(route->decoder, route->profile->notes);
            study->backend->destroy(route->decoder);
        }
    }
    g_array_unref(pipeline.routes);

    return done;
}

static struct study *read_once(const char *path, const struct study_request *request,
                               struct foresight foresight, GError **error)
{
    g_autoptr(study_t) study = g_new(struct study, 1);
    *study = (struct study){
        .request = request,
        .path = path,
        .recording = recording_create(),
        .profiles = g_ptr_array_new_with_free_func((GDestroyNotify)profile_destroy),
        .images = images_create(),
        .threads = threads_create(),
        .observer = observer_create(request->observing),
        .foresight = foresight,
        .objects = g_hash_table_new(g_str_hash, g_str_equal),
        .strings = g_string_chunk_new(4096),
    };
    study->resolver = resolver_create(study->recording, study->images, &request->symbols);
    study->processes = processes_create(study->images);
    study->data = data_create(study->recording, study->processes, study->resolver, study->images,
                              &study->foresight);
    if (request->keeps_questions) {
        study->questions = g_array_new(false, false, sizeof(struct question));
        resolver_keep_questions(study->resolver, study->questions);
    }
    if (!run_pipeline(study, path, error))
        return NULL;
    finish_profiles(study);
    return check_fields(study, error) ? g_steal_pointer(&study) : NULL;
}

struct study *study_create(const char *path, const struct study_request *request, GError **error)
{
    struct foresight foresight = {0};
    struct study *study = read_once(path, request, foresight, error);
    if (!study || !data_is_crowded(study->data))
        return study;
    if (g_str_equal(path, "-") || !g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        recording_warn(study->recording,
                       "There are too many cache lines or pages to give each a row, so only the "
                       "first have one. A file can be read twice, to find the costliest.");
        return study;
    }
    data_choose_blocks(study->data, &foresight);
    study_destroy(study);
    if ((study = read_once(path, request, foresight, error)))
        sentences_add(study->recording->notes,
                      "There are too many cache lines or pages to give each a row, so only the "
                      "costliest %d have one.",
                      BLOCKS_CHOSEN);
    return study;
}

void study_destroy(struct study *study)
{
    g_clear_pointer(&study->questions, g_array_unref);
    g_hash_table_unref(study->objects);
    g_string_chunk_free(study->strings);
    g_ptr_array_unref(study->profiles);
    foresight_clear(&study->foresight);
    observer_destroy(study->observer);
    data_destroy(study->data);
    processes_destroy(study->processes);
    resolver_destroy(study->resolver);
    threads_destroy(study->threads);
    images_destroy(study->images);
    recording_destroy(study->recording);
    g_free(study);
}
