// The BPF program of `record --latency`. At some of the timer's ticks it runs a burst: it
// interprets the instructions that the interrupted thread is about to run, and times their loads.
// docs/latency.md has the method.
//
// In the kernel, a burst sees that it is within an interrupt, so code that tests for that may take
// another path than the real one.
#include "record/latency/bpf/reading.h"

#include <linux/bpf_perf_event.h>

#define BURST_INSTRUCTIONS_MAX 4096
#define STEPS_BETWEEN_CLOCK_READS 32
#define STEPS_PER_CALL 4

#define USER_CODE_64 0x33 // The segment of a 64-bit program.
#define KERNEL_CODE 0x10
#define DIRECTION_FLAG 0x400
#define KEEP_SAMPLE 1

// The kernel lets only a program that may be used under the GPL read memory.
char licence[] SEC("license") = "Dual MIT/GPL";

// This CPU's copy of a per-CPU variable lies at the variable's own address plus the GS base.
INLINE void find_gs_base(struct cpu_state *cpu)
{
    struct bpf_array *array = (void *)&per_cpu_word;
    // The verifier allows arithmetic on a pointer once it has been through memory.
    volatile uint64_t *copy = cpu->scratch;
    copy[0] = (uintptr_t)element_of(&per_cpu_word, 0);
    copy[1] = (uintptr_t)array;
    array = (void *)copy[1];
    cpu->gs_base = copy[0] - (uintptr_t)BPF_CORE_READ(array, pptrs[0]);
}

INLINE void load_registers(struct cpu_state *cpu, const struct bpf_perf_event_data *tick)
{
    struct machine_state *machine = &cpu->machine;
    // The verifier needs each to be read by an instruction of its own.
    const volatile bpf_user_pt_regs_t *registers = &tick->regs;
    unsigned slot = 0;
#define LOAD(name) machine->values[slot++] = registers->name
    LOAD(rax), LOAD(rcx), LOAD(rdx), LOAD(rbx), LOAD(rsp), LOAD(rbp), LOAD(rsi), LOAD(rdi);
    LOAD(r8), LOAD(r9), LOAD(r10), LOAD(r11), LOAD(r12), LOAD(r13), LOAD(r14), LOAD(r15);
    machine->ip = registers->rip;
    begin_burst(machine, registers->eflags);
    if (!cpu->gs_base)
        find_gs_base(cpu);
    const struct task_struct *task = bpf_get_current_task_btf();
    machine->values[SLOT_FS_BASE] = task->thread.fsbase;
    const uint64_t user_gs_base = *(const volatile unsigned long *)&task->thread.gsbase;
    machine->values[SLOT_GS_BASE] = (int64_t)machine->ip < 0 ? cpu->gs_base : user_gs_base;
}

// A call costs as much as a simple instruction, but the verifier checks each round of a loop anew.
GLOBAL int run_steps(struct machine_state *machine)
{
    if (!machine)
        return true;
#pragma nounroll
    for (unsigned i = 0; i < STEPS_PER_CALL; i++) {
        if (run_step(machine))
            return true;
    }
    return false;
}

static long run_until_clock_read(__attribute__((unused)) uint32_t round,
                                 struct machine_state **context)
{
    struct machine_state *machine = *context;
    for (unsigned i = 0; i < STEPS_BETWEEN_CLOCK_READS / STEPS_PER_CALL; i++) {
        if (run_steps(machine))
            return true;
    }
    return bpf_ktime_get_ns() > machine->deadline;
}

INLINE void run_burst(struct cpu_state *cpu, const struct burst_settings *settings)
{
    struct machine_state *machine = &cpu->machine;
    machine->deadline = machine->burst.began + settings->burst_ns;
    machine->random = bpf_get_prandom_u32();
    machine->miss_threshold = settings->miss_threshold;
    machine->traces_calls = settings->traces_calls;
    cpu->hit_ns = 0;
    ram_check_begin(&cpu->ram, settings);
    cpu->generation = *(const volatile uint32_t *)&settings->generation;
    bpf_loop(BURST_INSTRUCTIONS_MAX / STEPS_BETWEEN_CLOCK_READS, run_until_clock_read, &machine, 0);
    if (!machine->burst.end)
        end_burst(machine, END_BUDGET);
    // The table of code was emptied meanwhile, so the steps may have been those of other code.
    if (cpu->generation != *(const volatile uint32_t *)&settings->generation)
        machine->burst.count = machine->burst.path_length = 0;
    machine->burst.generation = cpu->generation;
}

// The tick's own sample is always kept. The recorder takes the burst's thread and call chain from
// it.
SEC("perf_event") int on_tick(struct bpf_perf_event_data *tick)
{
    const uint32_t cpu_number = bpf_get_smp_processor_id();
    struct cpu_state *cpu = element_of(&cpu_states, cpu_number);
    const struct burst_settings *settings = element_of(&settings_map, 0);
    if (!cpu || !settings)
        return KEEP_SAMPLE;
    cpu->pause = (cpu->pause > 0 ? cpu->pause : 0) - (int64_t)tick->sample_period;
    if (cpu->pause > 0)
        return KEEP_SAMPLE;
    const volatile bpf_user_pt_regs_t *registers = &tick->regs;
    const uint16_t segment = (uint16_t)registers->cs;
    if ((segment != USER_CODE_64 && segment != KERNEL_CODE) || registers->eflags & DIRECTION_FLAG)
        return KEEP_SAMPLE;

    struct burst *burst = &cpu->machine.burst;
    burst->began = bpf_ktime_get_ns();
    burst->cpu = cpu_number;
    burst->tgid = (uint32_t)(bpf_get_current_pid_tgid() >> 32);
    load_registers(cpu, tick);
    if (settings->only_admitted && !bpf_map_lookup_elem(&admitted, &burst->tgid))
        end_burst(&cpu->machine, END_NOT_ADMITTED);
    else
        run_burst(cpu, settings);
    burst->last_ip = cpu->machine.ip;
    burst->instructions = cpu->machine.position;
    burst->ended = bpf_ktime_get_ns();
    if (burst->instructions <= UNTIMED_INSTRUCTIONS)
        burst->count = burst->path_length = 0;
    uint64_t size = burst->path_length
                        ? offsetof(struct burst, trace) + burst->count * sizeof *burst->trace
                        : offsetof(struct burst, path);
    __asm__("" : "+r"(size)); // The verifier must see a test of the size itself.
    if (size <= sizeof *burst)
        bpf_ringbuf_output(&finished, burst, size, BPF_RB_NO_WAKEUP);
    // A longer time is that of a pause by the hypervisor.
    const uint64_t cost = bpf_ktime_get_ns() - burst->began,
                   most = 2 * (uint64_t)settings->burst_ns;
    cpu->pause += (int64_t)((cost < most ? cost : most) * settings->pause_factor);
    return KEEP_SAMPLE;
}

// The recorder runs the next two itself.

// Copies a page of the kernel's code to `kernel_page`. Returns whether it could.
SEC("raw_tp") int read_kernel_page(struct bpf_raw_tracepoint_args *arguments)
{
    const struct burst_settings *settings = element_of(&settings_map, 0);
    struct ram_check *check = element_of(&recorder_check, 0);
    void *page = element_of(&kernel_page, 0);
    if (!settings || !check || !page)
        return false;
    ram_check_begin(check, settings);
    const uint64_t address = arguments->args[0] & -(uint64_t)PAGE_BYTES;
    return find_kernel_ram(check, address) &&
           !bpf_probe_read_kernel(page, PAGE_BYTES, (void *)address);
}

// Finds where the kernel maps all RAM, which is a random multiple of 1 GB. Page tables give only
// physical addresses, so they cannot be read without it. Our own top table is in that map, so the
// map begins at most the size of RAM below it. The argument is a distance in GB, and the recorder
// tries the greatest first. All addresses below the map are unmapped, so no device is ever read.
SEC("raw_tp") int find_direct_map(struct bpf_raw_tracepoint_args *arguments)
{
    struct burst_settings *settings = element_of(&settings_map, 0);
    struct ram_check *check = element_of(&recorder_check, 0);
    if (!settings || !check)
        return false;
    ram_check_begin(check, settings);
    const uint64_t table = check->page_tables;
    const uint64_t start = ((table >> 30) - arguments->args[0]) << 30;
    const uint64_t lowest = table < UINT64_C(0xffff800000000000) ? UINT64_C(0xff10000000000000)
                                                                 : UINT64_C(0xffff880000000000);
    if (start < lowest || bpf_probe_read_kernel(check->node, 1, (void *)(start + PAGE_BYTES)))
        return false;
    check->direct_map = start;
    if (find_kernel_ram(check, table) == table - start)
        settings->direct_map = start;
    return true;
}
