#include "record/latency/probe.h"

#include "base/files.h"
#include "memlens/error.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// The one entry of a BPF map, which we also map into our own memory.
struct probe_state {
    uint64_t window; // A probe's cookie must equal it, so that a late hit of an old one is ignored.
    uint64_t last_trap, count;
    struct probe_request request;
    struct probe_hit hits[PROBE_HITS];
};

struct probe {
    int map, program;
    struct probe_state *state;
    uint64_t windows;
};

// From Linux 6.6, which is newer than the headers that we build with.
#define ATTACH_UPROBE_MULTI 48

// libbpf 1.1 does not know this kind of link.
static int create_link(const struct probe *probe, const char *path, uint64_t offset, uint32_t pid)
{
    enum {
        LINK_CREATE = 28
    };
    const struct {
        uint32_t program, target, attach_type, link_flags;
        uint64_t path, offsets, semaphores, cookies;
        uint32_t count, flags, pid, reserved;
    } attr = {.program = (uint32_t)probe->program,
              .attach_type = ATTACH_UPROBE_MULTI,
              .path = (uintptr_t)path,
              .offsets = (uintptr_t)&offset,
              .cookies = (uintptr_t)&probe->windows,
              .count = 1,
              .pid = pid};
    return (int)syscall(SYS_bpf, LINK_CREATE, &attr, sizeof attr);
}

#if defined HAVE_LIBBPF && defined __x86_64__

#include <bpf/bpf.h>
#include <sys/user.h>

// The program is short, and is assembled here so that building needs no BPF compiler.
enum {
    RESULT,
    ARGUMENT_1,
    ARGUMENT_2,
    ARGUMENT_3,
    ARGUMENT_4,
    ARGUMENT_5,
    REGISTERS, // This and the next three last across calls.
    STATE,
    ADDRESS,
    HIT,
    FRAME,
};
#define SCRATCH (-8) // In the frame.

#define EMIT(...) g_array_append_val(code, ((struct bpf_insn){__VA_ARGS__}))
#define DO(operation, to, from) EMIT(BPF_ALU64 | BPF_##operation | BPF_X, to, from)
#define DO_NUMBER(operation, to, number)                                                           \
    EMIT(BPF_ALU64 | BPF_##operation | BPF_K, to, .imm = (int32_t)(number))
#define LOAD(to, base, offset) EMIT(BPF_LDX | BPF_MEM | BPF_DW, to, base, (int16_t)(offset))
#define STORE(base, offset, from) EMIT(BPF_STX | BPF_MEM | BPF_DW, base, from, (int16_t)(offset))
#define CALL(helper) EMIT(BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper)
#define IN_STATE(member) offsetof(struct probe_state, member)
#define IN_HIT(member) offsetof(struct probe_hit, member)

static void emit_return(GArray *code)
{
    DO_NUMBER(MOV, RESULT, 0);
    EMIT(BPF_JMP | BPF_EXIT);
}

// `comparison` is the class and operation of a jump that compares RESULT with ARGUMENT_1.
static void emit_return_unless(GArray *code, uint8_t comparison)
{
    EMIT(comparison | BPF_X, RESULT, ARGUMENT_1, 2);
    emit_return(code);
}

// Goes on only for the window's thread, and only while there is room for a hit.
static void emit_checks(GArray *code, int map)
{
    DO(MOV, REGISTERS, ARGUMENT_1);
    EMIT(BPF_LD | BPF_IMM | BPF_DW, STATE, BPF_PSEUDO_MAP_VALUE, .imm = map);
    EMIT(0);
    CALL(ktime_get_ns);
    STORE(STATE, IN_STATE(last_trap), RESULT);

    DO(MOV, ARGUMENT_1, REGISTERS);
    CALL(get_attach_cookie);
    LOAD(ARGUMENT_1, STATE, IN_STATE(window));
    emit_return_unless(code, BPF_JMP | BPF_JEQ);

    LOAD(ARGUMENT_1, STATE, IN_STATE(request.namespace_device));
    LOAD(ARGUMENT_2, STATE, IN_STATE(request.namespace_inode));
    DO(MOV, ARGUMENT_3, FRAME);
    DO_NUMBER(ADD, ARGUMENT_3, SCRATCH);
    DO_NUMBER(MOV, ARGUMENT_4, sizeof(struct bpf_pidns_info));
    CALL(get_ns_current_pid_tgid);
    LOAD(RESULT, FRAME, SCRATCH); // The tid is its low half, or 0 in another namespace.
    LOAD(ARGUMENT_1, STATE, IN_STATE(request.own_tid));
    emit_return_unless(code, BPF_JMP32 | BPF_JEQ);

    LOAD(RESULT, STATE, IN_STATE(count));
    DO_NUMBER(MOV, ARGUMENT_1, PROBE_HITS);
    emit_return_unless(code, BPF_JMP | BPF_JLT);
    DO_NUMBER(MUL, RESULT, sizeof(struct probe_hit));
    DO(MOV, HIT, STATE);
    DO_NUMBER(ADD, HIT, IN_STATE(hits));
    DO(ADD, HIT, RESULT);
}

static void emit_address(GArray *code)
{
#define AT(name) offsetof(struct user_regs_struct, name) // It begins as the kernel's pt_regs does.
    static const uint8_t offsets[FORMULA_REGISTERS] = {
        AT(rax), AT(rbx), AT(rcx), AT(rdx), AT(rsi), AT(rdi), AT(rbp), AT(rsp), AT(rip),
        AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15)};
    LOAD(ADDRESS, STATE, IN_STATE(request.formula.displacement));
    for (size_t i = 0; i < FORMULA_REGISTERS; i++) {
        LOAD(RESULT, REGISTERS, offsets[i]);
        LOAD(ARGUMENT_1, STATE, IN_STATE(request.formula.factors) + i * sizeof(uint64_t));
        DO(MUL, RESULT, ARGUMENT_1);
        DO(ADD, ADDRESS, RESULT);
    }
    LOAD(RESULT, STATE, IN_STATE(request.formula.mask));
    DO(AND, ADDRESS, RESULT);
    STORE(HIT, IN_HIT(address), ADDRESS);
    LOAD(RESULT, REGISTERS, AT(rip));
    STORE(HIT, IN_HIT(ip), RESULT);
}

// Reads one byte at ARGUMENT_3, and then the clock, which waits for the read.
static void emit_timed_read(GArray *code, size_t index)
{
    DO(MOV, ARGUMENT_1, FRAME);
    DO_NUMBER(ADD, ARGUMENT_1, SCRATCH);
    DO_NUMBER(MOV, ARGUMENT_2, 1);
    CALL(probe_read_user);
    STORE(HIT, IN_HIT(failed), RESULT);
    CALL(ktime_get_ns);
    STORE(HIT, IN_HIT(times) + index * sizeof(uint64_t), RESULT);
}

static void emit_timing(GArray *code)
{
    // Another line of the page comes first, to fill the TLB. It lies 1 to 3 KB on, around the
    // page's end. A fixed distance would fetch the next element of some stride.
    CALL(get_prandom_u32);
    DO_NUMBER(AND, RESULT, 2047);
    DO_NUMBER(ADD, RESULT, 1024);
    DO(ADD, RESULT, ADDRESS);
    DO_NUMBER(AND, RESULT, 4095);
    DO(MOV, ARGUMENT_3, ADDRESS);
    DO_NUMBER(AND, ARGUMENT_3, -4096);
    DO(OR, ARGUMENT_3, RESULT);
    emit_timed_read(code, 0);
    for (size_t i = 1; i <= 2; i++) {
        DO(MOV, ARGUMENT_3, ADDRESS);
        emit_timed_read(code, i);
    }
}

static void emit_finish(GArray *code)
{
    DO(MOV, ARGUMENT_1, HIT);
    DO_NUMBER(ADD, ARGUMENT_1, IN_HIT(around));
    DO_NUMBER(MOV, ARGUMENT_2, PROBE_AROUND);
    DO(MOV, ARGUMENT_3, ADDRESS);
    DO_NUMBER(AND, ARGUMENT_3, -8);
    DO_NUMBER(SUB, ARGUMENT_3, PROBE_AROUND / 2);
    CALL(probe_read_user);
    CALL(get_smp_processor_id);
    STORE(HIT, IN_HIT(cpu), RESULT);
    LOAD(RESULT, STATE, IN_STATE(count));
    DO_NUMBER(ADD, RESULT, 1);
    STORE(STATE, IN_STATE(count), RESULT);
    emit_return(code);
}

static bool load(struct probe *probe, GError **error)
{
    const struct bpf_map_create_opts map_options = {sizeof map_options,
                                                    .map_flags = BPF_F_MMAPABLE};
    probe->map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "memlens_hits", sizeof(uint32_t),
                                sizeof(struct probe_state), 1, &map_options);
    if (probe->map < 0)
        return FAIL(error, ERROR_PERMISSION,
                    "BPF is not allowed here (%s): in a container, run it with --privileged",
                    g_strerror(errno));
    g_autoptr(GArray) code = g_array_new(false, false, sizeof(struct bpf_insn));
    emit_checks(code, probe->map);
    emit_address(code);
    emit_timing(code);
    emit_finish(code);
    struct bpf_prog_load_opts options = {
        sizeof options, .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI};
    // The kernel lets only a program that may be used under the GPL read user memory.
    probe->program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "memlens_time", "Dual MIT/GPL",
                                   (const void *)code->data, code->len, &options);
    return true;
}

#else

static bool load(G_GNUC_UNUSED struct probe *probe, GError **error)
{
    return FAIL(error, ERROR_UNSUPPORTED,
                "this memlens was built without libbpf, or not for x86-64: install libbpf-dev, and "
                "build it again");
}

#endif

static bool prepare(struct probe *probe, GError **error)
{
    if (geteuid() != 0)
        return FAIL(error, ERROR_PERMISSION, "it needs root: run with sudo");
    // libbpf lifts this limit before Linux 5.11, or where BPF is refused, and the profiled program
    // would inherit that. Release 1.1 does not export the function that turns it off.
    struct rlimit locked;
    getrlimit(RLIMIT_MEMLOCK, &locked);
    const bool loaded = load(probe, error);
    setrlimit(RLIMIT_MEMLOCK, &locked);
    if (!loaded)
        return false;
    // Only a kernel that has this kind of link gets as far as to complain that "/" is no file.
    if (probe->program < 0 || create_link(probe, "/", 0, 0) >= 0 || errno != EBADF)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the kernel has no BPF uprobe links (%s): use Linux 6.6 or later, with "
                    "CONFIG_UPROBE_EVENTS",
                    g_strerror(errno));
    void *state =
        mmap(NULL, sizeof *probe->state, PROT_READ | PROT_WRITE, MAP_SHARED, probe->map, 0);
    if (state == MAP_FAILED)
        return FAIL(error, ERROR_SYSTEM, "the probe's buffer cannot be mapped: %s",
                    g_strerror(errno));
    probe->state = state;
    return true;
}

struct probe *probe_create(GError **error)
{
    struct probe *probe = g_memdup2(&(struct probe){-1, -1}, sizeof *probe);
    if (!prepare(probe, error))
        g_clear_pointer(&probe, probe_destroy);
    return probe;
}

void probe_destroy(struct probe *probe)
{
    if (probe->state)
        munmap(probe->state, sizeof *probe->state);
    if (probe->program >= 0)
        close(probe->program);
    if (probe->map >= 0)
        close(probe->map);
    g_free(probe);
}

int probe_attach(struct probe *probe, const struct probe_request *request, int file,
                 uint64_t offset, uint32_t pid)
{
    g_autofree char *path = file_path_of(file);
    probe->state->request = *request;
    probe->state->count = 0;
    __atomic_store_n(&probe->state->window, ++probe->windows, __ATOMIC_RELEASE);
    return create_link(probe, path, offset, pid);
}

void probe_stop(struct probe *probe)
{
    __atomic_store_n(&probe->state->window, 0, __ATOMIC_RELEASE);
}

unsigned probe_count(const struct probe *probe)
{
    const uint64_t count = __atomic_load_n(&probe->state->count, __ATOMIC_ACQUIRE);
    return (unsigned)MIN(count, PROBE_HITS);
}

const struct probe_hit *probe_hits(const struct probe *probe)
{
    return probe->state->hits;
}

uint64_t probe_last_trap(const struct probe *probe)
{
    return __atomic_load_n(&probe->state->last_trap, __ATOMIC_RELAXED);
}
