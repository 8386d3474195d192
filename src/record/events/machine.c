// The part of memlens/plan.h that describes the machine.
#include "memlens/plan.h"

#include "base/quantity.h"

#define CPUID_SIGNATURE 1
#define CPUID_BRAND 0x80000002

union signature {
    uint32_t word;
    struct {
        uint32_t stepping : 4, model : 4, family : 4, : 4, more_model : 4, more_family : 8;
    };
};

char *plan_read_pmu(struct host *host, const char *pmu, const char *file)
{
    g_autofree char *path = g_build_filename(host_pmu_directory(host), pmu, file, NULL);
    return host_read(host, path);
}

bool plan_is_x86_64(struct host *host)
{
    struct utsname names;
    host_uname(host, &names);
    return g_str_equal(names.machine, "x86_64");
}

char *plan_cpu_vendor(struct host *host)
{
    struct cpuid_leaf leaf;
    if (!host_cpuid(host, 0, &leaf))
        return NULL;
    const uint32_t words[] = {leaf.ebx, leaf.edx, leaf.ecx};
    return g_strndup((const char *)words, sizeof words);
}

void plan_describe_machine(struct host *host, const struct plan_request *request,
                           struct machine *machine)
{
    struct utsname names;
    host_uname(host, &names);
    g_autoptr(GArray) cpus = plan_cpus(host, request, NULL, false);
    *machine = (struct machine){.host = g_strdup(names.nodename),
                                .release = g_strdup(names.release),
                                .arch = g_strdup(names.machine),
                                .vendor = plan_cpu_vendor(host),
                                .cpus = cpus->len};
    struct cpuid_leaf leaf, brand[3];
    if (host_cpuid(host, CPUID_SIGNATURE, &leaf)) {
        const union signature signature = {leaf.eax};
        machine->family = signature.family + (signature.family == 15 ? signature.more_family : 0U);
        machine->model =
            signature.model + (signature.family >= 6 ? signature.more_model * 16U : 0U);
        machine->stepping = signature.stepping;
    }
    if (host_cpuid(host, CPUID_BRAND, &brand[0]) && host_cpuid(host, CPUID_BRAND + 1, &brand[1]) &&
        host_cpuid(host, CPUID_BRAND + 2, &brand[2]))
        machine->cpu_name = g_strstrip(g_strndup((const char *)brand, sizeof brand));
}

static void add_cpus_of_pmu(struct host *host, const char *pmu, GArray **ranges)
{
    g_autofree char *text = plan_read_pmu(host, pmu, "cpus");
    // A hybrid's PMU lists none when all its CPUs are offline.
    if (text && !ranges_parse(ranges, text, CPU_MAX, NULL))
        ranges_add(ranges, (struct range){1, 0});
}

// A copy of another machine's PMUs tells its CPUs only if it is a hybrid.
static GArray *online_ranges(struct host *host, const struct plan_request *request)
{
    GArray *ranges = NULL;
    g_auto(GStrv) pmus = request->may_probe ? NULL : host_list(host, host_pmu_directory(host));
    for (char **pmu = pmus; pmu && *pmu; pmu++)
        add_cpus_of_pmu(host, *pmu, &ranges);
    g_autofree char *text = host_read(host, "/sys/devices/system/cpu/online");
    if (!ranges && !ranges_parse(&ranges, text ?: "", CPU_MAX, NULL))
        ranges_add(&ranges, (struct range){0, g_get_num_processors() - 1});
    return ranges;
}

GArray *plan_cpus(struct host *host, const struct plan_request *request, const char *pmu,
                  bool only_wanted)
{
    g_autoptr(GArray) online = online_ranges(host, request);
    g_autoptr(GArray) of_pmu = NULL;
    if (pmu)
        add_cpus_of_pmu(host, pmu, &of_pmu);
    GArray *cpus = g_array_new(false, false, sizeof(int));
    for (int cpu = 0; cpu <= CPU_MAX; cpu++) {
        const uint64_t number = (uint64_t)cpu;
        if (ranges_hold(online, number) && (!of_pmu || ranges_hold(of_pmu, number)) &&
            (!only_wanted || !request->cpus || ranges_hold(request->cpus, number)))
            g_array_append_val(cpus, cpu);
    }
    return cpus;
}
