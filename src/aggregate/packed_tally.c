#include "aggregate/packed_tally.h"

#include "base/cursor.h"

// An entry of the log is a word of flags, the weight if that has changed, and 16 bits for each
// metric that the sample has. The flags are a bit for each enum count, a bit for each metric, and
// the number of a timed load's burst. An entry that IS_SUM stands for several samples: it has a
// count, and then the sum of their weights and the weighted sum of each metric, in 64 bits each.
#define METRICS_SHIFT COUNT_KINDS
#define BURST_SHIFT (METRICS_SHIFT + METRIC_COUNT)
#define ALL_METRICS (HAS_METRIC(METRIC_COUNT) - 1)
#define IS_SUM (1U << 30)
#define HAS_WEIGHT (1U << 31)
#define ENTRY_SIZE_MAX (2 * sizeof(uint32_t) + METRIC_COUNT * sizeof(uint16_t))
G_STATIC_ASSERT((uint64_t)BURST_NUMBERS << BURST_SHIFT < IS_SUM);

#define POOLED_SIZE 32
#define LOG_SIZE_MAX 8192
#define UNPACKED_SIZE 4096 // What a tally with its histograms typically takes.

static void free_log(struct packed_tally *tally)
{
    if (tally->room > POOLED_SIZE)
        g_free(tally->log);
    *tally = (struct packed_tally){.sums = tally->sums, .unpacked = tally->unpacked};
}

void packed_tally_clear(struct packed_tally *tally)
{
    if (tally->unpacked)
        tally_clear(tally->unpacked);
    g_free(tally->unpacked);
    free_log(tally);
    *tally = (struct packed_tally){0};
}

static inline uint32_t flags_of(const struct sample *sample)
{
    const unsigned load = sample->op == OP_LOAD, store = sample->op == OP_STORE,
                   missed = sample->l1_miss;
    const unsigned plain_hit = (sample->level == LEVEL_L1) & !sample->tlb_miss & !sample->locked;
    return load << COUNT_LOADS | store << COUNT_STORES | (load & missed) << COUNT_LOAD_MISSES |
           (store & missed) << COUNT_STORE_MISSES |
           (unsigned)sample_has(sample, HAS_L1_MISS) << COUNT_L1_KNOWN |
           (unsigned)sample->tlb_miss << COUNT_TLB_MISSES |
           (unsigned)sample_has(sample, HAS_TLB_MISS) << COUNT_TLB_KNOWN |
           plain_hit << COUNT_PLAIN_HITS | (unsigned)sample->locked << COUNT_LOCKED |
           (unsigned)sample->misaligned << COUNT_MISALIGNED |
           (sample->has & ALL_METRICS) << METRICS_SHIFT | (unsigned)sample->burst << BURST_SHIFT;
}

static inline unsigned metrics_in(uint32_t flags)
{
    return flags >> METRICS_SHIFT & ALL_METRICS;
}

// Adds `count` samples with the same flags, whose weights add up to `weight`.
static void add_counts(struct tally *tally, uint32_t flags, uint32_t count, uint64_t weight)
{
    for (unsigned kind = 0; kind < COUNT_KINDS; kind++)
        tally->counts[kind] += (flags >> kind & 1) * count;
    struct op_weights *weights = flags & 1U << COUNT_STORES ? &tally->stores : &tally->loads;
    weights->all += weight;
    weights->known[CACHE_L1] += (flags >> COUNT_L1_KNOWN & 1) * weight;
    weights->known[CACHE_TLB] += (flags >> COUNT_TLB_KNOWN & 1) * weight;
    weights->missed[CACHE_L1] +=
        ((flags >> COUNT_LOAD_MISSES | flags >> COUNT_STORE_MISSES) & 1) * weight;
    weights->missed[CACHE_TLB] += (flags >> COUNT_TLB_MISSES & 1) * weight;
    if (flags >> BURST_SHIFT)
        bursts_add(tally_make_bursts(tally), flags >> BURST_SHIFT, count,
                   (flags >> COUNT_LOAD_MISSES & 1) * count);
}

static inline void add_metric(struct tally *tally, uint32_t flags, enum metric metric,
                              uint32_t value, uint32_t weight)
{
    if (distribution_has_only_sums(&tally->metrics[metric]))
        distribution_add_to_sums(&tally->metrics[metric], value, weight);
    else
        distribution_add(&tally->metrics[metric], value, weight);
    if (metric == METRIC_LOAD_LATENCY && flags & 1U << COUNT_PLAIN_HITS)
        wide_add_product(&tally->hit_latency, value, weight);
}

// Reads the start of the entry at `*at`, and moves on to its metrics. Returns its flags.
static inline uint32_t read_entry(const struct packed_tally *packed, size_t *at, uint32_t *weight)
{
    uint32_t flags;
    memcpy(&flags, packed->log + *at, sizeof flags);
    *at += sizeof flags;
    if (flags & HAS_WEIGHT) {
        memcpy(weight, packed->log + *at, sizeof *weight);
        *at += sizeof *weight;
    }
    return flags & ~HAS_WEIGHT;
}

static inline uint16_t read_metric(const struct packed_tally *packed, size_t *at)
{
    uint16_t value;
    memcpy(&value, packed->log + *at, sizeof value);
    *at += sizeof value;
    return value;
}

// Reads the rest of an entry that IS_SUM. Only its count and its sums are set.
static struct running_sums read_sums(const struct packed_tally *packed, size_t *at, uint32_t flags)
{
    struct cursor cursor = cursor_over(packed->log + *at, packed->size - *at);
    struct running_sums sums = {.count = cursor_u32(&cursor)};
    sums.weight = cursor_u64(&cursor);
    for (unsigned left = metrics_in(flags); left; left &= left - 1)
        sums.weighted[__builtin_ctz(left)] = cursor_u64(&cursor);
    *at = packed->size - cursor_left(&cursor);
    return sums;
}

static void unpack_sums(struct tally *tally, uint32_t flags, struct running_sums sums)
{
    add_counts(tally, flags & ~IS_SUM, sums.count, sums.weight);
    for (unsigned left = metrics_in(flags); left; left &= left - 1) {
        const unsigned metric = (unsigned)__builtin_ctz(left);
        distribution_merge(&tally->metrics[metric],
                           &(struct distribution){.count = sums.count,
                                                  .weight = sums.weight,
                                                  .weighted_sum = {sums.weighted[metric]}});
    }
    if (flags & 1U << COUNT_PLAIN_HITS)
        wide_add(&tally->hit_latency, (struct wide){sums.weighted[METRIC_LOAD_LATENCY]});
}

static void unpack_log(struct tally *tally, const struct packed_tally *packed)
{
    uint32_t weight = 0, run_flags = 0, run_count = 0;
    uint64_t run_weight = 0;
    for (size_t at = 0; at < packed->size;) {
        const uint32_t flags = read_entry(packed, &at, &weight);
        if (flags & IS_SUM) {
            unpack_sums(tally, flags, read_sums(packed, &at, flags));
            continue;
        }
        if (flags != run_flags && run_count) {
            add_counts(tally, run_flags, run_count, run_weight);
            run_weight = run_count = 0;
        }
        run_flags = flags;
        run_count++;
        run_weight += weight;
        for (unsigned left = metrics_in(flags); left; left &= left - 1)
            add_metric(tally, flags, (enum metric)__builtin_ctz(left), read_metric(packed, &at),
                       weight);
    }
    add_counts(tally, run_flags, run_count, run_weight);
}

static struct tally *unpacked_of(struct packed_tally *tally)
{
    return tally->unpacked ?: (tally->unpacked = g_new0(struct tally, 1));
}

static void grow_log(struct packed_tally *tally, size_t room, GStringChunk *pool)
{
    const bool pooled = pool && room <= POOLED_SIZE;
    room = pooled ? POOLED_SIZE : MAX(room, POOLED_SIZE + 1);
    if (pooled) {
        static const char zeros[POOLED_SIZE];
        tally->log = (uint8_t *)g_string_chunk_insert_len(pool, zeros, POOLED_SIZE - 1);
    } else if (tally->room == POOLED_SIZE) {
        tally->log = memcpy(g_malloc(room), tally->log, tally->size);
    } else {
        tally->log = g_realloc(tally->log, room);
    }
    tally->room = (uint16_t)room;
}

// Returns by how many bytes it has grown.
static size_t make_room(struct packed_tally *tally, size_t more, GStringChunk *pool)
{
    size_t grown = 0;
    if (tally->size + more > LOG_SIZE_MAX) {
        grown = tally->unpacked ? 0 : UNPACKED_SIZE;
        unpack_log(unpacked_of(tally), tally);
        tally->size = 0;
        tally->weight = 0;
    }
    if (tally->size + more > tally->room) {
        const size_t room = MIN(MAX(tally->size + more + 4, 3 * (size_t)tally->size), LOG_SIZE_MAX);
        grown += room - tally->room;
        grow_log(tally, room, pool);
    }
    return grown;
}

static void add_unpacked(struct tally *tally, const struct sample *sample)
{
    const uint32_t flags = flags_of(sample);
    add_counts(tally, flags, 1, sample->weight);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (sample_has(sample, HAS_METRIC(metric)))
            add_metric(tally, flags, metric, sample->metrics[metric], sample->weight);
    }
}

// Every field is written, and those that are absent are then written over. That needs no branch.
static inline void append(struct packed_tally *tally, const struct sample *sample)
{
    const bool new_weight = sample->weight != tally->weight;
    const uint32_t start[] = {flags_of(sample) | (new_weight ? HAS_WEIGHT : 0), sample->weight};
    uint8_t *const log = tally->log;
    size_t size = tally->size;
    memcpy(log + size, start, sizeof start);
    size += sizeof *start << new_weight;
#pragma GCC unroll 16
    for (unsigned metric = 0; metric < METRIC_COUNT; metric++) {
        memcpy(log + size, &(uint16_t){(uint16_t)sample->metrics[metric]}, sizeof(uint16_t));
        size += (start[0] >> (METRICS_SHIFT + metric) & 1) * sizeof(uint16_t);
    }
    tally->size = (uint16_t)size;
    tally->weight = start[1];
}

size_t packed_tally_add_all(struct packed_tally *const *tallies, const struct sample *samples,
                            unsigned count, GStringChunk *pool)
{
    // Whether a sample has a cost cannot be predicted, so those that do are listed without a
    // branch.
    uint8_t costly[UINT8_MAX + 1];
    unsigned costly_count = 0;
    g_assert(count <= UINT8_MAX);
    for (unsigned i = 0; i < count; i++) {
        __builtin_prefetch((const void *)((uintptr_t)tallies[i]->log + tallies[i]->size), 1);
        costly[costly_count] = (uint8_t)i;
        costly_count += sample_has(&samples[i], HAS_COST | HAS_CPU_TIME);
    }
    for (unsigned i = 0; i < costly_count; i++)
        __builtin_prefetch(&tallies[costly[i]]->sums.cost, 1);
    size_t grown = 0;
    for (unsigned i = 0; i < count; i++) {
        struct packed_tally *tally = tallies[i];
        const struct sample *sample = &samples[i];
        sums_count(&tally->sums, sample);
        uint32_t all_bits = 0;
#pragma GCC unroll 16
        for (unsigned metric = 0; metric < METRIC_COUNT; metric++)
            all_bits |= sample->metrics[metric];
        if (G_UNLIKELY(all_bits > UINT16_MAX)) {
            add_unpacked(unpacked_of(tally), sample);
            continue;
        }
        if (G_UNLIKELY(tally->size + ENTRY_SIZE_MAX > tally->room))
            grown += make_room(tally, ENTRY_SIZE_MAX, pool);
        append(tally, sample);
    }
    for (unsigned i = 0; i < costly_count; i++)
        sums_add_cost(&tallies[costly[i]]->sums, &samples[costly[i]]);
    return grown;
}

size_t packed_tally_add_sums(struct packed_tally *tally, const struct running_sums *running,
                             GStringChunk *pool)
{
    const struct sample like = {.kind = running->kind};
    const bool costly = sample_has(&like, HAS_COST);
    sums_merge(&tally->sums, &(struct sums){running->count,
                                            like.l1_miss * running->count,
                                            running->weight,
                                            costly * running->count,
                                            costly * running->weight,
                                            running->cost,
                                            {running->exposed},
                                            {running->weighted_cost},
                                            running->squares});
    const uint32_t start[] = {flags_of(&like) | IS_SUM, running->count};
    uint64_t words[1 + METRIC_COUNT] = {running->weight}, *end = words + 1;
    for (unsigned left = metrics_in(*start); left; left &= left - 1)
        *end++ = running->weighted[__builtin_ctz(left)];
    const size_t size = (size_t)(end - words) * sizeof *words;
    const size_t grown = make_room(tally, sizeof start + size, pool);
    memcpy(tally->log + tally->size, start, sizeof start);
    memcpy(tally->log + tally->size + sizeof start, words, size);
    tally->size += (uint16_t)(sizeof start + size);
    return grown;
}

void packed_tally_move(struct packed_tally *into, struct packed_tally *from, GStringChunk *pool)
{
    if (!into->sums.samples && from->room > POOLED_SIZE) {
        *into = *from;
        *from = (struct packed_tally){0};
        return;
    }
    sums_merge(&into->sums, &from->sums);
    if (from->unpacked)
        tally_merge(unpacked_of(into), from->unpacked);
    if (into->unpacked || into->size + from->size > LOG_SIZE_MAX) {
        // Once there are histograms, a log beside them would only take more memory.
        unpack_log(unpacked_of(into), into);
        unpack_log(into->unpacked, from);
        free_log(into);
    } else if (from->size) {
        if (into->size + from->size > into->room)
            grow_log(into, into->size + from->size, pool);
        memcpy(into->log + into->size, from->log, from->size);
        into->size += from->size;
        into->weight = from->weight ?: into->weight; // A log of only sums sets none.
    }
    packed_tally_clear(from);
}

void tally_add_packed(struct tally *into, const struct packed_tally *from)
{
    sums_merge(&into->sums, &from->sums);
    if (from->unpacked)
        tally_merge(into, from->unpacked);
    unpack_log(into, from);
}

void packed_tally_sum_metric(const struct packed_tally *tally, enum metric metric, struct wide *sum,
                             uint64_t *weight)
{
    if (tally->unpacked) {
        wide_add(sum, tally->unpacked->metrics[metric].weighted_sum);
        *weight += tally->unpacked->metrics[metric].weight;
    }
    uint32_t own_weight = 0;
    for (size_t at = 0; at < tally->size;) {
        const uint32_t flags = read_entry(tally, &at, &own_weight);
        if (flags & IS_SUM) {
            const struct running_sums sums = read_sums(tally, &at, flags);
            wide_add(sum, (struct wide){sums.weighted[metric]});
            *weight += metrics_in(flags) & HAS_METRIC(metric) ? sums.weight : 0;
            continue;
        }
        for (unsigned left = metrics_in(flags); left; left &= left - 1) {
            const uint16_t value = read_metric(tally, &at);
            const uint32_t counted = (enum metric)__builtin_ctz(left) == metric ? own_weight : 0;
            wide_add_product(sum, value, counted);
            *weight += counted;
        }
    }
}
