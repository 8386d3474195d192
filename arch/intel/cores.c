#include "arch/intel/cores.h"

#include <perfmon/pfmlib.h>

#define OLD_LOADS "::MEM_TRANS_RETIRED:LATENCY_ABOVE_THRESHOLD"
#define LOADS "::MEM_TRANS_RETIRED:LOAD_LATENCY"
#define NO_WALKS 0, 0
#define OLD_WALKS 0x1008, 0x0e08
#define WALKS 0x1012, 0x0e12
#define PENDING 0x0148, 0x01000148

// libpfm4 4.13 gives Sapphire Rapids the wrong store event, and knows nothing newer.
static const struct core cores[] = {
    {"nehalem", "cpu", "nhm::MEM_INST_RETIRED:LATENCY_ABOVE_THRESHOLD", NULL, NO_WALKS, 0, 0},
    {"westmere", "cpu", "wsm::MEM_INST_RETIRED:LATENCY_ABOVE_THRESHOLD", NULL, NO_WALKS, 0, 0},
    {"sandybridge", "cpu", "snb" OLD_LOADS, "snb::MEM_TRANS_RETIRED:PRECISE_STORE", NO_WALKS,
     PENDING, true},
    {"ivybridge", "cpu", "ivb" OLD_LOADS, "ivb::MEM_TRANS_RETIRED:PRECISE_STORE", NO_WALKS, PENDING,
     true},
    {"haswell", "cpu", "hsw" LOADS, "hsw::MEM_UOPS_RETIRED:ALL_STORES", OLD_WALKS, PENDING},
    {"broadwell", "cpu", "bdw" LOADS, "bdw::MEM_UOPS_RETIRED:ALL_STORES", OLD_WALKS, PENDING},
    {"skylake", "cpu", "skl" LOADS, "skl::MEM_INST_RETIRED:ALL_STORES", OLD_WALKS, PENDING},
    {"icelake", "cpu", "icl" LOADS, "icl::MEM_INST_RETIRED:ALL_STORES", OLD_WALKS, PENDING},
    {"sapphire_rapids", "cpu", NULL, NULL, WALKS, PENDING},
    {"granite_rapids", "cpu", NULL, NULL, WALKS, PENDING},
    {"crestmont", "cpu", NULL, NULL, OLD_WALKS, 0, 0},
    {"alderlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING},
    {"meteorlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING},
    {"meteorlake_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, 0, 0},
    {"lunarlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING},
    {"lunarlake_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, 0, 0},
    {"arrowlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING},
    {"arrowlake_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, 0, 0},
    {"arrowlake_h_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING},
    {"arrowlake_h_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, 0, 0},
    {"arrowlake_h_hybrid", "cpu_lowpower", NULL, NULL, OLD_WALKS, 0, 0},
    {"pantherlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING},
    {"panthercove", "cpu", NULL, NULL, WALKS, PENDING}, // Diamond Rapids.
    // Darkmont, the core of Clearwater Forest and Panther Lake's E-core, needs no entry: sysfs has
    // its loads and stores, and Intel lists no event for the cycles of its loads' page walks.
    {0},
};

const struct core *core_of_pmu(struct host *host, const char *pmu)
{
    g_autofree char *name = plan_read_pmu(host, pmu, "caps/pmu_name");
    const struct core *core = cores;
    while (core->name && (g_strcmp0(core->name, name) != 0 || !g_str_equal(core->pmu, pmu)))
        core++;
    return core;
}

static void set_variable(const char *name, const char *value)
{
    if (value)
        g_setenv(name, value, true);
    else
        g_unsetenv(name);
}

// An event's name says which core is meant, and that need not be the one that we run on. libpfm4
// takes its settings only from the environment, where the user's own must not hide that core from
// us, and must stay for the profiled program.
static bool initialize_for_all_cores(void)
{
    static const struct {
        const char *name, *value;
    } settings[] = {
        {"LIBPFM_ENCODE_INACTIVE", "1"}, {"LIBPFM_FORCE_PMU"}, {"LIBPFM_DISABLED_PMUS"}};
    char *saved[G_N_ELEMENTS(settings)];
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        saved[i] = g_strdup(g_getenv(settings[i].name));
        set_variable(settings[i].name, settings[i].value);
    }
    const bool ready = pfm_initialize() == PFM_SUCCESS;
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        set_variable(settings[i].name, saved[i]);
        g_free(saved[i]);
    }
    return ready;
}

bool core_encode(const char *name, struct perf_event_attr *attr)
{
    if (!name)
        return false;
    const bool ready = initialize_for_all_cores();
    uint64_t codes[4];
    pfm_pmu_encode_arg_t encoding = {
        .codes = codes, .count = G_N_ELEMENTS(codes), .size = sizeof encoding};
    const bool found =
        ready && pfm_get_os_event_encoding(name, PFM_PLM3, PFM_OS_NONE, &encoding) == PFM_SUCCESS;
    if (found)
        attr->config = codes[0] & 0xffff; // The event and its mask. The kernel sets the rest.
    pfm_terminate();
    return found;
}
