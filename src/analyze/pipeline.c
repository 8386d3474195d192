#include "analyze/pipeline.h"

#include "analyze/intake.h"
#include "analyze/key.h"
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
    struct recording *recording;
    const struct filter *filter;
    bool filters_samples;
    struct keys sample_keys;

    struct code_source code;
    struct intake intake;
    GArray *routes;        // By event.
    struct tuples *judged; // The cells that study_shows() was asked about.
    GByteArray *shown;     // What it said.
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
    const struct recording *recording = pipeline->recording;
    const bool declared = g_strcmp0(recording->backend, backend->name) == 0;
    return (!pipeline->filter->event || strstr(event->name, pipeline->filter->event)) &&
           backend->claims(event, &recording->machine, declared);
}

static bool choose_backend(struct pipeline *pipeline, GError **error)
{
    const GPtrArray *events = pipeline->recording->events;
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
        profile->timeline =
            study->request->timeline.most ? timeline_create(study->request->timeline) : NULL;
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
    while (pipeline->routes->len < pipeline->recording->events->len) {
        struct event *event = pipeline->recording->events->pdata[pipeline->routes->len];
        struct route route = {0};
        if (claims(pipeline, study->backend, event)) {
            route.decoder =
                study->backend->create(event, &pipeline->recording->machine, &pipeline->code);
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
        (filter->times && !ranges_hold(filter->times, raw->time - pipeline->recording->first_time)))
        return false;
    if (filter->regions && !filter_matches_region(filter->regions, study_region(study, raw)))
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
    for (uint32_t path = paths_of_sample(study->paths, raw, entry->site, false); path;
         path = paths_outer(study->paths, path))
        resolver_note(study->resolver,
                      (struct question){ASKED_SITE, paths_site(study->paths, path)});
    if (!sample_has(&entry->sample, HAS_ADDRESS))
        return;
    data_object(study->data, data_datum(study->data, raw, &entry->sample, DETAIL_MEMBER));
}

static bool is_shown(struct pipeline *pipeline, const struct entry *entry)
{
    const struct filter *filter = pipeline->filter;
    const struct sample *sample = &entry->sample;
    if (!filter->functions && !filter->images && !filter->ops && !filter->levels)
        return true;
    const uint32_t index =
        tuples_intern(pipeline->judged, (uint64_t[]){(uint64_t)entry->site.image->id << 16 |
                                                         sample->op << 8 | sample->level,
                                                     entry->site.offset});
    if (index == pipeline->shown->len)
        g_byte_array_append(
            pipeline->shown,
            &(uint8_t){study_shows(pipeline->study, &(struct cell){entry->site, sample->precision,
                                                                   sample->op, sample->level})},
            1);
    return pipeline->shown->data[index];
}

static void add_to_cell(struct pipeline *pipeline, const struct raw_sample *raw,
                        struct entry *entry)
{
    const struct study *study = pipeline->study;
    const struct sample *sample = &entry->sample;
    struct profile *profile = entry->profile;
    if (G_UNLIKELY(study->questions))
        ask_of_sample(study, raw, entry);
    entry->path = study->request->keeps_paths
                      ? paths_of_sample(study->paths, raw, entry->site, false)
                      : NO_CALLER;
    for (unsigned i = 0; i < pipeline->sample_keys.count; i++)
        entry->words[i] = pipeline->sample_keys.list[i]->of_sample(study, raw, sample);
    if (sample->op != OP_STORE) { // Stores may be an event of their own, and add little to a cost.
        profile->least_period = MIN(profile->least_period, raw->period);
        profile->greatest_period = MAX(profile->greatest_period, raw->period);
    }
    if (observer_wants(study->observer, sample))
        observer_see(
            study->observer, study->data, study->threads,
            &(struct observation){raw, sample, &profile->traits, entry->site, entry->weight});
    if (profile->timeline && is_shown(pipeline, entry)) {
        const uint64_t start = pipeline->recording->first_time + study_first_interval(study);
        timeline_add(profile->timeline, raw->time - MIN(start, raw->time), entry->site, sample,
                     entry->weight);
    }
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
    if (!route.profile || study->request->holds)
        return true;
    struct entry *entry = pipeline->intake.next;
    entry->sample = (struct sample){.ip = raw->ip, .level = LEVEL_UNKNOWN};
    const enum outcome outcome = pipeline->filters_samples && !passes(pipeline, raw)
                                     ? OUTCOME_FILTERED
                                     : study->backend->decode(route.decoder, raw, &entry->sample);
    route.profile->outcomes[outcome]++;
    if (outcome != OUTCOME_USED)
        return true;
    if (G_UNLIKELY(pipeline->recording->samples > SAMPLES_MAX))
        return FAIL(error, ERROR_LIMIT, "it has more than %u samples", SAMPLES_MAX);
    if (G_UNLIKELY(pipeline->intake.overflowed))
        return FAIL(error, ERROR_LIMIT, "it has more than %d distinct keys\n  group by fewer",
                    CELLS_MAX);
    if (G_UNLIKELY(raw->chain_size && paths_count(study->paths) > PATHS_MAX))
        return FAIL(error, ERROR_LIMIT, "it has more than %d distinct calls in its chains",
                    PATHS_MAX);
    entry->profile = route.profile;
    entry->site = entry->sample.precision == PRECISION_NONE
                      ? (struct site){images_unknown(study->images, false), 0}
                      : processes_locate(study->processes, raw, entry->sample.ip);
    // Where the cost is the period, it is scaled already.
    entry->weight = route.profile->traits.cost_unit == COST_CYCLES ? raw->period : 1;
    if (G_UNLIKELY(study->request->sample))
        return !is_shown(pipeline, entry) ||
               study->request->sample(study->request->context, study,
                                      pipeline->recording->events->pdata[event], raw, entry, error);
    add_to_cell(pipeline, raw, entry);
    return true;
}

static bool on_change(void *context, const struct change *change, GError **error)
{
    struct pipeline *pipeline = context;
    threads_apply(pipeline->study->threads, change);
    regions_apply(pipeline->study->regions, change);
    return processes_apply(pipeline->study->processes, change, error);
}

static void on_passed(void *context, uint64_t order)
{
    const struct study *study = ((struct pipeline *)context)->study;
    processes_forget_before(study->processes, order);
    regions_forget_before(study->regions, order);
}

static void on_mark(void *context, const struct mark *mark)
{
    regions_mark(((struct pipeline *)context)->study->regions, mark);
}

static bool on_round(void *context)
{
    struct pipeline *pipeline = context;
    const struct study_request *request = pipeline->study->request;
    if (!request->round || !add_routes(pipeline, NULL))
        return true;
    intake_settle(&pipeline->intake);
    return request->round(request->context, pipeline->study);
}

static void on_progress(void *context, uint64_t bytes, uint64_t total)
{
    study_show_progress(((struct pipeline *)context)->study, "Reading", bytes, total);
}

bool pipeline_run(struct study *study, const char *path, struct recording *recording,
                  GError **error)
{
    const struct filter *filter = &study->request->filter;

    g_autoptr(tuples_t) judged = tuples_create(2);
    g_autoptr(GByteArray) shown = g_byte_array_new();
    struct pipeline pipeline = {

        .study = study,
        .recording = recording,
        .judged = judged,
        .shown = shown,
        .filter = filter,
        .filters_samples = filter->user != filter->kernel || filter->pids || filter->cpus ||
                           filter->times || filter->comms || filter->regions,
        .sample_keys = keys_of_samples(&study->request->keys),

        .code = {find_code, same_line, &pipeline},
        .routes = g_array_new(false, false, sizeof(struct route)),
    };
    const struct visitor visitor = {&pipeline,   on_change, on_sample, on_passed,
                                    on_progress, on_mark,   on_round};
    intake_begin(&pipeline.intake);
    const bool done = reader_read(path, recording, &visitor, error) && add_routes(&pipeline, error);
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
