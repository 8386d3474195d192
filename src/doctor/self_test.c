#include "doctor/self_test.h"

#include "analyze/ranking.h"
#include "doctor/planted.h"
#include "record/recorder.h"

#include <glib/gstdio.h>
#include <inttypes.h>
#include <math.h>

enum {
    SAMPLES_MIN = 50,
    COST_RATIO_MIN = 5,
    // The chases are a few million operations each. This gives some thousand samples of them.
    HARDWARE_PERIOD = 4016,
};

#define MISS_LATENCY_MIN 50 // Even the largest L3, which may hold the whole chase, is slower.
#define MISS_LATENCY_MAX 5000

#define MOST 0.8
#define NEARLY_ALL 0.98

struct evidence {
    const struct ranking *functions;
    const struct ranking *places; // By function, and by whether the address is in the buffer.
    const struct traits *traits;
    int status;
};

static uint64_t is_planted(G_GNUC_UNUSED const struct study *study,
                           G_GNUC_UNUSED const struct raw_sample *raw, const struct sample *sample)
{
    return sample->address - PLANTED_START < PLANTED_SIZE;
}

static const struct key planted_key = {
    .name = "planted", .of_sample = is_planted, .of_cell = key_as_sampled};

static const char *function_of(const struct ranking *ranking, guint index)
{
    const struct row *row = ranking->rows->pdata[index];
    return resolver_function(ranking->study->resolver, row->cell->site)->name
               ?: "a nameless function";
}

static const struct tally *tally_of(const struct evidence *evidence, const char *function)
{
    static const struct tally none;
    for (guint i = 0; i < evidence->functions->rows->len; i++) {
        if (g_str_equal(function_of(evidence->functions, i), function))
            return &((const struct row *)evidence->functions->rows->pdata[i])->tally;
    }
    return &none;
}

static double figure_of(const struct evidence *evidence, const char *function, struct column column)
{
    return column_value(column, evidence->traits, tally_of(evidence, function),
                        &evidence->functions->profile->total);
}

static void check_first(const struct evidence *evidence, const char *name, GArray *checks)
{
    const char *first = function_of(evidence->functions, 0);
    checks_add(checks, name, verdict_of(g_str_equal(first, "planted_dram")),
               "%s is first, and planted_dram should be", first);
}

static void check_cost(const struct evidence *evidence, const char *name, GArray *checks)
{
    const uint64_t near = tally_of(evidence, "planted_l1")->cost,
                   far = tally_of(evidence, "planted_dram")->cost;
    checks_add(checks, name, verdict_of(far > COST_RATIO_MIN * near),
               "the DRAM-sized chase costs %" PRIu64 " and the L1-sized one %" PRIu64
               ", which should be under a fifth of it",
               far, near);
}

static void check_latency(const struct evidence *evidence, const char *name, GArray *checks)
{
    const double median = figure_of(evidence, "planted_dram", column_of(METRIC_DC_MISS, "p50"));
    const double rate = figure_of(evidence, "planted_dram", column_named("miss_rate"));
    checks_add(
        checks, name,
        verdict_of(rate >= MOST && median >= MISS_LATENCY_MIN && median <= MISS_LATENCY_MAX),
        "%.0f%% of the DRAM-sized chase misses L1, for a median of %.0f cycles; most should, "
        "for %d to %d",
        100 * rate, median, MISS_LATENCY_MIN, MISS_LATENCY_MAX);
}

static void check_addresses(const struct evidence *evidence, const char *name, GArray *checks)
{
    const struct ranking *places = evidence->places;
    uint32_t counts[2] = {0};
    for (guint i = 0; i < places->rows->len; i++) {
        const struct row *row = places->rows->pdata[i];
        if (g_str_equal(function_of(places, i), "planted_dram"))
            counts[row->values[places->request.keys.count - 1].first] +=
                row->tally.counts[COUNT_LOADS];
    }
    checks_add(checks, name, verdict_of(counts[1] > NEARLY_ALL * (counts[0] + counts[1])),
               "%u of the chase's %u loads lie in its buffer, and all should", counts[1],
               counts[0] + counts[1]);
}

static void check_pages(const struct evidence *evidence, const char *name, GArray *checks)
{
    const double small = figure_of(evidence, "planted_small_pages", column_named("tlb_miss_rate"));
    const double huge = figure_of(evidence, "planted_huge_pages", column_named("tlb_miss_rate"));
    if (evidence->status == PLANTED_NO_HUGE_PAGES)
        checks_add(checks, name, VERDICT_SKIPPED, "the kernel gave no transparent huge pages");
    else
        checks_add(checks, name, verdict_of(small > 0.1 && !(huge * 1.5 > small)),
                   "%.0f%% of accesses miss the TLB on small pages and %.0f%% on huge ones, which "
                   "should be far fewer",
                   100 * small, isnan(huge) ? 0 : 100 * huge);
}

static const struct {
    const char *name;
    uint32_t needs;
    void (*run)(const struct evidence *evidence, const char *name, GArray *checks);
} tests[] = {
    {"right function first", HAS_COST, check_first},
    {"L1 against DRAM", HAS_COST, check_cost},
    {"miss latency", HAS_METRIC(METRIC_DC_MISS), check_latency},
    {"data addresses", HAS_L1_MISS, check_addresses},
    {"small against huge pages", HAS_TLB_MISS, check_pages},
};

static void skip_all(GArray *checks)
{
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        checks_add(checks, tests[i].name, VERDICT_SKIPPED, "there are no samples to check");
}

static bool check_recording(const char *path, int status, GArray *checks, GError **error)
{
    struct study_request request = {0};
    keys_add(&request.keys, "function", NULL);
    const struct ranking_request by_function = {request.keys, column_named("share"), 0, NULL};
    request.keys.list[request.keys.count++] = &planted_key;
    const struct ranking_request by_place = {request.keys, by_function.sort, 0, NULL};
    g_autoptr(study_t) study = study_create((const char *[]){path, NULL}, &request, error);
    if (!study)
        return false;
    const struct profile *profile = study->profiles->pdata[0];
    const uint32_t used = profile->total.counts[COUNT_SAMPLES];
    const bool ran = status == PLANTED_DONE || status == PLANTED_NO_HUGE_PAGES;
    const bool recorded = ran && used >= SAMPLES_MIN && study->recording->complete;
    checks_add(checks, "recording", verdict_of(recorded),
               "%u of %" PRIu64 " %s samples used, %" PRIu64 " lost%s", used,
               study->recording->samples, study->backend->name, study->recording->lost,
               ran ? "" : "; the workload failed");
    if (!recorded) {
        skip_all(checks);
        return true;
    }
    g_autoptr(ranking_t) functions = ranking_create(study, profile, &by_function);
    g_autoptr(ranking_t) places = ranking_create(study, profile, &by_place);
    const struct evidence evidence = {functions, places, &profile->traits, status};
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++) {
        if (profile->traits.can_have & tests[i].needs)
            tests[i].run(&evidence, tests[i].name, checks);
        else
            checks_add(checks, tests[i].name, VERDICT_SKIPPED,
                       "the %s back end does not measure this", study->backend->name);
    }
    return true;
}

static void say_nothing(G_GNUC_UNUSED const char *line)
{
}

void self_test(struct host *host, const struct backend *backend, GArray *checks)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *directory = g_dir_make_tmp("memlens-XXXXXX", &error);
    g_autofree char *path = directory ? g_build_filename(directory, "self-test.data", NULL) : NULL;
    g_autofree char *program = directory ? g_file_read_link("/proc/self/exe", &error) : NULL;
    const char *command[] = {program, "doctor", "--" PLANTED_OPTION, NULL};
    const struct record_request request = {
        .plan = {.period = backend && backend->vendor ? HARDWARE_PERIOD : 0,
                 .user = true,
                 .may_probe = true},
        .backend = backend,
        .command = UNCONST(command),
        .output = path,
    };
    struct record_result result;
    if (!program || !recorder_run(host, &request, say_nothing, &result, &error) ||
        !check_recording(path, result.status, checks, &error)) {
        checks_add(checks, "recording", VERDICT_FAILED, "%s", error->message);
        skip_all(checks);
    }
    if (directory) {
        g_unlink(path);
        g_rmdir(directory);
    }
}
