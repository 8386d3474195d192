// The simulated machine's CPUID, sysfs, procfs and limits.
#include "tests/support/pmu/simulator.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define AMD "AuthenticAMD"
#define INTEL "GenuineIntel"
#define PMUS HOST_PMU_DIRECTORY "/"
#define SOFT_FILE_LIMIT 1024

static const struct model models[] = {
    {"zen2", AMD, 0x17, 0x31, 0x3ff},
    {"zen3", AMD, 0x19, 0x01, 0x3ff},
    {"zen4", AMD, 0x19, 0x11, 0xbff},
    {"zen5", AMD, 0x1a, 0x02, 0x81bff},
    {"ivybridge", INTEL, 6, 0x3e, 0, "ivybridge", 0x02cd},
    {"broadwell", INTEL, 6, 0x4f, 0, "broadwell", 0x82d0},
    {"skylake", INTEL, 6, 0x55, 0, "skylake", 0x82d0},
    {"sapphire", INTEL, 6, 0x8f, 0, "sapphire_rapids", 0x02cd, true, true},
    {"alderlake", INTEL, 6, 0x97, 0, "alderlake_hybrid", 0x02cd, true, true, true},
    {"granite", INTEL, 6, 0xad, 0, "granite_rapids", 0x02cd, false, true},
    {"lunarlake", INTEL, 6, 0xbd, 0, "lunarlake_hybrid", 0x02cd, false, true, true},
    {"vm", AMD, 0x19, 0x01},
};

const char *sim_setting(const struct host *host, const char *name)
{
    return g_hash_table_lookup(host->settings, name);
}

unsigned sim_number(const struct host *host, const char *name, unsigned otherwise)
{
    const char *text = sim_setting(host, name);
    return text ? (unsigned)g_ascii_strtoull(text, NULL, 10) : otherwise;
}

bool sim_is_atom(const struct host *host, int cpu)
{
    return host->model->hybrid && (unsigned)cpu >= host->cpus / 2;
}

G_GNUC_PRINTF(4, 5)
static void add_file(struct host *host, const char *folder, const char *name, const char *format,
                     ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_hash_table_insert(host->files, g_build_filename(folder, name, NULL),
                        g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static void add_ibs(struct host *host)
{
    const char *pmu = PMUS "ibs_op";
    add_file(host, pmu, "type", "%d", TYPE_IBS_OP);
    add_file(host, pmu, "format/cnt_ctl", "config:19");
    if (host->model->ibs_caps & 1 << 11) {
        add_file(host, pmu, "format/l3missonly", "config:16");
        add_file(host, pmu, "caps/zen4_ibs_extensions", "1");
    }
    if (host->kernel >= 614 || sim_number(host, "backport", 0))
        add_file(host, pmu, "format/swfilt", "config2:0");
    if (host->kernel >= 615 && host->model->ibs_caps & 1 << 12) {
        add_file(host, pmu, "format/ldlat", "config1:0-11");
        add_file(host, pmu, "caps/ldlat", "1");
    }
}

static void add_intel(struct host *host, const char *pmu, bool atom)
{
    const struct model *model = host->model;
    const uint32_t loads = atom ? 0x05d0 : 0x01cd, stores = atom ? 0x06d0 : model->stores;
    add_file(host, pmu, "type", "%d", atom ? TYPE_ATOM : PERF_TYPE_RAW);
    add_file(host, pmu, "format/event", "config:0-7");
    add_file(host, pmu, "format/umask", "config:8-15");
    add_file(host, pmu, "format/cmask", "config:24-31");
    add_file(host, pmu, "format/ldlat", "config1:0-15");
    add_file(host, pmu, "caps/max_precise", "3");
    add_file(host, pmu, "caps/pmu_name", "%s", model->pmu_name);
    add_file(host, pmu, "events/mem-loads", "event=0x%x,umask=0x%x,ldlat=3", loads & 0xff,
             loads >> 8);
    add_file(host, pmu, "events/mem-stores", "event=0x%x,umask=0x%x", stores & 0xff, stores >> 8);
    if (model->needs_aux && !atom)
        add_file(host, pmu, "events/mem-loads-aux", "event=0x03,umask=0x82");
    if (model->hybrid)
        add_file(host, pmu, "cpus", "%u-%u", atom ? host->cpus / 2 : 0,
                 (atom ? host->cpus : host->cpus / 2) - 1);
}

static void add_files(struct host *host)
{
    add_file(host, PMUS "software", "type", "%d", PERF_TYPE_SOFTWARE);
    add_file(host, "/sys/devices/system/cpu", "online", "0-%u", host->cpus - 1);
    add_file(host, "/proc/sys/kernel", "perf_event_paranoid", "%d", host->paranoid);
    add_file(host, "/proc/sys/kernel", "perf_event_mlock_kb", "%d", MLOCK_KB);
    add_file(host, "/proc/sys/kernel", "perf_event_max_sample_rate", "%u", host->max_rate);
    add_file(host, "/proc/sys/kernel", "kptr_restrict", "%u", sim_number(host, "kptr", 0));
    add_file(host, "/proc/self", "status", "Name:\tmemlens\nSeccomp:\t%u",
             2 * sim_number(host, "seccomp", 0));
    add_file(host, "/proc", "modules", "%s", "");
    add_file(host, PMUS "msr", "type", "%d", TYPE_MSR);
    add_file(host, PMUS "msr", "format/event", "config:0-63");
    add_file(host, PMUS "msr", "events/tsc", "event=0x00");
    if (sim_number(host, "aperf", 1)) {
        add_file(host, PMUS "msr", "events/aperf", "event=0x01");
        add_file(host, PMUS "msr", "events/mperf", "event=0x02");
    }
    if (host->model->ibs_caps) {
        add_file(host, PMUS "cpu", "type", "%d", PERF_TYPE_RAW);
        add_file(host, PMUS "cpu", "caps/max_precise", "%d", host->kernel > 601 ? 2 : 0);
        if (sim_number(host, "bios", 1))
            add_ibs(host);
    } else if (host->model->hybrid) {
        add_intel(host, PMUS "cpu_core", false);
        add_intel(host, PMUS "cpu_atom", true);
    } else if (host->model->pmu_name) {
        add_intel(host, PMUS "cpu", false);
    }
}

static void read_script(struct host *host)
{
    g_autofree char *text = NULL;
    if (!sim_setting(host, "script") ||
        !g_file_get_contents(sim_setting(host, "script"), &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", 0);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 0);
        if (g_str_equal(words[0], "phase")) {
            const struct phase phase = {(uint64_t)(g_ascii_strtod(words[1], NULL) * 1e6),
                                        host->script->len, host->script->len};
            g_array_append_val(host->phases, phase);
            continue;
        }
        g_assert(g_strv_length(words) == 9);
        if (host->phases->len)
            g_array_index(host->phases, struct phase, host->phases->len - 1).last++;
        struct access access = {
            .count = g_ascii_strtoull(words[0], NULL, 10),
            .offset = g_ascii_strtoull(words[4], NULL, 16),
            .latency = (uint32_t)g_ascii_strtoull(words[5], NULL, 10),
            .tlb = (uint32_t)g_ascii_strtoull(words[6], NULL, 10),
            .requests = (uint32_t)g_ascii_strtoull(words[7], NULL, 10),
            .address = g_ascii_strtoull(words[8], NULL, 16),
        };
        g_strlcpy(access.who, words[1], sizeof access.who);
        g_strlcpy(access.op, words[2], sizeof access.op);
        g_strlcpy(access.source, words[3], sizeof access.source);
        g_array_append_val(host->script, access);
    }
}

struct host *host_create(const char *pmu_directory)
{
    g_assert(!pmu_directory);
    struct host *host = g_new0(struct host, 1);
    host->settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(GStrv) words = g_strsplit(g_getenv("MEMLENS_SIMULATE") ?: "", " ", 0);
    for (char **word = words; *word; word++) {
        const size_t length = strcspn(*word, "=");
        g_hash_table_insert(host->settings, g_strndup(*word, length), g_strdup(*word + length + 1));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++) {
        if (g_strcmp0(models[i].name, sim_setting(host, "cpu")) == 0)
            host->model = &models[i];
    }
    g_assert(host->model);
    g_auto(GStrv) release = g_strsplit(sim_setting(host, "kernel") ?: "6.12", ".", 3);
    host->kernel = (unsigned)(100 * g_ascii_strtoull(release[0], NULL, 10) +
                              g_ascii_strtoull(release[1], NULL, 10));
    host->patch = (unsigned)g_ascii_strtoull(release[2] ?: "0", NULL, 10);
    host->max_rate = sim_number(host, "max_rate", 100000);
    host->random = g_rand_new_with_seed(sim_number(host, "seed", 1));
    host->phases = g_array_new(false, false, sizeof(struct phase));
    host->cpus = sim_number(host, "cpus", 4);
    host->threads = sim_number(host, "threads", 1);
    host->root = sim_number(host, "root", 1);
    host->paranoid = (int)sim_number(host, "paranoid", 2);
    host->file_limit = SOFT_FILE_LIMIT;
    host->locked = sim_number(host, "locked", 0) * UINT64_C(1024);
    host->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    host->events = g_ptr_array_new();
    host->by_cpu = g_new(GPtrArray *, host->cpus);
    for (unsigned cpu = 0; cpu < host->cpus; cpu++)
        host->by_cpu[cpu] = g_ptr_array_new();
    host->script = g_array_new(false, false, sizeof(struct access));
    add_files(host);
    read_script(host);
    return host;
}

void host_destroy(struct host *host)
{
    g_assert(host->open_count == 0);
    for (unsigned cpu = 0; cpu < host->cpus; cpu++)
        g_ptr_array_unref(host->by_cpu[cpu]);
    g_free(host->by_cpu);
    g_hash_table_unref(host->settings);
    g_hash_table_unref(host->files);
    g_ptr_array_unref(host->events);
    g_array_unref(host->script);
    g_array_unref(host->phases);
    g_rand_free(host->random);
    g_free(host);
}

bool host_is_simulated(G_GNUC_UNUSED const struct host *host)
{
    return true;
}

const char *host_pmu_directory(G_GNUC_UNUSED const struct host *host)
{
    return HOST_PMU_DIRECTORY;
}

// A running process is real, but its threads and its one mapping are ours.
char *host_read(struct host *host, const char *path)
{
    if (g_str_has_suffix(path, "/maps"))
        return g_strdup_printf("%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER
                               "x r-xp 00000000 08:01 7    %s",
                               BINARY_BASE, BINARY_BASE + (1 << 28), sim_setting(host, "binary"));
    if (g_str_has_suffix(path, "/comm"))
        return g_strdup("server");
    char *text = g_strdup(g_hash_table_lookup(host->files, path));
    if (g_str_has_suffix(path, "/stat") || g_str_has_suffix(path, "/cgroup.procs"))
        g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

char **host_list(struct host *host, const char *path)
{
    if (g_str_equal(path, "/proc"))
        return g_strsplit(sim_setting(host, "pid") ?: "", " ", 0);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (unsigned i = 0; g_str_has_suffix(path, "/task") && i < host->threads; i++) {
        g_autofree char *name =
            g_strdup_printf("%u", i ? FIRST_THREAD + i : sim_number(host, "pid", 0));
        g_strv_builder_add(names, name);
    }
    g_autoptr(GList) paths = g_list_sort(g_hash_table_get_keys(host->files), (GCompareFunc)strcmp);
    g_autofree char *last = NULL;
    for (const GList *link = paths; link; link = link->next) {
        const char *rest =
            g_str_has_prefix(link->data, path) ? (const char *)link->data + strlen(path) : "";
        g_autofree char *name = *rest == '/' ? g_strndup(rest + 1, strcspn(rest + 1, "/")) : NULL;
        if (name && g_strcmp0(name, last) != 0) {
            g_strv_builder_add(names, name);
            g_free(last);
            last = g_steal_pointer(&name);
        }
    }
    return g_strv_builder_end(names);
}

bool host_cpuid(struct host *host, uint32_t leaf, struct cpuid_leaf *result)
{
    const struct model *model = host->model;
    *result = (struct cpuid_leaf){0};
    char brand[48] = "";
    snprintf(brand, sizeof brand, "simulated %s", model->name);
    if (leaf == 0) {
        memcpy(&result->ebx, model->vendor, 4);
        memcpy(&result->edx, model->vendor + 4, 4);
        memcpy(&result->ecx, model->vendor + 8, 4);
    } else if (leaf == 1) {
        const uint32_t base = MIN(model->family, 15);
        result->eax = (model->family - base) << 20 | (model->model >> 4) << 16 | base << 8 |
                      (model->model & 15) << 4;
        result->ecx = g_str_equal(model->name, "vm") ? 1U << 31 : 0;
    } else if (leaf == 0x80000001) {
        result->ecx = model->ibs_caps && sim_number(host, "bios", 1) ? 1 << 10 : 0;
    } else if (leaf >= 0x80000002 && leaf <= 0x80000004) {
        memcpy(result, brand + (leaf - 0x80000002) * sizeof *result, sizeof *result);
    }
    return true;
}

void host_uname(struct host *host, struct utsname *names)
{
    *names = (struct utsname){.nodename = "simulated", .machine = "x86_64"};
    snprintf(names->release, sizeof names->release, "%u.%u.%u-simulated", host->kernel / 100,
             host->kernel % 100, host->patch);
}

uint64_t host_time(const struct host *host)
{
    return host->clock;
}

bool host_capable(struct host *host, G_GNUC_UNUSED unsigned capability)
{
    return host->root;
}

uint64_t host_limit(struct host *host, int resource)
{
    return resource == RLIMIT_NOFILE ? host->file_limit : 64 << 10;
}

void host_raise_limit(struct host *host, int resource)
{
    if (resource == RLIMIT_NOFILE)
        host->file_limit = sim_number(host, "files", 524288);
}
