#include "session/session.h"

#include "aggregate/tlb_census.h"
#include "aggregate/vma_uses.h"
#include "base/order.h"
#include "base/text.h"
#include "memlens/error.h"
#include "perfdata/input.h"
#include "query/function_names.h"
#include "session/pipeline.h"
#include "session/pooling.h"

// What sibling sessions share. The last of them frees it.
struct shared_names {
    struct images *images;
    struct resolver *resolver;
    GPtrArray *inputs; // Each session's. Images point into their recordings.
};

static struct shared_names *shared_names_acquire(const struct session_request *request)
{
    if (request->sibling) {
        images_begin_group(request->sibling->images);
        return g_rc_box_acquire(request->sibling->names);
    }
    struct shared_names *names = g_rc_box_new(struct shared_names);
    names->images = images_create();
    names->resolver = resolver_create(names->images, &request->symbols);
    names->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    return names;
}

static void shared_names_clear(void *pointer)
{
    const struct shared_names *names = pointer;
    resolver_destroy(names->resolver);
    g_ptr_array_unref(names->inputs);
    images_destroy(names->images);
}

void session_total(const struct session *session)
{
    g_autoptr(name_filter_t) names = session_name_filter(session);
    for (guint i = 0; i < session->profiles->len; i++) {
        struct profile *profile = session->profiles->pdata[i];
        FOR_EACH_JOINED (each, profile) {
            FOR_EACH_CELL (cell, each->cells)
                name_filter_expect(names, cell);
            FOR_EACH_CELL (cell, each->cells)
                cell->hidden = name_filter_hides(names, cell);
        }
        profile_total(profile);
    }
}

static int larger_first(const void *left, const void *right)
{
    const uint64_t a = profile_samples_read(*(struct profile *const *)left);
    const uint64_t b = profile_samples_read(*(struct profile *const *)right);
    return ORDER(b, a);
}

static void choose_profiles(struct session *session)
{
    GPtrArray *profiles = session->profiles;
    g_ptr_array_sort(profiles, larger_first);
    while (profiles->len > 1 && (session->backend->one_event ||
                                 !profile_samples_read(profiles->pdata[profiles->len - 1])))
        g_ptr_array_remove_index(profiles, profiles->len - 1);
}

bool session_require(const struct session *session, uint64_t wanted, GError **error)
{
    return filter_require_fields(profile_event(session_largest_profile(session))->attr.sample_type,
                                 wanted, error);
}

// Replaces the session's list of profiles by that of this recording. The caller keeps the old one.
static struct recording *read_recording(struct session *session, const char *path, GError **error)
{
    struct recording *recording = recording_create();
    recording->path = path;
    g_array_append_val(session->inputs, (struct session_input){recording});
    session->recording = session->recording ?: recording;
    session->catalog.memory = &session->recording->memory;
    session->backend = NULL;
    session->profiles = g_ptr_array_new_with_free_func((GDestroyNotify)profile_destroy);
    if (!pipeline_run(session, path, error))
        return NULL;
    choose_profiles(session);
    const struct session_request *request = session->request;
    for (guint i = 0; i < session->profiles->len; i++) {
        const struct profile *profile = session->profiles->pdata[i];
        if (!clock_rate_check(request->unit, &profile->traits, error))
            return NULL;
    }
    session->seconds +=
        (double)ranges_cover(request->filter.times, recording->last_time - recording->first_time) /
        1e9;
    return request->detail == CELLS_NONE ||
                   session_require(session, pipeline_fields(request), error)
               ? recording
               : NULL;
}

// Each of its profiles is merged into an earlier one that measures the same. It fails if the
// largest has no such partner. A smaller one without a partner is kept as a profile of its own.
static bool merge_recording(struct session *session, const char *path, GError **error)
{
    const struct backend *backend = session->backend;
    GPtrArray *earlier = session->profiles;
    const struct recording *recording = read_recording(session, path, error);
    g_autoptr(GPtrArray) later = session->profiles;
    session->profiles = earlier;
    if (!recording)
        return false;
    recording_absorb(session->recording, recording);
    if (session->recording->samples > SAMPLES_MAX)
        return FAIL(error, ERROR_LIMIT, "the recordings have more than %u samples", SAMPLES_MAX);
    for (bool largest = true; later->len; largest = false) {
        const char *difference = "back ends";
        guint like = 0;
        while (backend == session->backend && like < earlier->len &&
               (difference = pooling_difference(backend, earlier->pdata[like], later->pdata[0])))
            like++;
        if (difference && largest)
            return FAIL(error, ERROR_FORMAT, "cannot merge %s and %s: they have different %s",
                        session->path, path, difference);
        if (difference) {
            g_ptr_array_add(earlier, g_ptr_array_steal_index(later, 0));
            continue;
        }
        struct profile *pooled = earlier->pdata[like], *added = later->pdata[0];
        pooled->traits.clock = clock_rate_pool(pooled->traits.clock, added->traits.clock);
        profile_absorb(pooled, added);
        g_ptr_array_remove_index(later, 0);
        if (profile_cell_count(pooled) > CELLS_MAX)
            return FAIL(error, ERROR_LIMIT, "the recordings have more than %d distinct keys",
                        CELLS_MAX);
    }
    sentences_add(session->recording->notes,
                  "Several recordings are merged. Times count from the start of each, and a "
                  "function has a row for each of its builds.");
    return true;
}

static void plan_collections(struct session *session, bool first_reading)
{
    const struct session_request *request = session->request;
    struct cells_options *options = &session->cells_options;
    *options = (struct cells_options){.detail = request->detail};
    bool in_order = false;
    session->needs = request->needs | (request->filter.regions ? NEEDS_REGIONS : 0) |
                     (request->filter.objects ? NEEDS_VMAS : 0);
    for (unsigned i = 0; i < request->keys.count; i++) {
        const struct sample_key *key = &request->keys.list[i]->of_samples;
        if (!key->of_batch)
            continue;
        options->keys[options->key_count++] = key;
        session->needs |=
            key->needs &
            (request->needs & NEEDS_HIDDEN_KEYS ? ~(uint32_t)NEEDS_NAME_FILTER : UINT32_MAX);
        in_order |= key->in_order && first_reading;
    }
    struct collections wanted = {0};
    collections_add(&wanted, in_order ? &ordered_cells_collector : &cells_collector, options);
    collections_add(&wanted, &tlb_census_collector, NULL);
    for (unsigned i = 0; i < request->keys.count; i++) {
        const struct collection *own = &request->keys.list[i]->collection;
        if (own->collector)
            collections_add(&wanted, own->collector, own->options);
    }
    for (const struct collection *each = request->collections.list; each->collector; each++)
        collections_add(&wanted, each->collector, each->options);
    for (const struct collection *each = wanted.list; each->collector; each++)
        session->needs |= each->collector->needs;
    collections_init(&session->collections, &wanted, true);
    session->catalog.vma_uses = collections_result(&session->collections, &vma_uses_collector);
}

static void input_clear(void *pointer)
{
    struct session_input *input = pointer;
    g_clear_pointer(&input->locator, locator_destroy);
    g_clear_pointer(&input->history, history_destroy);
    recording_destroy(input->recording);
}

static bool can_read_again(const char *const *paths)
{
    while (*paths && input_can_read_again(*paths))
        paths++;
    return !*paths;
}

// `lines` and `pages` are from an earlier reading, or NULL.
static struct session *read_once(const char *const *paths, const struct session_request *request,
                                 bool inlined, struct blocks *lines, struct blocks *pages,
                                 GError **error)
{
    struct shared_names *names = shared_names_acquire(request);
    g_autoptr(session_t) session = g_new(struct session, 1);
    *session = (struct session){request,
                                paths[0],
                                .inputs = g_array_new(false, false, sizeof(struct session_input)),
                                .matches_inlined = inlined,
                                .chain_warnings = g_ptr_array_new_with_free_func(g_free),
                                .names = names,
                                .images = names->images,
                                .vmas = vmas_create()};
    g_array_set_clear_func(session->inputs, input_clear);
    g_ptr_array_add(names->inputs, session->inputs);
    struct resolver *resolver = names->resolver;
    struct own_code *own = own_code_create(resolver, request->symbols.own);
    session->catalog = (struct catalog){resolver,
                                        threads_create(),
                                        data_objects_create(resolver, own),
                                        callchains_create(resolver),
                                        {lines ?: blocks_create(), pages ?: blocks_create()},
                                        !lines && can_read_again(paths),
                                        own,
                                        .strings = g_string_chunk_new(4096),
                                        .progress = &request->progress};
    plan_collections(session, !lines);
    if (session->needs & NEEDS_LOOKUPS) {
        session->lookups = g_array_new(false, false, sizeof(struct lookup));
        resolver_keep_lookups(resolver, session->lookups);
    }
    bool done = read_recording(session, *paths, error);
    while (done && *++paths)
        done = merge_recording(session, *paths, error);
    return done ? g_steal_pointer(&session) : NULL;
}

// Reads again, with rows for only the costliest cache lines or pages. It takes over `session`.
static struct session *narrow_blocks(struct session *session, const char *const *paths,
                                     GError **error)
{
    if (!session->catalog.can_read_again) {
        recording_warn(session->recording,
                       "There are too many cache lines or pages to give each a row, so only the "
                       "first have one. A file can be read twice, to find the costliest.");
        return session;
    }
    const struct session_request *request = session->request;
    const bool inlined = session->matches_inlined;
    struct blocks *lines = g_steal_pointer(&session->catalog.blocks[0]),
                  *pages = g_steal_pointer(&session->catalog.blocks[1]);
    session_destroy(session);
    blocks_choose(lines);
    blocks_choose(pages);
    if ((session = read_once(paths, request, inlined, lines, pages, error)))
        sentences_add(session->recording->notes,
                      "There are too many cache lines or pages to give each a row, so only the "
                      "costliest %d have one.",
                      BLOCKS_CHOSEN);
    return session;
}

// Whether --function names one that has no samples in any profile, though it may be inlined.
static bool lacks_a_function(const struct session *session)
{
    for (char **name = session->request->filter.functions; *name; name++) {
        bool found = false;
        for (guint i = 0; i < session->profiles->len; i++)
            found |=
                function_has_samples(*name, session->catalog.resolver,
                                     ((struct profile *)session->profiles->pdata[i])->cells, false);
        if (!found)
            return true;
    }
    return false;
}

// Finding inlined code takes the lines of all sites, so a first reading shows whether it is needed.
// A request without cells passes its samples on as they come, and cannot take them back. Its first
// reading is therefore a trial, which passes nothing on.
static struct session *read_functions(const char *const *paths,
                                      const struct session_request *request, GError **error)
{
    const bool is_trial = request->detail == CELLS_NONE;
    const struct session_request trial = {.filter = request->filter,
                                          .unit = request->unit,
                                          .symbols = request->symbols,
                                          .detail = CELLS_SUMS,
                                          .threads = request->threads,
                                          .progress = request->progress};
    g_autoptr(session_t) first = is_trial ? read_once(paths, &trial, false, NULL, NULL, NULL)
                                          : read_once(paths, request, false, NULL, NULL, error);
    const bool inlined = first && lacks_a_function(first);
    if (!is_trial && !inlined)
        return g_steal_pointer(&first);
    g_clear_pointer(&first, session_destroy);
    return read_once(paths, request, inlined, NULL, NULL, error);
}

struct session *session_create(const char *const *paths, const struct session_request *request,
                               GError **error)
{
    struct session *session = request->filter.functions && can_read_again(paths)
                                  ? read_functions(paths, request, error)
                                  : read_once(paths, request, false, NULL, NULL, error);
    if (session && catalog_is_crowded(&session->catalog))
        session = narrow_blocks(session, paths, error);
    for (guint i = 0; session && i < session->profiles->len; i++)
        profile_finish(session->profiles->pdata[i]);
    if (session)
        session_total(session);
    return session;
}

void session_destroy(struct session *session)
{
    struct catalog *catalog = &session->catalog;
    g_clear_pointer(&session->lookups, g_array_unref);
    g_ptr_array_unref(session->chain_warnings);
    g_ptr_array_unref(session->profiles);
    collections_clear(&session->collections);
    g_string_chunk_free(catalog->strings);
    for (size_t i = 0; i < G_N_ELEMENTS(catalog->blocks); i++)
        g_clear_pointer(&catalog->blocks[i], blocks_destroy);
    data_objects_destroy(catalog->objects);
    own_code_destroy(catalog->own);
    callchains_destroy(catalog->callchains);
    g_rc_box_release_full(session->names, shared_names_clear);
    threads_destroy(catalog->threads);
    vmas_destroy(session->vmas);
    g_free(session);
}
