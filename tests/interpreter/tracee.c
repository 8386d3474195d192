#include "tests/interpreter/tracee.h"

#include <cpuid.h>
#include <elf.h>
#include <glib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

// The parts of an XSAVE area, by their numbers in CPUID's leaf 0xD.
enum {
    PART_XMM = 1,
    PART_YMM_UPPER,
    PART_MASKS = 5,
    PART_ZMM_UPPER,
    PART_ZMM_16_TO_31,
};
#define XMM_OFFSET 160
#define PARTS_IN_USE_OFFSET 512
#define XSAVE_SIZE_MAX 16384

unsigned long long *general_register(struct user_regs_struct *r, unsigned slot)
{
    return (unsigned long long *[]){&r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp,
                                    &r->rsi, &r->rdi, &r->r8,  &r->r9,  &r->r10, &r->r11,
                                    &r->r12, &r->r13, &r->r14, &r->r15}[slot];
}

unsigned vector_count(void)
{
    return __builtin_cpu_supports("avx512bw") ? 32 : 16;
}

unsigned vector_size(void)
{
    return vector_count() == 32 ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
}

// CPUID is slow in a virtual machine.
static unsigned offset_of_part(unsigned part)
{
    static unsigned offsets[PART_ZMM_16_TO_31 + 1] = {[PART_XMM] = XMM_OFFSET};
    unsigned unused;
    if (!offsets[part])
        __cpuid_count(0xd, part, unused, offsets[part], unused, unused);
    return offsets[part];
}

static void copy_part(uint8_t *area, unsigned part, size_t index, void *ours, size_t size, bool out)
{
    uint8_t *theirs = area + offset_of_part(part) + index * size;
    memcpy(out ? theirs : ours, out ? ours : theirs, size);
    area[PARTS_IN_USE_OFFSET] |= (uint8_t)(1 << part);
}

static void exchange_vectors(pid_t pid, struct cpu_registers *registers, bool out)
{
    static uint8_t area[XSAVE_SIZE_MAX];
    struct iovec whole = {area, sizeof area};
    g_assert_true(ptrace(PTRACE_GETREGSET, pid, NT_X86_XSTATE, &whole) == 0);
    for (size_t i = 0; i < 16; i++) {
        copy_part(area, PART_XMM, i, registers->vectors[i], 16, out);
        if (vector_size() >= 32)
            copy_part(area, PART_YMM_UPPER, i, registers->vectors[i] + 16, 16, out);
        if (vector_size() < 64)
            continue;
        copy_part(area, PART_ZMM_UPPER, i, registers->vectors[i] + 32, 32, out);
        copy_part(area, PART_ZMM_16_TO_31, i, registers->vectors[16 + i], 64, out);
        copy_part(area, PART_MASKS, 0, registers->masks, sizeof registers->masks, out);
    }
    g_assert_true(!out || ptrace(PTRACE_SETREGSET, pid, NT_X86_XSTATE, &whole) == 0);
}

void tracee_get(pid_t pid, struct cpu_registers *registers)
{
    g_assert_true(ptrace(PTRACE_GETREGS, pid, 0, &registers->general) == 0);
    exchange_vectors(pid, registers, false);
}

void tracee_set(pid_t pid, const struct cpu_registers *registers)
{
    struct cpu_registers copy = *registers;
    g_assert_true(ptrace(PTRACE_SETREGS, pid, 0, &copy.general) == 0);
    exchange_vectors(pid, &copy, true);
}

int tracee_step(pid_t pid)
{
    int status = 0;
    g_assert_true(ptrace(PTRACE_SINGLESTEP, pid, 0, 0) == 0 && waitpid(pid, &status, 0) == pid);
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}
