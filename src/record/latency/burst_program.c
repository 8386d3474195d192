#include "record/latency/burst_program.h"

#include "memlens/error.h"

#ifdef HAVE_BPF_PROGRAM

#include "base/files.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define GB_SHIFT 30

// The object that clang has compiled. The names are global, since with -flto their user may land in
// another object.
extern const char bpf_object_start[], bpf_object_end[];
__asm__(".pushsection .rodata\n.balign 8\n.globl bpf_object_start, bpf_object_end\n"
        "bpf_object_start: .incbin \"burst.bpf.o\"\nbpf_object_end:\n.popsection");

enum shared_map {
    MAP_SETTINGS,
    MAP_STEPS,
    MAP_INDEX,
    MAP_KERNEL_PAGE,
    MAP_COUNT,
};

struct burst_program {
    struct bpf_object *object;
    struct ring_buffer *finished;
    struct {
        void *start;
        size_t size;
    } mapped[MAP_COUNT];
    burst_sink *take;
    void *context;
};

static int program_named(const struct burst_program *program, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(program->object, name));
}

static int map_named(const struct burst_program *program, const char *name)
{
    return bpf_object__find_map_fd_by_name(program->object, name);
}

// Runs a program that takes one argument, and returns its result.
static bool run_program(const struct burst_program *program, const char *name, uint64_t argument)
{
    struct bpf_test_run_opts options = {sizeof options, .ctx_in = &argument,
                                        .ctx_size_in = sizeof argument};
    return bpf_prog_test_run_opts(program_named(program, name), &options) == 0 && options.retval;
}

static int pass_on(void *context, void *burst, size_t size)
{
    const struct burst_program *program = context;
    program->take(program->context, burst, size);
    return 0;
}

// Returns 0 or the errno.
static int load_object(struct burst_program *program)
{
    libbpf_set_print(NULL);
    const struct bpf_object_open_opts options = {sizeof options, .object_name = "memlens"};
    program->object = bpf_object__open_mem(
        bpf_object_start, (uintptr_t)bpf_object_end - (uintptr_t)bpf_object_start, &options);
    if (!program->object)
        return errno;
    bpf_map__set_max_entries(bpf_object__find_map_by_name(program->object, "cpu_states"),
                             (uint32_t)MAX(libbpf_num_possible_cpus(), 1));
    // Where BPF is refused, libbpf lifts this limit, and a program that we start would inherit
    // that.
    struct rlimit locked;
    getrlimit(RLIMIT_MEMLOCK, &locked);
    const int failure = -bpf_object__load(program->object);
    setrlimit(RLIMIT_MEMLOCK, &locked);
    return failure;
}

static bool explain_refusal(int failure, GError **error)
{
    if (failure == EPERM && geteuid() != 0)
        return FAIL(error, ERROR_PERMISSION,
                    "it needs root, or CAP_BPF and CAP_PERFMON: run with sudo");
    if (failure == EPERM)
        return FAIL(error, ERROR_PERMISSION,
                    "BPF is not allowed here: turn off kernel lockdown, or give the container "
                    "CAP_BPF and CAP_PERFMON");
    if (access(KERNEL_BTF, R_OK) != 0)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "there is no " KERNEL_BTF ": use a kernel with CONFIG_DEBUG_INFO_BTF");
    return FAIL(error, ERROR_UNSUPPORTED,
                "the kernel refuses the BPF program (%s): use Linux 6.1 or later",
                g_strerror(failure));
}

static bool map_all(struct burst_program *program, GError **error)
{
    static const char *const names[MAP_COUNT] = {"settings_map", "steps", "step_index",
                                                 "kernel_page"};
    bool done = true;
    for (size_t i = 0; done && i < MAP_COUNT; i++) {
        const struct bpf_map *map = bpf_object__find_map_by_name(program->object, names[i]);
        const size_t size = (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
        void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
        done = start != MAP_FAILED;
        program->mapped[i].start = done ? start : NULL;
        program->mapped[i].size = size;
    }
    if (done)
        program->finished =
            ring_buffer__new(map_named(program, "finished"), pass_on, program, NULL);
    return program->finished ||
           FAIL(error, ERROR_SYSTEM, "the BPF maps cannot be mapped: %s", g_strerror(errno));
}

// The physical address at which RAM ends. Anyone may read it here, unlike in /proc/iomem.
static uint64_t end_of_ram(void)
{
    g_autoptr(GBytes) bytes = file_read_regular("/proc/zoneinfo", 0, 64 << 20);
    const char *text = bytes ? g_bytes_get_data(bytes, NULL) : "";
    uint64_t end = 0;
    for (const char *zone = strstr(text, "spanned"); zone; zone = strstr(zone + 1, "spanned")) {
        const uint64_t pages = g_ascii_strtoull(zone + strlen("spanned"), NULL, 10);
        const char *first = strstr(zone, "start_pfn:");
        if (pages && first)
            end = MAX(end, g_ascii_strtoull(first + strlen("start_pfn:"), NULL, 10) + pages);
    }
    return end * PAGE_BYTES;
}

// See the BPF program of that name.
static bool find_direct_map(const struct burst_program *program, GError **error)
{
    struct burst_settings *settings = burst_program_maps(program).settings;
    const uint64_t end = end_of_ram();
    settings->physical_mask = UINT64_MAX >> __builtin_clzll(end | 1);
    for (uint64_t distance = (end >> GB_SHIFT) + 1; end && distance-- > 0;) {
        if (run_program(program, "find_direct_map", distance))
            break;
    }
    return settings->direct_map ||
           FAIL(error, ERROR_UNSUPPORTED,
                "the kernel's page tables cannot be read, so RAM cannot be told from devices: turn "
                "off kernel lockdown, or do not use a paravirtual Xen guest");
}

struct burst_program *burst_program_create(GError **error)
{
    g_autoptr(burst_program_t) program = g_new0(struct burst_program, 1);
    const int failure = load_object(program);
    if (failure)
        return explain_refusal(failure, error), NULL;
    return map_all(program, error) && find_direct_map(program, error) ? g_steal_pointer(&program)
                                                                      : NULL;
}

void burst_program_destroy(struct burst_program *program)
{
    ring_buffer__free(program->finished);
    for (size_t i = 0; i < MAP_COUNT && program->mapped[i].start; i++)
        munmap(program->mapped[i].start, program->mapped[i].size);
    bpf_object__close(program->object);
    g_free(program);
}

int burst_program_fd(const struct burst_program *program)
{
    return program_named(program, "on_tick");
}

struct burst_maps burst_program_maps(const struct burst_program *program)
{
    return (struct burst_maps){program->mapped[MAP_SETTINGS].start,
                               program->mapped[MAP_STEPS].start, program->mapped[MAP_INDEX].start};
}

void burst_program_collect(struct burst_program *program, burst_sink *take, void *context)
{
    program->take = take;
    program->context = context;
    ring_buffer__consume(program->finished);
}

void burst_program_admit(const struct burst_program *program, uint32_t tgid)
{
    bpf_map_update_elem(map_named(program, "admitted"), &tgid, &(bool){true}, BPF_ANY);
}

bool burst_program_read_kernel_page(const void *self, uint64_t address, uint8_t *page)
{
    const struct burst_program *program = self;
    const bool done = run_program(program, "read_kernel_page", address);
    if (done)
        memcpy(page, program->mapped[MAP_KERNEL_PAGE].start, PAGE_BYTES);
    return done;
}

#else

struct burst_program *burst_program_create(GError **error)
{
    g_set_error(error, MEMLENS_ERROR, ERROR_UNSUPPORTED,
                "this memlens was built without libbpf and clang, or not for x86-64: install "
                "libbpf-dev and clang, and build it again");
    return NULL;
}

// There is never a struct burst_program to call these with.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter)
void burst_program_destroy(struct burst_program *program)
{
    g_assert_not_reached();
}

int burst_program_fd(const struct burst_program *program)
{
    g_assert_not_reached();
}

struct burst_maps burst_program_maps(const struct burst_program *program)
{
    g_assert_not_reached();
}

void burst_program_collect(struct burst_program *program, burst_sink *take, void *context)
{
    g_assert_not_reached();
}

void burst_program_admit(const struct burst_program *program, uint32_t tgid)
{
    g_assert_not_reached();
}

bool burst_program_read_kernel_page(const void *self, uint64_t address, uint8_t *page)
{
    g_assert_not_reached();
}
// NOLINTEND(misc-unused-parameters, readability-non-const-parameter)

#endif
