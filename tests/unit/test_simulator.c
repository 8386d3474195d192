// The simulated PMU is only worth as much as its likeness to real kernels.
#include "arch/intel/cores.h"
#include "tests/support/pmu/simulator.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

enum {
    CPU,
    KERNEL,
    EVENT,
    RESULT,
    TYPE,
    SIZE,
    CONFIG,
    CONFIG1,
    PERIOD,
    SAMPLE_TYPE,
    READ_FORMAT,
    PRECISE,
    FLAGS,
    NOTE,
    FIELDS
};

static struct host *simulate(const char *settings)
{
    g_setenv("MEMLENS_SIMULATE", settings, true);
    return host_create(NULL);
}

// Opens and closes a group, and gives the errno for its last event.
static int verdict(struct host *host, const struct perf_event_attr *leader,
                   const struct perf_event_attr *attr, pid_t pid)
{
    const int cpu = attr->type == TYPE_ATOM ? 3 : 0;
    const int group = leader ? host_event_open(host, leader, pid, cpu, -1, 0) : -1;
    const int fd = host_event_open(host, attr, pid, cpu, group, 0);
    const int failure = fd < 0 ? errno : 0;
    if (fd >= 0)
        host_event_close(host, fd);
    if (group >= 0)
        host_event_close(host, group);
    return failure;
}

static struct perf_event_attr attr_of_row(char *const *row)
{
    g_auto(GStrv) list = g_strsplit(row[FLAGS], ",", 0);
    const char *const *flags = (const char *const *)list;
    return (struct perf_event_attr){
        .type = g_str_has_prefix(row[EVENT], "ibs_op")
                    ? TYPE_IBS_OP
                    : (uint32_t)g_ascii_strtoull(row[TYPE], NULL, 0),
        .size = (uint32_t)g_ascii_strtoull(row[SIZE], NULL, 0),
        .config = g_ascii_strtoull(row[CONFIG], NULL, 0),
        .config1 = g_ascii_strtoull(row[CONFIG1], NULL, 0),
        .sample_period = g_ascii_strtoull(row[PERIOD], NULL, 0) ?: 100000,
        .sample_type = g_ascii_strtoull(row[SAMPLE_TYPE], NULL, 0),
        .read_format = g_ascii_strtoull(row[READ_FORMAT], NULL, 0),
        .precise_ip = g_ascii_strtoull(row[PRECISE], NULL, 0) & 3,
        .freq = g_strv_contains(flags, "freq") != 0,
        .inherit = g_strv_contains(flags, "inherit") != 0,
        .exclude_kernel = g_strv_contains(flags, "exclude_kernel") != 0,
        .exclude_hv = g_strv_contains(flags, "exclude_hv") != 0,
        .exclude_guest = g_strv_contains(flags, "exclude_guest") != 0,
    };
}

TEST(gives_the_verdicts_of_real_kernels)
{
    g_autofree char *path = unit_shared_file("recordings/attrs-from-real-kernels.tsv");
    g_autofree char *text = NULL;
    if (!path || !g_file_get_contents(path, &text, NULL, NULL))
        SKIP("../shared/recordings is missing");
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    struct perf_event_attr before = {0};
    for (char **line = lines + 1; *line && **line; line++) {
        g_auto(GStrv) row = g_strsplit(*line, "\t", FIELDS);
        const char *settings = !g_str_has_prefix(row[EVENT], "ibs_op")
                                   ? strstr(row[CPU], "Sapphire") ? "cpu=sapphire" : "cpu=alderlake"
                               : g_str_has_prefix(row[KERNEL], "not") ? "cpu=zen2 kernel=6.1"
                               : g_str_has_prefix(row[KERNEL], "6.6") ? "cpu=zen4"
                                                                      : "cpu=zen5 kernel=6.15";
        g_autoptr(host_t) host = simulate(settings);
        const struct perf_event_attr attr = attr_of_row(row);
        const bool member = g_str_has_prefix(row[NOTE], "member");
        CHECK_NUMBER(verdict(host, member ? &before : NULL, &attr,
                             strstr(row[FLAGS], "enable_on_exec") ? 0 : -1),
                     g_str_equal(row[RESULT], "accepted") ? 0 : EINVAL);
        before = attr;
    }
}

TEST(refuses_the_usual_mistakes)
{
    const struct perf_event_attr loads = {.type = PERF_TYPE_RAW,
                                          .config = 0x1cd,
                                          .sample_period = 999,
                                          .sample_type = PERF_SAMPLE_DATA_SRC,
                                          .precise_ip = 2};
    const struct perf_event_attr aux = {.type = PERF_TYPE_RAW, .config = 0x8203};
    g_autoptr(host_t) intel = simulate("cpu=sapphire");
    CHECK_NUMBER(verdict(intel, NULL, &loads, 0), ENODATA);
    CHECK_NUMBER(verdict(intel, &aux, &loads, 0), 0);

    struct perf_event_attr ibs = {.type = TYPE_IBS_OP, .sample_period = 4096};
    g_autoptr(host_t) old = simulate("cpu=zen4 kernel=6.1");
    g_autoptr(host_t) recent = simulate("cpu=zen4 kernel=6.15");
    CHECK_NUMBER(verdict(old, NULL, &ibs, 0), EINVAL);
    CHECK_NUMBER(verdict(recent, NULL, &ibs, 0), 0);
    ibs.exclude_guest = 1;
    CHECK_NUMBER(verdict(recent, NULL, &ibs, 0), EINVAL);
}

// The expected configs are the kernel's own aliases, in intel/core.c.
TEST(libpfm4_encodes_what_sysfs_would)
{
    static const struct {
        const char *settings;
        uint64_t stores;
    } cases[] = {{"cpu=ivybridge", 0x02cd}, {"cpu=skylake", 0x82d0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(host_t) host = simulate(cases[i].settings);
        const struct core *core = core_of_pmu(host, "cpu");
        struct perf_event_attr attr = {0};
        CU_ASSERT(core_encode(core->loads, &attr));
        CHECK_NUMBER(attr.config, 0x01cd);
        CU_ASSERT(core_encode(core->stores, &attr));
        CHECK_NUMBER(attr.config, cases[i].stores);
    }
}

TEST(libpfm4_ignores_and_keeps_the_users_settings)
{
    static const char *const settings[][2] = {{"LIBPFM_ENCODE_INACTIVE", "1"},
                                              {"LIBPFM_FORCE_PMU", "snb"},
                                              {"LIBPFM_DISABLED_PMUS", "skl"}};
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_setenv(settings[i][0], settings[i][1], true);
        struct perf_event_attr attr = {0};
        CU_ASSERT(core_encode("skl::MEM_INST_RETIRED:ALL_STORES", &attr));
        CHECK_NUMBER(attr.config, 0x82d0);
        CU_ASSERT(g_strcmp0(g_getenv(settings[i][0]), settings[i][1]) == 0);
        g_unsetenv(settings[i][0]);
    }
}
