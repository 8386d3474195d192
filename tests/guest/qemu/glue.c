// Joins the model to QEMU. It is compiled in QEMU's tree, and is the only source that needs it.
#include "qemu/osdep.h"

#include "cpu.h"
#include "exec/cpu_ldst.h"
#include "exec/exec-all.h"
#include "exec/helper-proto.h"
#include "hw/boards.h"

#include "../model/machine.h"
#include "../model/pmu.h"
#include "glue.h"
#include "send.h"

bool glue_watches_accesses;

static struct pmu *model(void)
{
    static struct pmu *pmu;
    if (unlikely(!pmu)) {
        pmu = pmu_create(getenv("GUEST_PROCESSOR") ?: "", current_machine->smp.cpus);
        if (!pmu)
            g_error("GUEST_PROCESSOR names no known processor, or there are too many CPUs");
    }
    return pmu;
}

void machine_read_registers(struct registers *registers)
{
    enum {
        ALWAYS_SET = 1 << 1
    };
    const CPUX86State *env = current_cpu->env_ptr;
    registers->flags = env->eflags | ALWAYS_SET;
    memcpy(registers->general, env->regs, sizeof registers->general);
}

uint64_t machine_time_stamp(void)
{
    // QEMU refuses to read the clock in the middle of a block, where it is a little ahead.
    CPUX86State *env = current_cpu->env_ptr;
    const uint32_t allowed = current_cpu->can_do_io;
    current_cpu->can_do_io = 1;
    const uint64_t now = cpu_get_tsc(env) + env->tsc_offset;
    current_cpu->can_do_io = allowed;
    return now;
}

// QEMU's cpu_interrupt() likewise refuses to work in the middle of a block.
void machine_raise_nmi(void)
{
    qatomic_or(&current_cpu->interrupt_request, CPU_INTERRUPT_NMI);
    qatomic_set(&cpu_neg(current_cpu)->icount_decr.u16.high, -1);
}

bool machine_read(uint64_t address, void *bytes, size_t size)
{
    return cpu_memory_rw_debug(current_cpu, address, bytes, size, false) == 0;
}

bool machine_write(uint64_t address, void *bytes, size_t size)
{
    return cpu_memory_rw_debug(current_cpu, address, bytes, size, true) == 0;
}

static bool is_user_mode(const CPUX86State *env)
{
    return (env->hflags & HF_CPL_MASK) == 3;
}

static bool send_to_host(uint64_t address, size_t size)
{
    char bytes[SEND_MAX_SIZE];
    return size <= sizeof bytes && machine_read(address, bytes, size) &&
           qemu_write_full(STDOUT_FILENO, bytes, size) == size;
}

void glue_cpuid(CPUX86State *env, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx)
{
    // The C library asks for the CPU's features as soon as the first program starts.
    if (!glue_watches_accesses && is_user_mode(env)) {
        glue_watches_accesses = true;
        tb_flush(env_cpu(env));
    }
    const uint32_t leaf = env->regs[R_EAX];
    struct cpuid answer = {*eax, *ebx, *ecx, *edx};
    if (leaf == SEND_LEAF)
        answer.eax = send_to_host(env->regs[R_EBX], env->regs[R_ECX]);
    else
        pmu_cpuid(model(), leaf, &answer);
    *eax = answer.eax;
    *ebx = answer.ebx;
    *ecx = answer.ecx;
    *edx = answer.edx;
}

bool glue_read_msr(CPUX86State *env, uint64_t *value)
{
    return pmu_read_msr(model(), env_cpu(env)->cpu_index, env->regs[R_ECX], value);
}

bool glue_write_msr(CPUX86State *env, uint64_t value)
{
    return pmu_write_msr(model(), env_cpu(env)->cpu_index, env->regs[R_ECX], value);
}

void helper_glue_rdpmc(CPUX86State *env)
{
    const uint64_t value = pmu_read_counter(model(), env_cpu(env)->cpu_index, env->regs[R_ECX]);
    env->regs[R_EAX] = extract64(value, 0, 32);
    env->regs[R_EDX] = extract64(value, 32, 32);
}

void helper_glue_access(CPUX86State *env, target_ulong address, target_ulong ip, uint32_t word)
{
    // The access has just been made, so its page is in QEMU's own TLB.
    const union access_kind kind = {word};
    const CPUTLBEntryFull *page =
        &env_tlb(env)->d[kind.mmu_index].fulltlb[tlb_index(env, kind.mmu_index, address)];
    const struct access access = {
        .ip = ip,
        .address = address,
        .physical = (page->phys_addr & TARGET_PAGE_MASK) | (address & ~TARGET_PAGE_MASK),
        .instruction_size = kind.instruction_size,
        .size_log = kind.size_log,
        .page_log = MAX(page->lg_page_size, TARGET_PAGE_BITS),
        .store = kind.store,
        .user = is_user_mode(env),
    };
    const unsigned wait = pmu_access(model(), env_cpu(env)->cpu_index, &access);
    // The guest's clock counts instructions, so using up their budget makes time pass.
    uint16_t *budget = &env_neg(env)->icount_decr.u16.low;
    *budget -= MIN(*budget, wait);
}
