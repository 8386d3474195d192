#include "cli/record.h"

#include "base/files.h"
#include "base/quantity.h"
#include "cli/cli.h"
#include "memlens/error.h"
#include "record/events/dry_run.h"
#include "render/style.h"
#include "symbolize/common/cache.h"

#include <inttypes.h>

#define PID_MAX (4 << 20)
#define PERIOD_MAX (UINT64_C(1) << 40)
#define FREQUENCY_MAX 100000

#define FLAG G_OPTION_ARG_NONE
#define TEXT G_OPTION_ARG_FILENAME
#define LIST G_OPTION_ARG_FILENAME_ARRAY

void record_options_clear(struct record_options *options)
{
    char *texts[] = {options->backend,        options->period,      options->ldlat,
                     options->max_size,       options->duration,    options->delay,
                     options->cache_size,     options->alloc_min,   options->request.output,
                     options->request.cgroup, options->load_period, options->store_period,
                     options->frequency,      options->unwind,      options->stack_size,
                     options->request.run_as};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(options->pids);
    g_strfreev(options->cpus);
    g_clear_pointer(&options->request.pids, g_array_unref);
    g_clear_pointer(&options->request.plan.cpus, g_array_unref);
}

// Such as "auto, ibs, pebs or timer". It is never freed.
static const char *backend_choices(void)
{
    g_autofree char *names = backend_names(", ", false);
    const char *last = strrchr(names, ',');
    g_autofree char *text =
        g_strdup_printf("auto, %.*s or%s", (int)(last - names), names, last + 1);
    return g_intern_string(text);
}

void record_options_add_sampling(struct record_options *options, GOptionContext *context)
{
    const GOptionEntry target[] = {
        {"all-cpus", 'a', 0, FLAG, &options->all, "Sample the whole machine", NULL},
        {"cpu", 'C', 0, LIST, &options->cpus, "Sample all that runs on these CPUs", "CPUS"},
        {"pid", 'p', 0, LIST, &options->pids, "Sample these processes and their descendants",
         "PIDS"},
        {"cgroup", 0, 0, TEXT, &options->request.cgroup, "Sample this cgroup", "PATH"},
        {"user", 0, 0, FLAG, &options->user, "Sample user code only", NULL},
        {"kernel", 0, 0, FLAG, &options->kernel, "Sample kernel code only", NULL},
        {"delay", 0, 0, TEXT, &options->delay, "Begin after this long, such as 2 or 500ms", "TIME"},
        {"duration", 0, 0, TEXT, &options->duration, "Stop, and end the command, after this long",
         "TIME"},
        {"wait-all", 0, 0, FLAG, &options->wait_all,
         "Go on until all that the command started has ended", NULL},
        {0},
    };
    const GOptionEntry entries[] = {
        {"backend", 0, 0, TEXT, &options->backend, backend_choices(), "NAME"},
        {"freq", 0, 0, TEXT, &options->frequency, "Samples a second on each busy CPU", "HZ"},
        {"period", 0, 0, TEXT, &options->period,
         "Ops (IBS), accesses (PEBS) or ns (timer) a sample", "N"},
        {"load-period", 0, 0, TEXT, &options->load_period, "Slow loads a sample (PEBS)", "N"},
        {"store-period", 0, 0, TEXT, &options->store_period, "Stores a sample (PEBS)", "N"},
        {"raw", 0, 0, FLAG, &options->raw, "Keep IBS registers, even if the kernel may crash",
         NULL},
        {"no-raw", 0, 0, FLAG, &options->no_raw, "Keep no IBS registers", NULL},
        {"ldlat", 0, 0, TEXT, &options->ldlat, "Only loads slower than this (PEBS: 30; IBS: none)",
         "CYCLES"},
        {"l3-miss-only", 0, 0, FLAG, &options->l3_miss_only, "Only L3 misses (IBS, from Zen 4)",
         NULL},
        {0},
    };
    cli_add_options(context, GROUP_TARGET, target);
    cli_add_options(context, GROUP_SAMPLING, entries);
}

void record_options_add(struct record_options *options, GOptionContext *context)
{
    const GOptionEntry extras[] = {
        {"call-graph", 'g', 0, FLAG, &options->call_graph, "Keep call chains", NULL},
        {"unwind", 0, 0, TEXT, &options->unwind,
         "How to find them: tables or fp (the default with -a)", "HOW"},
        {"stack-size", 0, 0, TEXT, &options->stack_size, "Unwind from this much of the stack (16K)",
         "SIZE"},
        {"allocs", 0, 0, FLAG, &options->allocs, "Name heap memory by the line that allocated it",
         NULL},
        {"alloc-min", 0, 0, TEXT, &options->alloc_min,
         "Likewise, but only blocks of this size or more", "SIZE"},
        {"latency", 0, 0, FLAG, &options->latency,
         "Use the timer, and measure miss rates and latencies (root)", NULL},
        {"no-latency", 0, 0, FLAG, &options->no_latency, "Time no loads", NULL},
        {0},
    };
    const GOptionEntry entries[] = {
        {"output", 'o', 0, TEXT, &options->request.output,
         "Record to this file (" DEFAULT_RECORDING ")", "FILE"},
        {"max-size", 0, 0, TEXT, &options->max_size,
         "Stop, and end the command, at a size such as 200M", "SIZE"},
        {"compress", 'z', 0, FLAG, &options->compress, "Compress with zstd", NULL},
        {"cache-size", 0, 0, TEXT, &options->cache_size,
         "Keep sampled binaries in a cache this large (2G)", "SIZE"},
        {"no-cache", 0, 0, FLAG, &options->no_cache, "Keep no binaries", NULL},
        {0},
    };
    const GOptionEntry target[] = {
        {"run-as", 0, 0, TEXT, &options->request.run_as,
         "Under sudo, run the command as this user, not root", "USER"},
        {0},
    };
    record_options_add_sampling(options, context);
    cli_add_options(context, GROUP_TARGET, target);
    cli_add_options(context, GROUP_EXTRAS, extras);
    cli_add_options(context, GROUP_FILE, options->names_no_file ? entries + 1 : entries);
    g_option_context_set_strict_posix(context, true); // What follows the command is its own.
}

static bool parse_lists(char **lists, uint64_t max, GArray **ranges, GError **error)
{
    g_autofree char *joined = lists ? g_strjoinv(",", lists) : NULL;
    return !lists || ranges_parse(ranges, g_strdelimit(joined, " \n", ','), max, error);
}

static bool parse_limits(const struct record_options *options, struct record_request *request,
                         GError **error)
{
    request->cache_size = options->no_cache ? 0 : CACHE_SIZE_DEFAULT;
    if ((options->delay && !duration_parse(options->delay, &request->delay, error)) ||
        (options->duration && !duration_parse(options->duration, &request->duration, error)) ||
        (options->alloc_min && !size_parse(options->alloc_min, &request->alloc_threshold, error)) ||
        (options->max_size && !size_parse(options->max_size, &request->max_size, error)) ||
        (options->cache_size && !options->no_cache &&
         !size_parse(options->cache_size, &request->cache_size, error)))
        return false;
    if ((options->duration && !request->duration) || (options->max_size && !request->max_size))
        return FAIL(error, ERROR_USAGE, "--duration and --max-size must be more than 0");
    return true;
}

static bool parse_rates(const struct record_options *options, struct plan_request *plan,
                        GError **error)
{
    if (options->frequency && options->period)
        return FAIL(error, ERROR_USAGE, "--freq cannot go with --period");
    return cli_parse_number("--freq", options->frequency, 1, FREQUENCY_MAX, &plan->frequency,
                            error) &&
           cli_parse_number("--period", options->period, 1, PERIOD_MAX, &plan->period, error) &&
           cli_parse_number("--load-period", options->load_period, 1, PERIOD_MAX,
                            &plan->load_period, error) &&
           cli_parse_number("--store-period", options->store_period, 1, PERIOD_MAX,
                            &plan->store_period, error);
}

// With -a or -C the default is frame pointers, since copying stacks on every CPU costs too much.
static bool parse_unwinding(const struct record_options *options, struct plan_request *plan,
                            GError **error)
{
    const bool by_pointers = g_strcmp0(options->unwind, "fp") == 0;
    const bool asked = options->unwind || options->stack_size;
    if (options->unwind && !by_pointers && !g_str_equal(options->unwind, "tables"))
        return FAIL(error, ERROR_USAGE, "--unwind takes tables or fp, not '%s'", options->unwind);
    if (by_pointers && options->stack_size)
        return FAIL(error, ERROR_USAGE, "--stack-size cannot go with --unwind fp");
    uint64_t size = STACK_SIZE_DEFAULT;
    if (options->stack_size && !size_parse(options->stack_size, &size, error))
        return false;
    if (size < 1 << 10 || size > STACK_SIZE_MAX)
        return FAIL(error, ERROR_USAGE, "--stack-size must be from 1K to %dK",
                    STACK_SIZE_MAX >> 10);
    if (plan->call_graph && !by_pointers && (asked || plan->scope != SCOPE_CPUS))
        plan->stack_size = (uint32_t)(size - size % sizeof(uint64_t));
    return true;
}

bool record_options_finish(struct record_options *options, char **command, GError **error)
{
    struct record_request *request = &options->request;
    if (options->pids && (options->all || request->cgroup))
        return FAIL(error, ERROR_USAGE, "-p cannot go with -a or --cgroup");
    if (options->raw && options->no_raw)
        return FAIL(error, ERROR_USAGE, "--raw cannot go with --no-raw");
    if (options->latency && options->no_latency)
        return FAIL(error, ERROR_USAGE, "--latency cannot go with --no-latency");
    if (options->latency || options->no_latency)
        request->load_timing = options->latency ? TIMING_REQUIRED : TIMING_OFF;
    g_autofree char *names = backend_names(" ", false);
    if (options->backend && !g_str_equal(options->backend, "auto") &&
        (!(request->backend = backend_named(options->backend)) || !request->backend->plan))
        return FAIL(error, ERROR_USAGE, "there is no back end '%s'\n  choose from: auto %s",
                    options->backend, names);
    options->call_graph |= options->unwind || options->stack_size;
    request->command = *command ? command : NULL;
    if (request->run_as && !request->command)
        return FAIL(error, ERROR_USAGE, "--run-as needs a command to start");
    request->output = request->output ?: g_strdup(DEFAULT_RECORDING);
    request->compress = options->compress;
    request->allocs = options->allocs || options->alloc_min;
    if (request->allocs && !request->command)
        return FAIL(
            error, ERROR_USAGE,
            "--allocs needs a command to start, since it cannot reach into a running process");
    request->plan = (struct plan_request){
        .l3_miss_only = options->l3_miss_only,
        .raw = options->raw      ? RAW_ALWAYS
               : options->no_raw ? RAW_NEVER
                                 : RAW_IF_SAFE,
        .user = options->user,
        .kernel = options->kernel,
        .call_graph = options->call_graph,
        .scope = options->pids                   ? SCOPE_PIDS
                 : request->cgroup               ? SCOPE_CGROUP
                 : options->all || options->cpus ? SCOPE_CPUS
                                                 : SCOPE_COMMAND,
        .may_probe = true,
    };
    request->wait_all = options->wait_all;
    if (request->wait_all && request->plan.scope != SCOPE_COMMAND)
        return FAIL(error, ERROR_USAGE,
                    "--wait-all needs a command, and cannot go with -a, -C, -p or --cgroup");
    uint64_t ldlat = 0;
    const bool done = parse_rates(options, &request->plan, error) &&
                      parse_unwinding(options, &request->plan, error) &&
                      cli_parse_number("--ldlat", options->ldlat, 1, UINT16_MAX, &ldlat, error) &&
                      parse_lists(options->pids, PID_MAX, &request->pids, error) &&
                      parse_lists(options->cpus, CPU_MAX, &request->plan.cpus, error) &&
                      parse_limits(options, request, error);
    request->plan.ldlat = (uint32_t)ldlat;
    return done;
}

static void tell_of_gaps(const struct record_result *result)
{
    g_autofree char *lost =
        g_strdup_printf("warning: %" PRIu64 " samples were lost, because the buffers overflowed\n"
                        "  use a lower --freq or a longer --period",
                        result->lost);
    if (result->lost)
        cli_say(lost);
    // A rare pause is normal after a sudden burst. Steady throttling pauses once in each tick.
    if (result->throttles > result->samples / 1000)
        cli_say(
            "warning: the kernel throttled sampling, so totals fall short and shares are wrong\n"
            "  use a lower --freq or a longer --period");
}

bool record_and_tell(const struct record_request *request, struct record_result *result,
                     GError **error)
{
    if (request->plan.scope == SCOPE_COMMAND && !request->command)
        return FAIL(error, ERROR_USAGE,
                    "there is nothing to record\n"
                    "  give a command after --, or one of -p, -a, -C and --cgroup");
    g_autoptr(host_t) host = host_create(NULL);
    if (!recorder_run(host, request, cli_say, result, error))
        return false;
    tell_of_gaps(result);
    g_autofree char *samples = style_count(result->samples);
    g_autofree char *loads = style_count(result->timed_loads);
    g_autofree char *timed = g_strdup_printf(" and %s timed loads", loads);
    g_autofree char *line = g_strdup_printf("wrote %s %s%s samples%s to %s (%.1f MB)", samples,
                                            result->synthetic ? "synthetic " : "",
                                            result->backend->name, result->timed_loads ? timed : "",
                                            request->output, (double)result->size / 1e6);
    cli_say(line);
    return true;
}

static bool dry_run(struct record_request *request, const char *sysfs, const char *format,
                    GError **error)
{
    bool as_json;
    if (!cli_wants_json(format, &as_json, error))
        return false;
    if (sysfs && !g_file_test(sysfs, G_FILE_TEST_IS_DIR))
        return FAIL(error, ERROR_SYSTEM, "%s is no folder\n  give a copy of " HOST_PMU_DIRECTORY,
                    sysfs);
    request->plan.may_probe = !sysfs;
    g_autoptr(host_t) host = host_create(sysfs);
    g_autoptr(setup_t) setup = setup_create(host, request, error);
    if (!setup)
        return false;
    g_autoptr(GPtrArray) lines = recorder_describe_setup(setup);
    for (guint i = 0; i < lines->len; i++)
        cli_say(lines->pdata[i]);
    g_autoptr(GString) out = g_string_new(NULL);
    render_dry_run(out, request, setup, as_json);
    return file_write(NULL, out->str, out->len, error);
}

int cli_record(int argc, char **argv)
{
    g_auto(record_options_t) options = {0};
    gboolean dry = false;
    g_autofree char *sysfs = NULL, *format = NULL;
    const GOptionEntry entries[] = {
        {"dry-run", 0, 0, FLAG, &dry, "Print the events and a perf command, and record nothing",
         NULL},
        {"sysfs", 0, 0, TEXT, &sysfs, "Dry run: plan from a copy of a machine's PMUs", "DIR"},
        {"format", 0, 0, TEXT, &format, "Dry run: text or json", "FORMAT"},
        {0},
    };
    g_autoptr(GOptionContext) context =
        cli_context("[-- COMMAND...]",
                    "Samples memory accesses with AMD IBS or Intel PEBS, or else with a timer.\n"
                    "With -a, -C, -p or --cgroup, a command only says how long to record.",
                    "Examples:\n"
                    "  memlens record -- ./app --its-option\n"
                    "  sudo memlens record -a --duration 10 -o before.data\n"
                    "  sudo memlens record -p $(pgrep -o postgres) -z\n");
    record_options_add(&options, context);
    cli_add_options(context, GROUP_OWN, entries);
    g_autoptr(GError) error = NULL;
    struct record_result result = {0};
    if (!cli_parse(context, &argc, &argv, &error) || !record_options_finish(&options, argv, &error))
        return cli_fail(error);
    if (!dry && (sysfs || format))
        g_set_error(&error, MEMLENS_ERROR, ERROR_USAGE, "--sysfs and --format need --dry-run");
    else if (dry)
        dry_run(&options.request, sysfs, format, &error);
    else
        record_and_tell(&options.request, &result, &error);
    return error ? cli_fail(error) : result.status;
}
