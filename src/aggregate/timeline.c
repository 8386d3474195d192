#include "aggregate/timeline.h"

#define THREAD_SITES_MAX 100000
#define LENGTH_LEAST 1000000
// Where no sample has a cost, they count alike. Otherwise this is too small to matter.
#define WEIGHT_WITHOUT_COST 1e-12

// A key of `sites` is the interval's index, doubled and plus one for samples with a cost; an image;
// and an offset.
struct site_sum {
    uint64_t sum;   // The weighted cost, or for samples without one their number.
    uint64_t first; // The complement of its first sample's position.
};

static void interval_clear(void *interval)
{
    packed_tally_clear(&((struct interval *)interval)->tally);
}

static GArray *intervals_create(void)
{
    GArray *intervals = g_array_new(false, true, sizeof(struct interval));
    g_array_set_clear_func(intervals, interval_clear);
    return intervals;
}

static void *create(const void *options)
{
    struct timeline *timeline = g_new(struct timeline, 1);
    *timeline = (struct timeline){
        options, ((const struct timeline_options *)options)->length ?: LENGTH_LEAST,
        intervals_create(), intern_table_create_with_values(3, sizeof(struct site_sum))};
    return timeline;
}

static void destroy(void *self)
{
    struct timeline *timeline = self;
    g_array_unref(timeline->intervals);
    intern_table_destroy(timeline->sites);
    g_free(timeline);
}

static struct interval *interval_at(struct timeline *timeline, uint64_t index)
{
    if (index >= timeline->intervals->len)
        g_array_set_size(timeline->intervals, (guint)index + 1);
    return &g_array_index(timeline->intervals, struct interval, index);
}

static void add_to_site(struct site_sum *into, struct site_sum more)
{
    *into = (struct site_sum){into->sum + more.sum, MAX(into->first, more.first)};
}

static void add_to_sites(const struct timeline *timeline, const uint64_t *keys,
                         const struct site_sum *sums, unsigned count)
{
    uint32_t indices[BATCH_SIZE];
    intern_table_add_all(timeline->sites, keys, count, indices);
    for (unsigned i = 0; i < count; i++)
        add_to_site(intern_table_value(timeline->sites, indices[i]), sums[i]);
}

// The length of `from` divides the other's. The two may share their table of sites.
static void move_all(struct timeline *timeline, struct timeline *from)
{
    const uint64_t ratio = timeline->length / from->length;
    for (guint i = 0; i < from->intervals->len; i++) {
        struct interval *part = interval_at(from, i), *whole = interval_at(timeline, i / ratio);
        packed_tally_move(&whole->tally, &part->tally, NULL);
        wide_add(&whole->kernel_cost, part->kernel_cost);
        whole->kernel_samples += part->kernel_samples;
    }
    const uint32_t count = intern_table_rewind(from->sites);
    for (uint32_t first = 0; first < count; first += BATCH_SIZE) {
        const unsigned size = MIN(count - first, BATCH_SIZE);
        uint64_t keys[BATCH_SIZE][3];
        struct site_sum sums[BATCH_SIZE];
        for (unsigned i = 0; i < size; i++) {
            memcpy(keys[i], intern_table_get(from->sites, first + i), sizeof *keys);
            keys[i][0] = keys[i][0] / 2 / ratio * 2 + keys[i][0] % 2;
            sums[i] = *(const struct site_sum *)intern_table_value(from->sites, first + i);
        }
        add_to_sites(timeline, *keys, sums, size);
    }
    timeline->overflowed |= from->overflowed;
    g_array_set_size(from->intervals, 0);
}

// 1 ms, 5 ms, 10 ms, 50 ms and so on: each divides the next.
static void coarsen(struct timeline *timeline)
{
    struct timeline finer = *timeline;
    uint64_t leading = finer.length;
    while (leading >= 10)
        leading /= 10;
    timeline->length *= leading == 1 ? 5 : 2;
    timeline->intervals = intervals_create();
    move_all(timeline, &finer);
    g_array_unref(finer.intervals);
}

static void merge(void *self, void *from)
{
    struct timeline *timeline = self;
    while (timeline->length < ((struct timeline *)from)->length)
        coarsen(timeline);
    move_all(timeline, from);
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    struct timeline *timeline = self;
    if (!batch->count)
        return true;
    const uint64_t start = locator_recording(batch->locator)->first_time + timeline->options->start;
    uint64_t latest = start;
    bool any = false;
    for (unsigned i = 0; i < batch->count; i++) {
        latest = MAX(latest, batch->hidden[i] ? 0 : batch->samples[i].raw->time);
        any |= !batch->hidden[i];
    }
    while (!timeline->options->length &&
           (latest - start) / timeline->length >= timeline->options->most)
        coarsen(timeline);
    timeline->overflowed |= (latest - start) / timeline->length >= INTERVALS_MAX;
    if (!any || timeline->overflowed)
        return true;
    interval_at(timeline, (latest - start) / timeline->length);

    struct packed_tally unwanted = {0}, *tallies[BATCH_SIZE];
    uint64_t keys[BATCH_SIZE][3];
    struct site_sum sums[BATCH_SIZE];
    unsigned count = 0;
    for (unsigned i = 0; i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        const struct site site = batch->sites[i];
        tallies[i] = &unwanted;
        if (batch->hidden[i])
            continue;
        const uint64_t index = (MAX(sample->raw->time, start) - start) / timeline->length;
        struct interval *interval = interval_at(timeline, index);
        tallies[i] = &interval->tally;
        interval->kernel_samples += site.image->kernel;
        wide_add_product(&interval->kernel_cost, site.image->kernel ? sample->cost : 0,
                         sample->weight);
        memcpy(keys[count],
               (uint64_t[]){2 * index + (sample->cost > 0), (uintptr_t)site.image, site.offset},
               sizeof *keys);
        sums[count] =
            (struct site_sum){MAX(sample->cost * sample->weight, 1), ~sample->raw->position};
        count += (sample->cost > 0) | !interval->tally.sums.cost;
    }
    packed_tally_add_all(tallies, batch->samples, batch->count, NULL);
    packed_tally_clear(&unwanted);
    add_to_sites(timeline, *keys, sums, count);
    return true;
}

static bool is_large(const void *self)
{
    return ((const struct timeline *)self)->sites->count > THREAD_SITES_MAX;
}

// Gives both the same intervals.
static void align(void *self, void *joined)
{
    struct timeline *a = self, *b = joined;
    while (a->length != b->length)
        coarsen(a->length < b->length ? a : b);
    const guint count = MAX(a->intervals->len, b->intervals->len);
    g_array_set_size(a->intervals, count);
    g_array_set_size(b->intervals, count);
    a->overflowed |= b->overflowed;
}

const struct collector timeline_collector = {NEEDS_NAME_FILTER | NEEDS_TIMED_LOADS,
                                             false,
                                             create,
                                             destroy,
                                             add_batch,
                                             merge,
                                             is_large,
                                             .align = align};

void timeline_add_interval(struct tally *tally, const struct profile *profile, guint index)
{
    FOR_EACH_JOINED (each, profile) {
        const GArray *intervals = timeline_of(each)->intervals;
        if (index < intervals->len)
            tally_add_packed(tally_join(tally, each->traits.kind),
                             &g_array_index(intervals, struct interval, index).tally);
    }
}

double interval_kernel_share(const struct interval *interval)
{
    const struct sums *sums = &interval->tally.sums;
    return (wide_value(interval->kernel_cost) + WEIGHT_WITHOUT_COST * interval->kernel_samples) /
           (wide_value(sums->weighted_cost) + WEIGHT_WITHOUT_COST * sums->samples);
}

const struct function **timeline_top_functions(const struct timeline *timeline,
                                               struct resolver *resolver)
{
    // Here `first` is of the function's last site to appear, and the earlier of those wins a tie.
    g_autoptr(intern_table_t) functions =
        intern_table_create_with_values(2, sizeof(struct site_sum));
    for (uint32_t i = 0; i < timeline->sites->count; i++) {
        const uint64_t *key = intern_table_get(timeline->sites, i);
        if (key[0] % 2 !=
            (g_array_index(timeline->intervals, struct interval, key[0] / 2).tally.sums.cost > 0))
            continue;
        const struct site site = site_of_key(key + 1);
        const struct site_sum *own = intern_table_value(timeline->sites, i);
        add_to_site(
            intern_table_at(functions,
                            (uint64_t[]){key[0] / 2, (uintptr_t)resolver_function(resolver, site)}),
            (struct site_sum){own->sum, ~own->first});
    }
    const struct function **leaders = g_new0(const struct function *, timeline->intervals->len + 1);
    g_autofree struct site_sum *best = g_new0(struct site_sum, timeline->intervals->len + 1);
    for (uint32_t i = 0; i < functions->count; i++) {
        const uint64_t *key = intern_table_get(functions, i);
        const struct site_sum *own = intern_table_value(functions, i), *other = &best[key[0]];
        if (own->sum > other->sum || (own->sum == other->sum && own->first < other->first)) {
            best[key[0]] = *own;
            leaders[key[0]] = (const void *)(uintptr_t)key[1];
        }
    }
    return leaders;
}
