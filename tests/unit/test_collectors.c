// Each collector against a plain loop over the same samples. Most tests run once with one instance,
// and again with the samples dealt to several that are then merged.
#include "aggregate/contention.h"
#include "aggregate/footprint.h"
#include "aggregate/references.h"
#include "aggregate/timeline.h"
#include "aggregate/tlb_census.h"
#include "aggregate/vma_uses.h"
#include "tests/unit/planted_samples.h"
#include "tests/unit/unit.h"
#include "views/diff/match.h"

#define COUNT 6000
#define WAYS_MAX 6
#define MS UINT64_C(1000000)

static const bool yes = true, no = false;

static void *result_of(const struct profile *profile, const struct collector *collector)
{
    return collections_result(&profile->collections, collector);
}

struct naive {
    uint64_t samples, misses, stores, cost, weight, weighted_cost;
};

static void naive_add(struct naive *sums, const struct sample *sample)
{
    sums->samples++;
    sums->misses += sample->l1_miss;
    sums->stores += sample->op == OP_STORE;
    sums->cost += sample->cost;
    sums->weight += sample->weight;
    sums->weighted_cost += sample->cost * sample->weight;
}

static void check_sums(const struct sums *sums, struct naive expected)
{
    CHECK_NUMBER(sums->samples, expected.samples);
    CHECK_NUMBER(sums->misses, expected.misses);
    CHECK_NUMBER(sums->cost, expected.cost);
    CHECK_NUMBER(sums->weight, expected.weight);
    CHECK_NUMBER(sums->weighted_cost.low, expected.weighted_cost);
}

TEST(profile_adds_up_sites_and_leaves_out_hidden_samples)
{
    for (unsigned ways = 1; ways <= WAYS_MAX; ways++) {
        g_autoptr(planted_t) planted = planted_create(ways, COUNT);
        struct naive total = {0}, cells[SITES][OP_COUNT][LEVEL_COUNT] = {0};
        uint64_t latency_weights[101] = {0}, miss_weight = 0;
        for (unsigned i = 0; i < COUNT; i++) {
            const struct sample *sample = &planted->samples[i];
            naive_add(&cells[sample->ip - CODE][sample->op][sample->level], sample);
            if (sample->ip == CODE) // Its cells are hidden below.
                continue;
            naive_add(&total, sample);
            latency_weights[sample->cost] += sample->l1_miss ? sample->weight : 0;
            miss_weight += sample->l1_miss ? sample->weight : 0;
        }
        unsigned median = 0;
        for (uint64_t up_to = 0; 2 * up_to < miss_weight;)
            up_to += latency_weights[++median];

        struct profile *profile = planted_collect(planted, ways, NULL, NULL);
        CHECK_NUMBER(cells_count(profile->cells), SITES * 2 * 2);
        FOR_EACH_CELL (cell, profile->cells) {
            check_sums(&cell->tally.sums, cells[cell->site.offset][cell->op][cell->level]);
            cell->hidden = cell->site.offset == 0;
        }
        profile_total(profile);
        check_sums(&profile->total.sums, total);
        CHECK_NUMBER(profile->total.counts[COUNT_STORES], total.stores);
        CHECK_NUMBER(profile->levels[LEVEL_L3].sums.samples, total.misses);
        CHECK_NUMBER(distribution_percentile(&profile->total.metrics[METRIC_DC_MISS], 50), median);
        CHECK_NUMBER(profile->outcomes[OUTCOME_USED], total.samples);
        CHECK_NUMBER(profile->outcomes[OUTCOME_FILTERED], COUNT - total.samples);
        profile_destroy(profile);
    }
}

// 50 ms is the shortest round length that cuts 300 ms into at most 20 intervals.
TEST(timeline_chooses_a_round_length_and_finds_each_leader)
{
    for (unsigned ways = 1; ways <= WAYS_MAX; ways++) {
        g_autoptr(planted_t) planted = planted_create(ways, COUNT);
        struct naive intervals[6] = {0};
        uint64_t costs[6][SITES] = {0};
        for (unsigned i = 0; i < COUNT; i++) {
            const struct sample *sample = &planted->samples[i];
            const uint64_t index = (sample->raw->time - START_TIME) / (50 * MS);
            planted->hidden[i] = sample->ip == CODE;
            if (planted->hidden[i])
                continue;
            naive_add(&intervals[index], sample);
            costs[index][sample->ip - CODE] += sample->cost * sample->weight;
        }
        const struct timeline_options options = {.most = 20};
        struct profile *profile = planted_collect(planted, ways, &timeline_collector, &options);
        const struct timeline *timeline = timeline_of(profile);
        CHECK_NUMBER(timeline->length, 50 * MS);
        CU_ASSERT_FATAL(timeline->intervals->len == 6);
        g_autofree const struct function **leaders =
            timeline_top_functions(timeline, planted->catalog.resolver);
        for (unsigned i = 0; i < 6; i++) {
            check_sums(&g_array_index(timeline->intervals, struct interval, i).tally.sums,
                       intervals[i]);
            // Without symbols, each site is a function of its own.
            for (unsigned site = 0; site < SITES; site++)
                CU_ASSERT(costs[i][site] <= costs[i][leaders[i]->offset]);
        }
        profile_destroy(profile);
    }
}

TEST(timeline_tells_of_too_many_intervals)
{
    g_autoptr(planted_t) planted = planted_create(1, COUNT);
    const struct timeline_options options = {.length = 100};
    struct profile *profile = planted_collect(planted, 3, &timeline_collector, &options);
    CU_ASSERT(timeline_of(profile)->overflowed);
    profile_destroy(profile);
}

TEST(tlb_census_names_only_the_process_without_tlb_fields)
{
    for (unsigned ways = 1; ways <= WAYS_MAX; ways++) {
        g_autoptr(planted_t) planted = planted_create(ways, COUNT);
        planted->traits.void_tlb_cause = "planted";
        unsigned erased = 0;
        for (unsigned i = 0; i < COUNT; i++) {
            erased += planted->raws[i].pid == FIRST_PID;
            planted->samples[i].tlb_void = planted->raws[i].pid == FIRST_PID || i % 2;
        }
        struct profile *profile = planted_collect(planted, ways, &tlb_census_collector, NULL);
        g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
        CU_ASSERT_DOUBLE_EQUAL(tlb_census_erased(profile, pids), (double)erased / COUNT, 1e-12);
        CU_ASSERT(pids->len == 1 && g_array_index(pids, uint32_t, 0) == FIRST_PID);
        profile_destroy(profile);
    }
}

// One instruction reads at random in a table of `size` bytes, of which each process has its own.
static double footprint_of(uint64_t size, unsigned count, unsigned ways)
{
    g_autoptr(planted_t) planted = planted_create(1, count);
    planted->traits.infers_access = true;
    for (unsigned i = 0; i < count; i++) {
        planted->raws[i].ip = planted->samples[i].ip = CODE;
        planted->samples[i].address =
            planted->samples[i].address % size + planted->raws[i].pid * size;
    }
    struct profile *profile = planted_collect(planted, ways, &footprint_collector, NULL);
    g_autoptr(GArray) footprints = footprints_estimate(result_of(profile, &footprint_collector));
    profile_destroy(profile);
    CHECK_NUMBER(footprints->len, 1);
    return footprints->len ? g_array_index(footprints, struct footprint, 0).bytes : 0;
}

TEST(footprint_is_near_the_size_of_one_table)
{
    // The last has so many lines that the collector keeps only a part of them.
    const unsigned cases[][2] = {{64 << 10, COUNT}, {4 << 20, 4 * COUNT}, {64 << 20, 300000}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const double bytes = footprint_of(cases[i][0], cases[i][1], 1);
        CU_ASSERT_DOUBLE_EQUAL(bytes / cases[i][0], 1, 0.15);
        CHECK_NUMBER(footprint_of(cases[i][0], cases[i][1], 4), bytes);
    }
}

TEST(vma_uses_count_misses_and_huge_pages_by_mapping)
{
    for (unsigned ways = 1; ways <= WAYS_MAX; ways++) {
        g_autoptr(planted_t) planted = planted_create(ways, COUNT);
        struct naive misses = {0}; // In the first process's heap.
        double in_heaps = 0, huge = 0;
        for (unsigned i = 0; i < COUNT; i++) {
            struct sample *sample = &planted->samples[i];
            if (sample->address >= DATA + MAPPING_SIZE)
                continue;
            in_heaps++;
            if (sample->raw->pid != FIRST_PID)
                continue;
            huge++;
            sample->page_size = 2 << 20;
            if (sample->tlb_miss)
                naive_add(&misses, sample);
        }
        struct profile *profile = planted_collect(planted, ways, &vma_uses_collector, &yes);
        const struct vma_uses *uses = result_of(profile, &vma_uses_collector);
        const struct raw_sample raw = {.timestamp = START_TIME, .pid = FIRST_PID};
        const struct vma *heap = locator_vma(planted->locator, &raw, DATA);
        const struct vma_use *use = g_hash_table_lookup(uses->by_vma, heap);
        CHECK_NUMBER(use->tlb_misses, misses.samples);
        CHECK_NUMBER(use->tlb_cost.low, misses.weighted_cost);

        const struct memory_map *memory = &planted->recording->memory;
        const struct pages own = vma_uses_pages(uses, memory, heap->name, heap, true);
        CU_ASSERT(own.size == 2 << 20 && own.huge_share == 1);
        const struct pages both = vma_uses_pages(uses, memory, heap->name, NULL, false);
        CHECK_NUMBER(both.size, 4096);
        CU_ASSERT_DOUBLE_EQUAL(both.huge_share, huge / in_heaps, 1e-12);
        // Another row of that name does not go through all the processes again.
        g_hash_table_remove_all(uses->by_name);
        CHECK_NUMBER(vma_uses_pages(uses, memory, heap->name, NULL, false).size, 4096);
        profile_destroy(profile);
    }
}

// Two threads write to their own halves of line 0. Line 1 has the same address in two processes,
// and two threads only read line 2.
TEST(contention_is_of_lines_that_threads_share)
{
    g_autoptr(planted_t) planted = planted_create(1, COUNT);
    for (unsigned i = 0; i < COUNT; i++) {
        const uint64_t line = i % 3, side = i % 2;
        planted->raws[i].pid = FIRST_PID + (line == 1 && side);
        planted->raws[i].tid = FIRST_PID + 5 + (uint32_t)side;
        planted->raws[i].ip = CODE;
        planted->samples[i] = (struct sample){.raw = &planted->raws[i],
                                              .ip = CODE,
                                              .weight = 3,
                                              .has = HAS_ADDRESS | HAS_COST,
                                              .cost = 10,
                                              .op = line < 2 ? OP_STORE : OP_LOAD,
                                              .writes = line < 2,
                                              .l1_miss = true,
                                              .address = DATA + 64 * line + 32 * side};
    }
    for (unsigned all = 0; all < 2; all++) {
        struct profile *profile =
            planted_collect(planted, 1, &contention_collector, all ? &yes : &no);
        g_autoptr(GPtrArray) line_accesses =
            contention_shared_accesses(result_of(profile, &contention_collector));
        CHECK_NUMBER(line_accesses->len, all ? 4 : 2);
        for (guint i = 0; i < line_accesses->len; i++) {
            const struct line_access *line_access = line_accesses->pdata[i];
            CHECK_NUMBER(line_access->place.address,
                         DATA + 128 * (uint64_t)(i / 2) + 32 * (uint64_t)(i % 2));
            CHECK_NUMBER(line_access->tid, FIRST_PID + 5 + i % 2);
            CHECK_NUMBER(line_access->samples, COUNT / 6);
            CHECK_NUMBER(line_access->store_misses, i < 2 ? COUNT / 6 : 0);
            CHECK_NUMBER(line_access->cost, 30 * COUNT / 6);
        }
        profile_destroy(profile);
    }
}

// A chain holds return addresses, and the call is the byte before each.
static void set_chain(struct raw_sample *raw, const uint64_t *chain, uint64_t size)
{
    raw->chain = (const uint8_t *)chain;
    raw->chain_size = size;
}

TEST(references_hold_each_site_once)
{
    static const uint64_t chain[] = {PERF_CONTEXT_USER, CODE, CODE + 41, 0xbad};
    for (unsigned ways = 1; ways <= WAYS_MAX; ways++) {
        g_autoptr(planted_t) planted = planted_create(ways, COUNT);
        set_chain(&planted->raws[planted_below(planted, COUNT)], chain, G_N_ELEMENTS(chain));
        const bool callers = ways % 2;
        struct profile *profile = planted_collect(planted, ways, &references_collector, &callers);
        const struct references *references = result_of(profile, &references_collector);
        uint64_t offsets = 0;
        for (uint32_t i = 0; i < references->sites->count; i++) {
            CHECK_TEXT(references_site(references, i).image->name, "program");
            offsets |= UINT64_C(1) << references_site(references, i).offset % 64;
        }
        CHECK_NUMBER(references->sites->count, SITES + callers);
        CHECK_NUMBER(offsets, ((1 << SITES) - 1) | (uint64_t)callers << 40);
        profile_destroy(profile);
    }
}

// Each sample has up to three callers, each one of three, and then a frame that is no code.
TEST(callchains_have_one_id_whichever_reader_meets_them)
{
    g_autoptr(planted_t) planted = planted_create(1, COUNT);
    struct callchains *callchains = callchains_create(planted->catalog.resolver);
    struct callchain_reader *readers[3];
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
        readers[i] = callchain_reader_create(callchains, planted->locator);
    for (struct raw_sample *raw = planted->raws; raw < planted->raws + COUNT; raw++) {
        const unsigned depth = planted_below(planted, 4);
        uint64_t chain[] = {PERF_CONTEXT_USER, raw->ip, 0xbad, 0xbad, 0xbad, 0xbad, CODE + 900};
        for (unsigned i = 0; i < depth; i++)
            chain[2 + i] = CODE + 100 + planted_below(planted, 3);
        set_chain(raw, chain, G_N_ELEMENTS(chain));
        const struct site leaf = locator_site(planted->locator, raw, raw->misc, raw->ip);
        const bool nearest = !planted_below(planted, 4);
        uint32_t id = callchain_read(readers[planted_below(planted, 3)], raw, leaf, nearest);
        for (unsigned i = 0; i < (nearest ? MIN(depth, 1) : depth); i++) {
            CU_ASSERT_FATAL(id != NO_CALLER);
            CHECK_NUMBER(callchains_site(callchains, id).offset, chain[2 + i] - CODE - 1);
            id = callchains_outer(callchains, id);
        }
        CHECK_NUMBER(id, NO_CALLER);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
        callchain_reader_destroy(readers[i]);
    CHECK_NUMBER(callchains_count(callchains), 1 + 3 + 9 + 27);

    // A quarter of the chains have no caller.
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    callchains_explain(callchains, warnings);
    CU_ASSERT(warnings->len == 1 && strstr(warnings->pdata[0], "end at once in program"));
    callchains_destroy(callchains);
}

TEST(objects_found_at_once_are_those_found_one_by_one)
{
    g_autoptr(planted_t) planted = planted_create(1, OBJECTS_AT_ONCE_MAX);
    for (unsigned i = 0; i < planted->count; i++) {
        struct sample *sample = &planted->samples[i];
        sample->address = i % 5 == 0 ? KERNEL_HALF + i : i % 7 == 0 ? i : sample->address;
    }
    struct data_objects *objects = planted->catalog.objects;
    uint32_t ids[OBJECTS_AT_ONCE_MAX], highest = 0;
    data_objects_find(objects, planted->locator, planted->samples, NULL, planted->count,
                      DETAIL_OBJECT, ids);
    for (unsigned i = 0; i < planted->count; i++) {
        uint32_t id;
        data_objects_find(objects, planted->locator, &planted->samples[i], NULL, 1, DETAIL_OBJECT,
                          &id);
        CHECK_NUMBER(ids[i], id);
        highest = MAX(highest, ids[i]);
    }
    CHECK_NUMBER(highest, 4); // The heap, the anonymous mapping, the kernel, and no mapping.
}

static unsigned descriptions;

OF_CELL(op_of)
{
    return (struct key_value){cell->op, 0};
}

DESCRIBE(describe_and_count)
{
    descriptions++;
    return key_set_text(fields, "counted", op_names[value.first]);
}

// A description can take as long as there are processes, so one for each cell would be quadratic.
TEST(a_comparison_describes_each_value_once_for_each_run)
{
    g_autoptr(planted_t) planted = planted_create(1, COUNT);
    struct profile *profile = planted_collect(planted, 1, NULL, NULL);
    const struct key key = {"counted", "Counted", op_of, describe_and_count};
    const struct keys keys = {1, {&key}};
    const struct view_input runs[] = {{profile, &planted->catalog, .keys = &keys},
                                      {profile, &planted->catalog, .keys = &keys, .build = 1}};
    g_autoptr(GPtrArray) matches = matches_create(runs, G_N_ELEMENTS(runs), false);
    CHECK_NUMBER(matches->len, 2); // Loads and stores.
    CHECK_NUMBER(descriptions, matches->len * G_N_ELEMENTS(runs));
    profile_destroy(profile);
}
