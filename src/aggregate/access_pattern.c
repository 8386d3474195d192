#include "aggregate/access_pattern.h"

#include "base/order.h"

#define NEAR_CODE 256 // Instructions within this many bytes are taken to be in one loop.

// Most instructions are sampled too seldom to have a pattern. So past this many tracks, a new one
// begins only at its SAMPLES_TO_TRACK-th sample, and its pattern lacks the earlier ones.
#define TRACKS_FREE 20000
#define SAMPLES_TO_TRACK 8
#define SAMPLE_COUNT_BITS 21
#define THREAD_SLOTS 1024

// One thread at one instruction. Its key in the table is an image, an offset and a tid.
struct track {
    struct access_pattern pattern;
    uint64_t address, time; // Of the last sample that had an address.
    uint64_t value;         // The last address or loaded value.
    int32_t step;           // Of the last timed load.
    uint16_t burst;         // Likewise.
    uint32_t votes;         // For `pattern.stride`, in Boyer and Moore's majority vote.
};

struct tracks {
    struct intern_table *table;
    uint8_t *sample_counts; // By a key's hash. NULL until the table has TRACKS_FREE entries.
    uint64_t last_times[THREAD_SLOTS]; // Of each thread's latest sample, by its tid.
};

static void *create(G_GNUC_UNUSED const void *options)
{
    return g_memdup2(&(struct tracks){intern_table_create_with_values(3, sizeof(struct track))},
                     sizeof(struct tracks));
}

static void destroy(void *self)
{
    intern_table_destroy(((struct tracks *)self)->table);
    g_free(((struct tracks *)self)->sample_counts);
    g_free(self);
}

static unsigned pick(G_GNUC_UNUSED const void *options, const struct batch *batch, uint8_t *picked)
{
    const bool wanted = batch->traits->infers_access || batch->traits->kind == PROFILE_TIMED;
    unsigned count = 0;
    for (unsigned i = 0; wanted && i < batch->count; i++) {
        picked[count] = (uint8_t)i;
        count += batch->samples[i].op != OP_UNKNOWN;
    }
    return count;
}

static void add_timed_load(struct track *track, const struct sample *sample)
{
    struct access_pattern *pattern = &track->pattern;
    pattern->timed++;
    pattern->bursts += sample->burst && sample->burst != track->burst;
    track->burst = sample->burst;
    pattern->misses += sample->l1_miss;
    pattern->pointers += sample->follows_pointer;
    const int64_t step = sample_has(sample, HAS_STEP) ? sample->step : 0;
    const uint32_t length = (uint32_t)ABS(step);
    // A step that did not fit is stored as the largest, and only seems to repeat.
    if (step && step == track->step && length < INT32_MAX) {
        pattern->repeats++;
        if (!track->votes)
            pattern->stride = length;
        track->votes = length == pattern->stride ? track->votes + 1 : track->votes - 1;
    }
    track->step = (int32_t)step;
}

static bool is_next_tick(uint64_t before, const struct raw_sample *raw)
{
    return raw->time - before < raw->period + raw->period / 2;
}

static void add_sample(struct track *track, const struct sample *sample)
{
    struct access_pattern *pattern = &track->pattern;
    const uint64_t address = sample->address, time = sample->raw->time;
    pattern->samples++;
    pattern->divides |= sample->divides;
    if (!sample_has(sample, HAS_ADDRESS | HAS_VALUE) || !address)
        return;
    pattern->varying |= track->value ? track->value ^ address : 0;
    track->value = address;
    if (!sample_has(sample, HAS_ADDRESS))
        return;
    // A string instruction leaves no gaps, wherever it happens to be interrupted.
    pattern->size = sample->repeats ? LINE_SIZE : sample->size;
    pattern->bytes |= (pattern->size < LINE_SIZE ? (UINT64_C(1) << pattern->size) - 1 : UINT64_MAX)
                      << address % LINE_SIZE;
    pattern->lowest = MIN(pattern->lowest ?: address, address);
    pattern->highest = MAX(pattern->highest, address);
    if (track->address && time > track->time) {
        pattern->pairs++;
        pattern->rising += address > track->address;
        pattern->falling += address < track->address;
        const uint64_t bytes = MAX(address, track->address) - MIN(address, track->address);
        pattern->fast += bytes >= time - track->time;
        struct movement *sum = &pattern->movements[address < track->address];
        if (is_next_tick(track->time, sample->raw))
            *sum =
                (struct movement){sum->pairs + 1, sum->bytes + bytes, sum->ns + time - track->time};
    }
    track->address = address;
    track->time = time;
}

static bool earns_track(struct tracks *tracks, struct site site, uint32_t tid)
{
    if (tracks->table->count < TRACKS_FREE)
        return true;
    tracks->sample_counts = tracks->sample_counts ?: g_malloc0(1 << SAMPLE_COUNT_BITS);
    const uint64_t hash =
        (site.offset + ((uint64_t)site.image->id << 48) + ((uint64_t)tid << 28)) * HASH_MULTIPLIER;
    uint8_t *seen = &tracks->sample_counts[hash >> (64 - SAMPLE_COUNT_BITS)];
    *seen = (uint8_t)MIN(*seen + 1, SAMPLES_TO_TRACK);
    return *seen == SAMPLES_TO_TRACK;
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    struct tracks *tracks = self;
    const bool timed = batch->traits->kind == PROFILE_TIMED;
    uint64_t keys[BATCH_SIZE][3] = {0};
    uint32_t indices[BATCH_SIZE];
    for (unsigned i = 0; i < batch->count; i++)
        memcpy(keys[i],
               (uint64_t[]){(uintptr_t)batch->sites[i].image, batch->sites[i].offset,
                            batch->samples[i].raw->tid},
               sizeof *keys);
    intern_table_find_all(tracks->table, *keys, batch->count, indices);
    for (unsigned i = 0; i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        uint64_t *last_time = &tracks->last_times[sample->raw->tid % THREAD_SLOTS];
        const bool after_access = !timed && is_next_tick(*last_time, sample->raw);
        *last_time = timed ? *last_time : sample->raw->time;
        // An earlier sample of this batch may have begun its track.
        if (indices[i] == INTERN_NONE &&
            (indices[i] = intern_table_find(tracks->table, keys[i])) == INTERN_NONE) {
            if (!timed && !earns_track(tracks, batch->sites[i], sample->raw->tid))
                continue;
            indices[i] = intern_table_add(tracks->table, keys[i]);
        }
        struct track *track = intern_table_value(tracks->table, indices[i]);
        track->pattern.after_access += after_access;
        if (!timed && !track->address && sample_has(sample, HAS_ADDRESS))
            locator_statics(batch->locator, &(struct data_access){sample->raw, sample->address}, 1,
                            &track->pattern.variables);
        if (timed)
            add_timed_load(track, sample);
        else
            add_sample(track, sample);
    }
    return true;
}

const struct collector access_pattern_collector = {.needs = NEEDS_TIMED_LOADS,
                                                   .spans_profiles = true,
                                                   .create = create,
                                                   .destroy = destroy,
                                                   .add_batch = add_batch,
                                                   .pick_in_order = pick};

static void add_pattern(struct access_pattern *sum, const struct access_pattern *own)
{
    if (!sum->highest)
        memcpy(sum->variables, own->variables, sizeof sum->variables);
    sum->samples += own->samples;
    sum->pairs += own->pairs;
    sum->rising += own->rising;
    sum->falling += own->falling;
    sum->fast += own->fast;
    sum->after_access += own->after_access;
    for (size_t i = 0; i < G_N_ELEMENTS(sum->movements); i++) {
        sum->movements[i].pairs += own->movements[i].pairs;
        sum->movements[i].bytes += own->movements[i].bytes;
        sum->movements[i].ns += own->movements[i].ns;
    }
    sum->varying |= own->varying;
    sum->bytes |= own->bytes;
    sum->lowest = MIN(sum->lowest ?: own->lowest, own->lowest ?: sum->lowest);
    sum->highest = MAX(sum->highest, own->highest);
    sum->size = MAX(sum->size, own->size);
    sum->divides |= own->divides;
    sum->timed += own->timed;
    sum->bursts += own->bursts;
    sum->misses += own->misses;
    sum->pointers += own->pointers;
    sum->repeats += own->repeats;
}

// Both the sum of the sizes and the bytes that were touched may be too high: the first where two
// instructions use one member, the second where the stride is no multiple of a line.
static unsigned count_bytes_used(const struct intern_table *tracks, struct site site,
                                 const struct access_pattern *pattern)
{
    g_autoptr(intern_table_t) counted = intern_table_create(1);
    uint64_t bytes = 0;
    unsigned sizes = 0;
    for (uint32_t i = 0; i < tracks->count; i++) {
        const uint64_t *key = intern_table_get(tracks, i);
        const struct access_pattern *other =
            &((const struct track *)intern_table_value(tracks, i))->pattern;
        if (key[0] != (uintptr_t)site.image || key[1] - site.offset + NEAR_CODE > 2UL * NEAR_CODE ||
            !other->highest || other->lowest > pattern->highest || other->highest < pattern->lowest)
            continue;
        const uint32_t known = counted->count;
        sizes += intern_table_add(counted, &key[1]) == known ? other->size : 0;
        bytes |= other->bytes;
    }
    return MIN(sizes, (unsigned)__builtin_popcountll(bytes));
}

struct access_pattern access_pattern_of(const void *collected, struct site site)
{
    const struct intern_table *tracks = ((const struct tracks *)collected)->table;
    struct access_pattern sum = {0};
    uint32_t votes = 0;
    for (uint32_t i = 0; i < tracks->count; i++) {
        const uint64_t *key = intern_table_get(tracks, i);
        const struct track *track = intern_table_value(tracks, i);
        if (key[0] != (uintptr_t)site.image || key[1] != site.offset)
            continue;
        add_pattern(&sum, &track->pattern);
        if (track->votes > votes && track->votes >= track->pattern.repeats / 2) {
            votes = track->votes;
            sum.stride = track->pattern.stride;
        }
    }
    sum.bytes_used = count_bytes_used(tracks, site, &sum);
    return sum;
}
