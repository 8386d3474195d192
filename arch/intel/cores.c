#include "arch/intel/cores.h"

#include <perfmon/pfmlib.h>

#define OLD_LOADS "::MEM_TRANS_RETIRED:LATENCY_ABOVE_THRESHOLD"
#define LOADS "::MEM_TRANS_RETIRED:LOAD_LATENCY"
#define NO_WALKS 0, 0
#define OLD_WALKS 0x1008, 0x0e08
#define WALKS 0x1012, 0x0e12
#define NO_PENDING 0, 0
#define PENDING 0x0148, 0x01000148
// Before Broadwell, either no event counts the loads that miss L1, or its counts leak into the
// counters of the core's other thread (Haswell's erratum HSD29, and the same on Ivy Bridge).
#define NO_MISSES 0, 0
#define MISSES 0x08d1, 0x81d0
#define E_CORE_MISSES 0x40d1, 0x81d0 // From Crestmont on.
#define NOVA_LAKE_MISSES 0x10d1, 0x81d0

// libpfm4 4.13 gives Sapphire Rapids the wrong store event, and knows nothing newer.
static const struct core cores[] = {
    {"nehalem", "cpu", "nhm::MEM_INST_RETIRED:LATENCY_ABOVE_THRESHOLD"},
    {"westmere", "cpu", "wsm::MEM_INST_RETIRED:LATENCY_ABOVE_THRESHOLD"},
    {"sandybridge", "cpu", "snb" OLD_LOADS, "snb::MEM_TRANS_RETIRED:PRECISE_STORE", NO_WALKS,
     PENDING, NO_MISSES, true},
    {"ivybridge", "cpu", "ivb" OLD_LOADS, "ivb::MEM_TRANS_RETIRED:PRECISE_STORE", NO_WALKS, PENDING,
     NO_MISSES, true},
    {"haswell", "cpu", "hsw" LOADS, "hsw::MEM_UOPS_RETIRED:ALL_STORES", OLD_WALKS, PENDING,
     NO_MISSES},
    {"broadwell", "cpu", "bdw" LOADS, "bdw::MEM_UOPS_RETIRED:ALL_STORES", OLD_WALKS, PENDING,
     MISSES},
    {"skylake", "cpu", "skl" LOADS, "skl::MEM_INST_RETIRED:ALL_STORES", OLD_WALKS, PENDING, MISSES},
    {"icelake", "cpu", "icl" LOADS, "icl::MEM_INST_RETIRED:ALL_STORES", OLD_WALKS, PENDING, MISSES},
    {"sapphire_rapids", "cpu", NULL, NULL, WALKS, PENDING, MISSES},
    {"granite_rapids", "cpu", NULL, NULL, WALKS, PENDING, MISSES},
    // Diamond Rapids. Linux 7.3 has no list of its events, and the mask for misses differs between
    // the cores before and after it.
    {"panthercove", "cpu", NULL, NULL, WALKS, PENDING, NO_MISSES},
    // Intel lists no event for the cycles of page walks on Gracemont and Darkmont.
    {"gracemont", "cpu", NULL, NULL, NO_WALKS, NO_PENDING, MISSES},
    {"crestmont", "cpu", NULL, NULL, OLD_WALKS, NO_PENDING, E_CORE_MISSES},
    {"darkmont", "cpu", NULL, NULL, NO_WALKS, NO_PENDING, E_CORE_MISSES}, // Clearwater Forest.
    {"alderlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, MISSES},
    {"alderlake_hybrid", "cpu_atom", NULL, NULL, NO_WALKS, NO_PENDING, MISSES},
    {"meteorlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, MISSES},
    {"meteorlake_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, NO_PENDING, E_CORE_MISSES},
    {"lunarlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, MISSES},
    {"lunarlake_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, NO_PENDING, E_CORE_MISSES},
    {"arrowlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, MISSES},
    {"arrowlake_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, NO_PENDING, E_CORE_MISSES},
    {"arrowlake_h_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, MISSES},
    {"arrowlake_h_hybrid", "cpu_atom", NULL, NULL, OLD_WALKS, NO_PENDING, E_CORE_MISSES},
    {"arrowlake_h_hybrid", "cpu_lowpower", NULL, NULL, OLD_WALKS, NO_PENDING, E_CORE_MISSES},
    // Wildcat Lake has this name too.
    {"pantherlake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, MISSES},
    {"pantherlake_hybrid", "cpu_atom", NULL, NULL, NO_WALKS, NO_PENDING, E_CORE_MISSES},
    // Its E-core needs no entry: sysfs has its loads and stores, and Intel lists none of the pairs.
    {"novalake_hybrid", "cpu_core", NULL, NULL, WALKS, PENDING, NOVA_LAKE_MISSES},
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
