#include "tests/unit/planted_samples.h"

#include "tests/unit/unit.h"

unsigned planted_below(const struct planted *planted, unsigned limit)
{
    return g_rand_int(planted->random) % limit;
}

static void map(const struct planted *planted, uint32_t pid, const char *name, uint64_t start)
{
    const struct sideband record = {SIDEBAND_MAP,
                                    .pid = pid,
                                    .tid = pid,
                                    .name = name,
                                    .start = start,
                                    .length = start == CODE ? 4096 : MAPPING_SIZE,
                                    .executable = start == CODE};
    CU_ASSERT(history_apply(planted->history, &record, NULL));
}

static void plant_sample(const struct planted *planted, unsigned i)
{
    struct raw_sample *raw = &planted->raws[i];
    *raw = (struct raw_sample){.position = i + 1, .misc = PERF_RECORD_MISC_USER};
    raw->time = raw->timestamp = START_TIME + UINT64_C(300000000) * i / planted->count;
    raw->pid = raw->tid = FIRST_PID + planted_below(planted, 2);
    raw->ip = CODE + planted_below(planted, SITES);

    struct sample *sample = &planted->samples[i];
    *sample = (struct sample){.raw = raw, .ip = raw->ip, .level = LEVEL_L1, .page_size = 4096};
    sample->has = HAS_ADDRESS | HAS_L1_MISS | HAS_TLB_MISS;
    sample->weight = 1 + planted_below(planted, 1000);
    sample->address = DATA + planted_below(planted, 2 * MAPPING_SIZE);
    sample->writes = !planted_below(planted, 3);
    sample->op = sample->writes ? OP_STORE : OP_LOAD;
    sample->tlb_miss = !planted_below(planted, 4);
    sample->l1_miss = planted_below(planted, 2);
    if (sample->l1_miss) {
        sample->level = LEVEL_L3;
        sample_set_metric(sample, METRIC_DC_MISS, 1 + planted_below(planted, 100));
        sample_add_cost(sample, sample->metrics[METRIC_DC_MISS]);
    }
}

struct planted *planted_create(guint32 seed, unsigned count)
{
    static const struct symbol_options no_options;
    struct planted *planted = g_new(struct planted, 1);
    *planted = (struct planted){g_rand_new_with_seed(seed),
                                count,
                                g_new(struct raw_sample, count),
                                g_new(struct sample, count),
                                g_new0(bool, count),
                                .recording = recording_create(),
                                .images = images_create(),
                                .vmas = vmas_create()};
    planted->recording->first_time = START_TIME;
    struct catalog *catalog = &planted->catalog;
    catalog->threads = threads_create();
    catalog->resolver = resolver_create(planted->images, &no_options);
    catalog->own = own_code_create(catalog->resolver, NULL);
    catalog->objects = data_objects_create(catalog->resolver, catalog->own);
    planted->history =
        history_create(planted->recording, planted->images, catalog->threads, planted->vmas);
    for (uint32_t pid = FIRST_PID; pid < FIRST_PID + 2; pid++) {
        map(planted, pid, "/nonexistent/program", CODE);
        map(planted, pid, "[heap]", DATA);
        map(planted, pid, "//anon", DATA + MAPPING_SIZE);
    }
    planted->locator = locator_create(planted->history);
    for (unsigned i = 0; i < count; i++)
        plant_sample(planted, i);
    return planted;
}

void planted_destroy(struct planted *planted)
{
    locator_destroy(planted->locator);
    history_destroy(planted->history);
    data_objects_destroy(planted->catalog.objects);
    own_code_destroy(planted->catalog.own);
    resolver_destroy(planted->catalog.resolver);
    threads_destroy(planted->catalog.threads);
    vmas_destroy(planted->vmas);
    images_destroy(planted->images);
    recording_destroy(planted->recording);
    g_free(planted->hidden);
    g_free(planted->samples);
    g_free(planted->raws);
    g_rand_free(planted->random);
    g_free(planted);
}

static void add_batch(const struct planted *planted, const struct traits *traits,
                      const struct collection *collection, unsigned first, unsigned count)
{
    static const uint32_t no_callers[BATCH_SIZE];
    struct sample picked[BATCH_SIZE];
    struct site sites[BATCH_SIZE];
    struct batch batch = {.count = count,
                          .samples = planted->samples + first,
                          .sites = sites,
                          .callchains = no_callers,
                          .hidden = planted->hidden + first,
                          .raws = planted->raws + first,
                          .traits = traits,
                          .catalog = &planted->catalog,
                          .locator = planted->locator};
    locator_sites(planted->locator, batch.samples, count, sites);
    if (collection->collector->pick_in_order) {
        uint8_t indices[BATCH_SIZE];
        batch.count = collection->collector->pick_in_order(collection->options, &batch, indices);
        for (unsigned i = 0; i < batch.count; i++) {
            picked[i] = batch.samples[indices[i]];
            sites[i] = sites[indices[i]];
        }
        batch.samples = picked;
    }
    CU_ASSERT(collection->collector->add_batch(collection->result, &batch, NULL));
}

struct profile *planted_collect(const struct planted *planted, unsigned ways,
                                const struct collector *collector, const void *options)
{
    static const struct cells_options whole = {.detail = CELLS_WHOLE};
    struct collections wanted = {0};
    collections_add(&wanted, &cells_collector, &whole);
    if (collector)
        collections_add(&wanted, collector, options);
    g_autoptr(GPtrArray) profiles = g_ptr_array_new();
    while (profiles->len < ways) {
        struct profile *profile = profile_create(&planted->traits, &wanted);
        if (collector && collector->spans_profiles)
            profile->collections.list[1].result = collector->create(options);
        g_ptr_array_add(profiles, profile);
    }
    for (unsigned first = 0, count; first < planted->count; first += count) {
        const unsigned sampled = planted->count - planted->timed,
                       end = first < sampled ? sampled : planted->count;
        count = 1 + planted_below(planted, MIN(BATCH_SIZE, end - first));
        struct profile *owner = profiles->pdata[planted_below(planted, ways)];
        struct profile *profile =
            first < sampled ? owner : profile_join(owner, &(struct traits){.kind = PROFILE_TIMED});
        profile->outcomes[OUTCOME_USED] += count;
        for (size_t i = 0; wanted.list[i].collector; i++) {
            const struct collector *each = wanted.list[i].collector;
            if (collector_takes(each, profile->traits.kind))
                add_batch(planted, &profile->traits,
                          &(each->spans_profiles ? owner : profile)->collections.list[i], first,
                          count);
        }
    }
    while (profiles->len > 1) {
        struct profile *from =
            g_ptr_array_steal_index(profiles, planted_below(planted, profiles->len));
        profile_absorb(profiles->pdata[planted_below(planted, profiles->len)], from);
        profile_destroy(from);
    }
    return profiles->pdata[0];
}
