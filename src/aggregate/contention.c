#include "aggregate/contention.h"

#include "base/order.h"

#define RECENT_BITS 12
#define SLICE_BITS 22 // Of a time in ns, so a slice is 4 ms.
#define SKETCH_BITS 14
#define FILTER_BITS 24
#define ACCESSES_MAX(all_samples) ((all_samples) ? 1000000U : 20000U)
#define KEY_WIDTH (offsetof(struct line_access, line) / sizeof(uint64_t))

struct line_users {
    uint32_t first_tid;
    bool used, shared;
};

struct last_access {
    uint32_t tag, tid;
};

// A sample of a shared line in one slice of time.
struct recent_access {
    uint64_t hash;  // Of the line and the slice.
    uint64_t bytes; // A bit for each that it used.
    uint32_t tid;
};

struct contention_sketch {
    struct recent_access recent[1 << RECENT_BITS];
    struct last_access last[1 << SKETCH_BITS]; // The last line and thread with each hash.
    uint8_t may_have[(1 << FILTER_BITS) / 8];  // Spares most looks at `lines`.
};

static void *create(const void *options)
{
    struct contention *contention = g_new(struct contention, 1);
    *contention = (struct contention){
        intern_table_create_with_values(KEY_WIDTH, sizeof(struct line_access) -
                                                       offsetof(struct line_access, line)),
        intern_table_create_with_values(2, sizeof(struct line_users)), false,
        *(const bool *)options, g_new0(struct contention_sketch, 1)};
    return contention;
}

static void destroy(void *self)
{
    struct contention *contention = self;
    intern_table_destroy(contention->line_accesses);
    intern_table_destroy(contention->lines);
    g_free(contention->sketch);
    g_free(contention);
}

static unsigned pick(const void *options, const struct batch *batch, uint8_t *picked)
{
    const bool all = *(const bool *)options || batch->traits->infers_access;
    unsigned count = 0;
    for (unsigned i = 0; i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        picked[count] = (uint8_t)i;
        count += sample_has(sample, HAS_ADDRESS) &
                 (all | sample->hitm | (sample->writes & sample->l1_miss));
    }
    return count;
}

static uint64_t hash_line(struct place_in_memory place)
{
    return (place.space * UINT64_C(0xff51afd7ed558ccd) + place.address / LINE_SIZE) *
           HASH_MULTIPLIER;
}

// The filter of a report is smaller, so that it stays in the cache.
static size_t filter_bit(const struct contention *contention, uint64_t hash)
{
    return (size_t)(hash >> (64 - FILTER_BITS + (contention->all_samples ? 0 : 4)));
}

static bool admits(struct contention *contention, const uint64_t *line, uint64_t hash, uint32_t tid)
{
    const uint32_t limit = ACCESSES_MAX(contention->all_samples);
    contention->crowded |= contention->line_accesses->count >= limit;
    uint8_t *bits = &contention->sketch->may_have[filter_bit(contention, hash) / 8];
    const uint8_t bit = (uint8_t)(1U << filter_bit(contention, hash) % 8);
    if (contention->crowded &&
        !(*bits & bit && intern_table_find(contention->lines, line) != INTERN_NONE)) {
        struct last_access *last = &contention->sketch->last[hash >> (64 - SKETCH_BITS)];
        const bool met = last->tag == (uint32_t)(hash >> SKETCH_BITS) && last->tid != tid;
        *last = (struct last_access){(uint32_t)(hash >> SKETCH_BITS), tid};
        if (!met || contention->line_accesses->count >= 4 * limit)
            return false;
    }
    *bits |= bit;
    return true;
}

// Each CPU's samples come in runs, so those of one slice need not follow each other.
static void count_meeting(struct contention_sketch *sketch, const struct sample *sample,
                          struct line_access *line_access)
{
    const uint64_t hash =
        (hash_line(line_access->place) + (sample->raw->time >> SLICE_BITS)) * HASH_MULTIPLIER;
    const uint64_t bytes = UINT64_MAX >> (LINE_SIZE - MIN(line_access->size, LINE_SIZE))
                                             << line_access->place.address % LINE_SIZE;
    struct recent_access *recent = &sketch->recent[hash >> (64 - RECENT_BITS)];
    if (recent->hash == hash && recent->tid != line_access->tid) {
        line_access->meetings++;
        line_access->overlaps += (recent->bytes & bytes) != 0;
    }
    *recent = (struct recent_access){hash, bytes, line_access->tid};
}

static void add_access(struct contention *contention, const struct batch *batch,
                       const struct sample *sample, struct line_access *line_access,
                       const uint64_t *line)
{
    const struct raw_sample *raw = sample->raw;
    if (!line_access->samples) {
        line_access->line = intern_table_add(contention->lines, line);
        struct line_users *users = intern_table_value(contention->lines, line_access->line);
        *users =
            (struct line_users){users->used ? users->first_tid : raw->tid, true,
                                users->shared || (users->used && users->first_tid != raw->tid)};
        line_access->thread_name = locator_thread_name(batch->locator, raw, raw->tid).id;
        line_access->object =
            data_objects_find_static(batch->catalog->objects, batch->locator, sample, DETAIL_BYTE);
        line_access->locator = batch->locator;
        line_access->time = line_access->first_time = raw->time;
        line_access->cpu = raw->cpu;
        line_access->size = MAX(sample->size, 1);
        line_access->precision = sample->precision;
    }
    if (((const struct line_users *)intern_table_value(contention->lines, line_access->line))
            ->shared)
        count_meeting(contention->sketch, sample, line_access);
    line_access->samples++;
    line_access->first_time = MIN(line_access->first_time, raw->time);
    line_access->last_time = MAX(line_access->last_time, raw->time);
    line_access->writes += sample->writes;
    line_access->hitm += sample->hitm;
    line_access->store_misses += sample->op == OP_STORE && sample->l1_miss;
    line_access->many_cpus |= line_access->cpu != raw->cpu;
    line_access->cost += (double)sample->cost * sample->weight;
}

static bool add_batch(void *self, const struct batch *batch, G_GNUC_UNUSED GError **error)
{
    struct contention *contention = self;
    uint64_t lines[BATCH_SIZE][2], hashes[BATCH_SIZE], keys[BATCH_SIZE][KEY_WIDTH];
    uint32_t indices[BATCH_SIZE];
    for (unsigned i = 0; i < batch->count; i++) {
        const struct site site = batch->sites[i];
        const struct place_in_memory place = locator_place(batch->locator, &batch->samples[i]);
        const uint32_t ids[] = {batch->samples[i].raw->tid, site.image->id};
        memcpy(keys[i],
               (uint64_t[]){place.space, place.address, 0, (uintptr_t)site.image, site.offset},
               sizeof *keys);
        memcpy(&keys[i][2], ids, sizeof ids);
        lines[i][0] = place.space;
        lines[i][1] = place.address / LINE_SIZE;
        hashes[i] = hash_line(place);
        __builtin_prefetch(&contention->sketch->may_have[filter_bit(contention, hashes[i]) / 8]);
    }
    // These only bring the entries into the cache, with their misses overlapped.
    if (!contention->crowded) {
        intern_table_find_all(contention->lines, *lines, batch->count, indices);
        intern_table_find_all(contention->line_accesses, *keys, batch->count, indices);
    }
    for (unsigned i = 0; i < batch->count; i++) {
        if (!admits(contention, lines[i], hashes[i], batch->samples[i].raw->tid))
            continue;
        const uint32_t index = intern_table_add(contention->line_accesses, keys[i]);
        add_access(contention, batch, &batch->samples[i],
                   (void *)intern_table_get(contention->line_accesses, index), lines[i]);
    }
    return true;
}

const struct collector contention_collector = {NEEDS_VMAS, true,      create,
                                               destroy,    add_batch, .pick_in_order = pick};

static int compare_accesses(const void *left, const void *right)
{
    const struct line_access *a = *(struct line_access *const *)left,
                             *b = *(struct line_access *const *)right;
    // Each recording's images have higher ids than those of the one before.
    if (a->locator != b->locator)
        return ORDER(a->image_id, b->image_id);
    return ORDER(a->place.space, b->place.space) ?: ORDER(a->place.address, b->place.address) ?: ORDER(a->tid, b->tid)
               ?: ORDER(a->image_id, b->image_id) ?: ORDER(a->site.offset, b->site.offset);
}

GPtrArray *contention_shared_accesses(const struct contention *contention)
{
    GPtrArray *line_accesses = g_ptr_array_new();
    for (uint32_t i = 0; i < contention->line_accesses->count; i++) {
        struct line_access *line_access = (void *)intern_table_get(contention->line_accesses, i);
        if (((const struct line_users *)intern_table_value(contention->lines, line_access->line))
                ->shared)
            g_ptr_array_add(line_accesses, line_access);
    }
    g_ptr_array_sort(line_accesses, compare_accesses);
    return line_accesses;
}

const struct object *line_access_object(const struct line_access *line_access,
                                        struct data_objects *objects)
{
    // Only private memory is on the heap, and there the space is the pid.
    const struct raw_sample raw = {.time = line_access->time,
                                   .timestamp = line_access->time,
                                   .pid = (uint32_t)line_access->place.space};
    return data_objects_name(objects, line_access->place.space < KERNEL_PID
                                          ? data_objects_find_heap(objects, line_access->locator,
                                                                   &raw, line_access->place.address,
                                                                   line_access->object)
                                          : line_access->object);
}
